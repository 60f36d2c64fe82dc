"""What a snapshot and a reset cost on Linux, with a workspace of many small files."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.benchmark.rows import Row, side_by_side
from tests.support.deployment import INVENTORY, WORK, keyless, playbook
from tests.support.world import HOME

FILES, IN_A_DIRECTORY, EDITED = 50_000, 20, 50
SOURCE = HOME / "many"
NAMES = [f"{number // 1000}/{number // IN_A_DIRECTORY}/{number}.js" for number in range(FILES)]


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def on_ext4(directory):
    """A test host's own disk is memory, which no workstation's is."""
    image = Path("/var/tmp/benchmark.img")
    sh(f"truncate -s 4G {image}; mkfs.ext4 -q -i 8192 {image}; mkdir -p {directory}; mount -o loop {image} /mnt")
    sh(f"cp -a {directory}/. /mnt; umount /mnt; mount -o loop {image} {directory}")
    try:
        yield
    finally:
        sh(f"umount --lazy {directory}; rm {image}")


def site(**fields):
    sandbox = {"name": "many", "agent": "shell", "workspace": str(SOURCE), **fields}
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": [sandbox]})


def edit():
    for name in NAMES[::EDITED]:
        with (WORK / "many/workspace" / name).open("r+b") as file:
            file.write(os.urandom(100))


def used():
    sh(f"sync -f {WORK}")
    return shutil.disk_usage(WORK).used


def seconds(action):
    used()
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def reset():
    edit()
    return seconds(lambda: keyless("reset", "many", "--yes").check_returncode())


def copy():
    shutil.rmtree(WORK / ".copy", ignore_errors=True)
    return seconds(lambda: sh(f"cp -a {WORK}/many/workspace {WORK}/.copy"))


def write_files(top, names):
    for number, name in enumerate(names):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(os.urandom(500 + 400 * (number % IN_A_DIRECTORY)))


def measure():
    write_files(SOURCE, NAMES)
    with on_ext4(WORK):
        site()
        keyless("snapshot", "many", "first").check_returncode()
        edit()
        before, one = used(), 1024 * int(sh(f"du -sk {WORK}/many/workspace").split()[0])
        keyless("snapshot", "many", "second").check_returncode()
        added = used() - before
        title, source = f"A second snapshot of {FILES:,} files, 2% edited", f"{added >> 20} MB against {one >> 20} MB"
        yield Row(f"{title}, against one copy", f"{added / one:.1%}", "under 10%", added < one / 10, source)
        yield Row.ratio("`keyless reset` of those, against `cp -a`", *side_by_side(reset, copy, 5), 1)
        site(state="absent", discard=True)
    shutil.rmtree(SOURCE)
