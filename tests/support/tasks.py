"""Hand tasks to the agent `shell`, whose prompt is a script."""

import json
import subprocess
from pathlib import Path

from tests.support.deployment import WORK, eventually, keyless

RUNNERS = Path("/run/keyless/tasks")
#: Long enough to be ended first, and odd enough to be found in the list of processes.
LINGER = "sleep 54321"


def answer(*words, **options):
    result = keyless(words[0], "--json", *words[1:], **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def start(*words, **options):
    (name,) = answer("task", *words, **options)
    return name


def ended(name):
    """Its record, with the transcript and the status of `wait`."""
    status = keyless("wait", name).returncode
    return {**answer("show", name), "status": status}


def start_lingering(template, *options):
    """It has made a file by the time that this returns."""
    name = start(template, *options, f"echo so far > work.txt; setsid {LINGER} & {LINGER}")
    eventually((WORK / name / "workspace/work.txt").exists)
    return name


def lingering():
    return subprocess.run(["pgrep", "-fx", LINGER], capture_output=True, text=True, check=False).stdout.split()


def runner_of(name):
    return int((RUNNERS / name).read_text())


def has_copy(name):
    return (WORK / name).exists()


def clear(template):
    names = list(answer("tasks", template))
    if names:
        keyless("cancel", *names)
    for name in names:
        removed = keyless("rm", name, "--yes")
        assert removed.returncode == 0, removed.stderr
