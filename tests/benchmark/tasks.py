"""From `keyless task` to the agent's process, against adding a sandbox of the same project with site.yml."""

import itertools
import json
import time
from statistics import median

from tests.benchmark.linux import timed
from tests.benchmark.rows import Row, side_by_side
from tests.benchmark.snapshots import NAMES, on_ext4, sh, write_files
from tests.support.deployment import INVENTORY, WORK, inside, keyless, playbook
from tests.support.world import HOME, as_operator

FILES, ROUNDS = 5_000, 3
SOURCE = HOME / "tasked"
PROJECT = {"agent": "shell", "workspace": str(SOURCE)}
TEMPLATE = {"name": "tasked", "copies": ROUNDS + 1, **PROJECT}
numbers = itertools.count()


def site(*sandboxes):
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": sandboxes})


def hand_over():
    sh(f"sync -f {WORK}")
    start = time.time()
    (name,) = json.loads(keyless("task", "tasked", "--json", "date +%s.%N > started").stdout)
    keyless("wait", name).check_returncode()
    return float(inside(name, "cat started")) - start


def add():
    name = f"added{next(numbers)}"
    sh(f"sync -f {WORK}")
    seconds = timed(lambda: site(TEMPLATE, {"name": name, **PROJECT}))
    site(TEMPLATE, {"name": name, "state": "absent", "discard": True})
    return seconds


def allow(number):
    return timed(lambda: keyless("allow", "tasked", f"host{number}.test").check_returncode())


def measure():
    write_files(SOURCE, NAMES[:FILES])
    sh(f"chown -R --reference={HOME} {SOURCE}")
    as_operator("sh", "-ec", "git init -q; git add -A; git commit -qm First; git gc -q", cwd=SOURCE)
    title = (
        f"From `keyless task` to the agent's process, with {FILES:,} files, against adding a sandbox with `site.yml`"
    )
    with on_ext4(WORK):
        site(TEMPLATE)
        yield Row.ratio(title, *side_by_side(hand_over, add, ROUNDS), 0.2)
        yield Row.ratio("The same, when an old copy must make room", *side_by_side(hand_over, add, ROUNDS), 0.2)
        first, *later = map(allow, range(6))
        source = f"{first:.2f} s against {median(later):.2f} s"
        title = "A host's first `keyless allow`, which starts the timer, against later ones"
        yield Row(title, f"{first / median(later):.2f}x", "under 2 s", first < 2, source)
        for name in json.loads(keyless("tasks", "--json").stdout):
            keyless("rm", name, "--yes").check_returncode()
        site({"name": "tasked", "state": "absent", "discard": True})
