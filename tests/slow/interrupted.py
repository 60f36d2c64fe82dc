"""Kill a verb of the `keyless` command before each of its changes in turn, and see what the next command finds."""

import itertools
import json
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.slow import killer
from tests.support.deployment import keyless

COMMAND = Path("/usr/local/bin/keyless")
VERBS = [("snapshot", "new"), ("reset", "saved", "--yes"), ("reset", "--refresh", "--yes")]


def kills(program, words, prepare, hook=killer.HOOK):
    """Yields after each kill of a program that uses the installed code. It ends when that gets through."""
    python = COMMAND.read_text().splitlines()[0].removeprefix("#!").split()
    hook = hook.replace('"/keyless/sandbox/plugins/"', '"/opt/keyless/lib/"')
    with tempfile.NamedTemporaryFile("r") as record, tempfile.NamedTemporaryFile("w") as script:
        print(f"exec({hook!r}, {{'RECORD': {record.name!r}}})", program, sep="\n", file=script, flush=True)
        while True:
            prepare()
            done = subprocess.run([*python, script.name, *words], input="", capture_output=True, text=True)
            if done.returncode != -signal.SIGKILL:
                assert done.returncode == 0, done.stderr
                return
            yield record.read().strip()


def succeeds(*words):
    done = keyless(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(name, words, source, workspace, home):
    """After each kill, all is as it was before the verb, or as the verb leaves it. Returns the number of each."""

    def write(text):
        for top in (workspace, home):
            (top / "folder").mkdir(exist_ok=True)
            for file in ("one", "folder/two"):
                (top / file).write_text(text)

    def prepare():
        (source / "one").write_text("old source")
        succeeds("reset", name, "--refresh", "--yes")
        for label in ("saved", "newer"):
            write(label)
            succeeds("snapshot", name, label)
        write("latest")
        (source / "one").write_text("new source")

    def found():
        labels = [each["name"] for each in json.loads(succeeds("snapshot", name, "--list", "--json"))]
        paths = (top / file for top in (workspace, home) for file in ("one", "folder/two"))
        changes = json.loads(succeeds("diff", name, "--json"))["changes"]
        is_changed = any(each["part"] == "workspace" for each in changes)
        return labels, [path.read_text() if path.exists() else None for path in paths], is_changed

    before = ["baseline", "saved", "newer"], ["latest"] * 4, True
    after = {
        "new": ([*before[0], "new"], before[1], False),
        "saved": (["baseline", "saved"], ["saved"] * 4, False),
        "--refresh": (["baseline"], ["new source", None, None, None], False),
    }[words[1]]
    states, next_verbs = [], itertools.cycle(["diff", "snapshot", "start"])
    for step in kills(COMMAND.read_text(), [words[0], name, *words[1:]], prepare):
        succeeds(verb := next(next_verbs), name, *["--list"] * (verb == "snapshot"))
        states.append(found())
        assert states[-1] in (before, after), step
    assert found() == after
    return states.count(before), states.count(after)
