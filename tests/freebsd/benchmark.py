"""One more sandbox against `bastille create`, side by side. It prints JSON.

Run it as root on a quiet jail host on which site.yml has run:

    python3 benchmark.py [--repository DIRECTORY] [PACKAGE...]

It builds an image and four sandboxes of its own, and deletes them again. Other sandboxes are left as they are.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, "/opt/keyless/lib/current")
from keyless._backends.jail import bootstrap, images, links, memory, rules, store
from keyless._backends.jail.backend import Jails
from keyless._base import files
from keyless._base.changes import Run
from keyless._base.locks import host_lock
from keyless._gate import wanted
from keyless._model.host import Host, JailSettings
from keyless._model.sandbox import Limits, Sandbox
from keyless._sandbox import sources
from keyless._sandbox.lifecycle import Lifecycle
from keyless._systems.bastille import host as hosts
from keyless._systems.bastille import jails
from keyless._systems.bastille.spec import Jail
from keyless._systems.pf import anchors
from keyless._systems.pf.spec import Anchor

NAMES = [f"keyless-bench-{number}" for number in range(4)]
STOCK = "keyless-bench-stock"
OWNER = "keyless-benchmark"


def forks():
    counters = [f"vm.stats.vm.v_{kind}" for kind in ("forks", "vforks", "rforks")]
    return sum(map(int, subprocess.check_output(["sysctl", "-n", *counters]).split()))


def measure(action, settle=0):
    # The watchdog is paused, and no command enters a jail once it looks stuck.
    memory._HEARTBEAT.touch()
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


def declared(names, options):
    unused = dict.fromkeys(field.name for field in dataclasses.fields(JailSettings))
    own = {"release": options.release, "repository": options.repository, "generation": OWNER}
    settings = JailSettings(**{**unused, **own, "packages": options.packages})
    sandboxes = tuple(Sandbox(name, limits=Limits(1 << 30, 100, 4096, 1 << 30)) for name in names)
    return Host("benchmark", "jail", sandboxes, wanted.load().settings, jails=settings)


def bring_up(names, plan, options):
    """What the roles egress_firewall and agent_jail do for these sandboxes."""
    anchors.converge([Anchor(links.anchor_name(n), rules.for_jail(plan.links[n], plan), owner=OWNER) for n in names])
    host = declared(names, options)
    lifecycle = Lifecycle(Jails(), host, Run(False, lambda text: print(text, file=sys.stderr)))
    lifecycle.bring_up(sources.survey(host.kept), set())
    assert not lifecycle.problems, lifecycle.problems


def bastille(*words):
    return lambda: subprocess.run(["bastille", *words], stdin=subprocess.DEVNULL, capture_output=True, check=True)


def clean_up(options):
    jails.converge([Jail(name, "absent", force=True) for name in (*NAMES, STOCK)])
    anchors.converge([], purge_owner=OWNER)
    host = declared(NAMES, options)
    images.destroy(images.of(host.sandboxes[0], options.release, host.jails).name)
    for name in NAMES:
        files.remove(store.CONFIG / name)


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
        undo.callback(files.write, before.entry())
        undo.callback(clean_up, options)
        files.write(plan.entry())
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
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
