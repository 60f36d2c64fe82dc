"""`keyless stop` and a neighbour's start, while a large workspace is refreshed."""

import subprocess
import time
from statistics import median

from tests.benchmark.linux import timed
from tests.benchmark.rows import Row
from tests.support.deployment import INVENTORY, inside, keyless, playbook
from tests.support.world import HOME, as_operator

SOURCE = HOME / "many-files"
FILL = "mkdir -p $0; cd $0; for d in $(seq 500); do mkdir -p $d; seq 100 | split -l 1 - $d/; done"


def stop_and_run():
    stop = timed(lambda: subprocess.run(["keyless", "stop", "small"], capture_output=True, check=True))
    assert keyless("start", "small").returncode == 0
    return stop, timed(lambda: inside("small", "true"))


def during_a_refresh():
    with subprocess.Popen(["keyless", "reset", "large", "--refresh", "--yes"], stdout=subprocess.DEVNULL) as refresh:
        while subprocess.run(["flock", "--nonblock", "--shared", "/run/keyless/locks/large", "true"]).returncode == 0:
            assert refresh.poll() is None
            time.sleep(0.05)
        seconds = stop_and_run()
    assert refresh.returncode == 0
    return seconds


def measure():
    as_operator("sh", "-ec", FILL, str(SOURCE))
    sandboxes = [{"name": "small", "agent": "shell"}, {"name": "large", "agent": "shell", "workspace": str(SOURCE)}]
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": sandboxes})
    rounds = [(*during_a_refresh(), *stop_and_run()) for _round in range(3)]
    stop, run, idle_stop, idle_run = map(median, zip(*rounds))
    during = "during a refresh of 50,000 files, against an idle host"
    source = f"{stop:.2f} s against {idle_stop:.2f} s"
    yield Row(f"`keyless stop` {during}", f"{stop / idle_stop:.2f}x", "under 2 s", stop < 2, source)
    yield Row.ratio(f"A neighbour's `keyless run` {during}", run, idle_run, 2)
