"""`site.yml` with its probes, on a host with many sandboxes against one with few."""

import json
import resource
from statistics import median

from tests.benchmark.linux import timed
from tests.benchmark.rows import Row
from tests.support.deployment import INVENTORY, changes, inside, keyless, playbook

FEW, MANY = 6, 60


def site(count, *options):
    sandboxes = [{"name": f"s{number}", "agent": "shell", "egress": ["@github", "@npm"]} for number in range(count)]
    return playbook("-i", INVENTORY, "site.yml", *options, variables={"sandboxes": sandboxes})


def idle_run(count, rounds):
    site(count, "--skip-tags=verify")
    outputs = []
    seconds = median(timed(lambda: outputs.append(site(count))) for _round in range(rounds))
    assert not any(map(changes, outputs))
    return seconds


def cpu_seconds(action):
    """Of the processes that it starts, and so without the gate's and the proxy's."""

    def so_far():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = so_far()
    action()
    return so_far() - before


def verify_all():
    report = json.loads(keyless("verify", "--json").stdout)
    probed = [row["result"] for rows in report.values() for row in rows if row["check"] == "direct connections"]
    assert probed == ["pass"] * MANY


def measure(rounds=3):
    few, many = idle_run(FEW, rounds), idle_run(MANY, rounds)
    probe = cpu_seconds(verify_all) / MANY
    start = median(cpu_seconds(lambda: inside("s0", "true")) for _round in range(5))
    note = f"a sandbox's probes take {probe:.2f} s of CPU, and `keyless run NAME -- true` {start:.2f} s"
    yield Row.ratio(f"`site.yml` with `verify`, {MANY} sandboxes against {FEW}", many, few, 2.5, note)
