"""The verbs that read a sandbox's log, after a flood. It runs in a test host."""

import subprocess
import time

from tests.benchmark.linux import timed
from tests.benchmark.rows import Row, side_by_side
from tests.support.deployment import GATE_LOGS, INVENTORY, eventually, playbook
from tests.support.gate_logs import call, line

LINES = 1_000_000
LOGS = GATE_LOGS / "sandboxes"
# A child's peak begins at its parent's size, so the parent must be small.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def flood(name):
    """Over ten hours, half of it refused, and no name twice."""
    start = int(time.time()) - 36_000
    with (LOGS / f"{name}.log").open("a") as file:
        for number in range(LINES):
            at, decision = start + number * 36_000 // LINES, ("unlisted_host", "allowed")[number % 2]
            file.write(line(f"{number}.wild.test", decision, at) if number % 100 else call(429, at=at))


def seconds(*words):
    return timed(lambda: subprocess.run(["keyless", *words], stdout=subprocess.DEVNULL, check=True))


def megabytes(*words):
    process = subprocess.Popen(["/usr/bin/python3", "-IS", "-c", PEAK, "keyless", *words], stdout=subprocess.PIPE)
    return int(process.communicate()[0]) * 1024 / 1e6


def against_an_empty_log(verb, *words):
    full, empty = side_by_side(lambda: seconds(verb, "flooded", *words), lambda: seconds(verb, "quiet", *words), 5)
    title = f"`keyless {verb}` with {LINES:,} lines in the log, against none"
    return Row(title, f"{full / empty:.3g}x", "under 0.5 s", full < 0.5, f"{full:.3g} s against {empty:.3g} s")


def measure():
    sandboxes = [{"name": name, "agent": "shell", "egress": "*.wild.test"} for name in ("flooded", "quiet")]
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": sandboxes})
    flood("flooded")
    # A real flood takes minutes, and the keeper indexes it as it comes.
    written, index = time.time(), LOGS / ".flooded.index"
    eventually(lambda: index.exists() and index.stat().st_mtime > written)
    yield against_an_empty_log("status")
    # The worst case: the name is listed, and in no line.
    yield against_an_empty_log("why", "unseen.wild.test")
    full, empty = megabytes("log", "flooded"), megabytes("log", "quiet")
    source = f"{full:.0f} MB against {empty:.0f} MB"
    yield Row("Memory of `keyless log`, likewise", f"{full / empty:.3g}x", "at most 1.2x", full <= 1.2 * empty, source)
