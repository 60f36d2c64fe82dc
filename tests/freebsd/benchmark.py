"""One more sandbox against `bastille create`, side by side. It prints JSON.

Run it as root on a quiet jail host on which site.yml has run:

    python3 benchmark.py [--repository DIRECTORY] [PACKAGE...]

It builds an image and four sandboxes of its own, and deletes them again. Other sandboxes are left as they are.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, "/opt/keyless/lib")
from keyless import _files
from keyless._bastille import host as hosts
from keyless._bastille import jails
from keyless._bastille.spec import Jail
from keyless._changes import Run
from keyless._hostlock import host_lock
from keyless._jails import bootstrap, converge, images, links, rules, store
from keyless._pf import anchors
from keyless._pf.spec import Anchor

NAMES = [f"keyless-bench-{number}" for number in range(4)]
STOCK = "keyless-bench-stock"
OWNER = "keyless-benchmark"


def forks():
    counters = [f"vm.stats.vm.v_{kind}" for kind in ("forks", "vforks", "rforks")]
    return sum(map(int, subprocess.check_output(["sysctl", "-n", *counters]).split()))


def measure(action, settle=0):
    before, start = forks(), time.monotonic()
    action()
    seconds = time.monotonic() - start
    # devd answers a new interface a little later, and those processes count too.
    time.sleep(settle)
    return {"seconds": seconds, "processes": forks() - before - 1}


def medians(samples):
    return {key: round(median(sample[key] for sample in samples), 2) for key in samples[0]}


def one_more(names, plan, options):
    """A run that adds the last of them, less a run that then has nothing to change."""
    adding, idle = (measure(lambda: bring_up(names, plan, options), settle) for settle in (10, 0))
    return {key: adding[key] - idle[key] for key in idle}


def entering():
    """After a round to warm up they take turns."""
    ours = ["keyless", "run", NAMES[0], "--", "true"]
    actions = [lambda: subprocess.run(ours, input=b"", check=True), bastille("cmd", NAMES[0], "true")]
    rounds = [list(map(measure, actions)) for _round in range(8)][1:]
    return dict(zip(("keyless run", "bastille cmd"), map(medians, zip(*rounds))))


def declared(name, packages):
    return {
        **{field: [] for field in ("mounts", "direct", "models", "components", "provider_features")},
        "own_names": {},
        "name": name,
        "state": "present",
        "workspace": {"src": None, "mode": "clone", "exclude": []},
        "limits": {"memory": 1 << 30, "processes": 100, "open_files": 4096, "disk": 1 << 30},
        "git": {"name": name, "email": f"{name}@keyless.invalid"},
        "env": {},
        "image": {"packages": packages, "npm": {}, "choices": {}},
    }


def bring_up(names, plan, options):
    """What the roles egress_firewall and agent_jail do for these sandboxes."""
    anchors.converge([Anchor(links.anchor_name(n), rules.for_jail(plan.links[n], plan), owner=OWNER) for n in names])
    settings = {"release": options.release, "repository": options.repository, "generation": OWNER, "linux": None}
    sandboxes = [declared(name, options.packages) for name in names]
    now = converge.Pass(sandboxes, {}, settings, Run(False, lambda text: print(text, file=sys.stderr)), hosts.observe())
    converge.bring_up(now, "")
    assert not now.problems, now.problems


def bastille(*words):
    return lambda: subprocess.run(["bastille", *words], stdin=subprocess.DEVNULL, capture_output=True, check=True)


def clean_up(options):
    jails.converge([Jail(name, "absent", force=True) for name in (*NAMES, STOCK)])
    anchors.converge([], purge_owner=OWNER)
    images.destroy(
        images.of(declared("", options.packages), options.release, {"generation": OWNER, "linux": None}).name
    )
    for name in NAMES:
        _files.remove(store.CONFIG / name)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--repository", default="")
    parser.add_argument("--release", default=bootstrap.default_release())
    parser.add_argument("packages", nargs="*", default=["bash"])
    options = parser.parse_args()
    with host_lock(), contextlib.ExitStack() as undo:
        before = links.require()
        slots = links.assign_slots([*before.slots, *NAMES], before.slots, links.capacity(before.network))
        plan = before._replace(links={**before.links, **{n: before.routed(n, slots[n]) for n in NAMES}})
        undo.callback(_files.write, before.entry())
        undo.callback(clean_up, options)
        _files.write(plan.entry())
        bring_up(NAMES[:1], plan, options)
        # Its rounds would be counted.
        watchdog = int(Path("/var/run/keyless-watchdog.pid").read_text())
        undo.callback(os.kill, watchdog, signal.SIGCONT)
        os.kill(watchdog, signal.SIGSTOP)
        time.sleep(10)
        create = bastille("create", "--no-boot", STOCK, options.release, "127.0.213.2", "lo0")
        results = {
            "one more sandbox": medians([one_more(NAMES[:count], plan, options) for count in (2, 3, 4)]),
            "reading all jails": medians([measure(hosts.observe)]),
            **entering(),
            "bastille create": medians([measure(create, 10)]),
        }
    results["ratio"] = round(results["bastille create"]["seconds"] / results["one more sandbox"]["seconds"], 1)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
