"""`limits.disk` on Linux, and snapshots on the same real file systems. The tests build on one another."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.slow import interrupted
from tests.slow.interrupted import succeeds
from tests.support.deployment import INVENTORY, WORK, attempt, changes, inside, keyless, playbook, running
from tests.support.world import HOME, as_operator

MEGA = 1 << 20
SOURCE, TOP = HOME / "bounded", WORK / "bounded"
SOME_WORK = "echo work > work; ln work twin; truncate -s 5G sparse; echo note > ~/note; ln -s /etc outside"
AS_WORKED = "cat work ~/note; stat -c '%h %U' twin; stat -c '%s %b' sparse; readlink outside"
WORKED = "work\nnote\n2 agent\n5368709120 0\n/etc\n"
RESIZE = """
import os, sys
sys.path.insert(0, os.path.realpath("/opt/keyless/lib/current"))
from keyless._backends.workstation import disks
disks.resize("bounded", int(sys.argv[1]) or None)
"""


def site(*options, succeeds=True, **fields):
    sandboxes = [{"name": "bounded", "agent": "shell", "workspace": str(SOURCE), **fields}]
    sandboxes.append({"name": "neighbour", "agent": "shell", "limits": {"memory": "600M"}})
    words = ["-i", INVENTORY, "site.yml", "--skip-tags=verify,proxy", *options]
    return " ".join(playbook(*words, variables={"sandboxes": sandboxes}, succeeds=succeeds).split())


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def loop_devices():
    return [line for line in sh("losetup --noheadings --output BACK-FILE").splitlines() if "/bounded/" in line]


def takes(megabytes):
    return attempt("bounded", f"trap 'rm ~/filler' EXIT; head -c {megabytes}M /dev/zero > ~/filler").returncode == 0


def reboot():
    sh(f"umount {TOP}/disk")


def test_a_limit_is_added_to_a_sandbox_that_holds_work():
    as_operator("sh", "-ec", f"mkdir -p {SOURCE}; cd {SOURCE}; truncate -s 1G holes; echo one > a; ln -f a b")
    playbook("-i", INVENTORY, "site.yml", "--tags=proxy")
    site()
    assert inside("bounded", f"stat -c %h a; stat -c %b holes; {SOME_WORK}") == "2\n0\n"
    succeeds("snapshot", "bounded", "before")
    assert takes(70)
    assert "move its files to fit limits.disk" in site("--check", "--diff", limits={"disk": "64M"})
    assert not (TOP / "disk.img").exists()
    site(limits={"disk": "64M"})
    assert inside("bounded", AS_WORKED) == WORKED
    assert (takes(50), takes(70)) == (True, False)
    assert "No changes" in succeeds("diff", "bounded")
    assert (TOP / "disk.img").stat().st_blocks * 512 >= 64 * MEGA
    assert sorted(path.name for path in TOP.iterdir()) == ["disk", "disk.img", "origin.json", "snapshots"]


def test_a_full_one_spares_its_neighbour_and_can_be_saved_and_reset():
    assert "No space left" in attempt("bounded", "cat /dev/zero > filler").stderr
    inside("neighbour", "head -c 70M /dev/zero > large; rm large")
    disk = json.loads(keyless("status", "bounded", "--json").stdout)["bounded"]["disk"]
    assert disk == {"used": pytest.approx(64 * MEGA, rel=0.02), "limit": 64 * MEGA}
    succeeds("snapshot", "bounded", "full")
    succeeds("reset", "bounded", "before", "--yes")
    assert (inside("bounded", AS_WORKED), takes(50)) == (WORKED, True)


def test_a_full_tmp_leaves_memory_to_delete_from_it():
    script = "cat /dev/zero > /tmp/filler || stat -c %s /tmp/filler; rm /tmp/filler"
    assert int(inside("neighbour", script)) == pytest.approx(300 * MEGA, rel=0.01)


def test_after_a_reboot_whatever_comes_first_finds_the_work():
    for first in (
        lambda: inside("bounded", AS_WORKED) == WORKED,
        lambda: "No changes" in succeeds("diff", "bounded"),
        lambda: "/64M" in keyless("status", "bounded").stdout,
        lambda: changes(site(limits={"disk": "64M"})) == 0,
    ):
        reboot()
        assert first()
        assert (TOP / "disk/workspace/work").exists()


def test_it_does_not_start_and_fails_verify_unless_the_limit_is_in_force():
    def verdict():
        rows = json.loads(keyless("verify", "bounded", "--json").stdout)["bounded"]
        return next(row["result"] for row in rows if row["check"] == "limits")

    assert verdict() == "pass"
    sh(f"mkdir -p /tmp/larger; mount --bind /tmp/larger {TOP}/disk/home")
    try:
        assert "on a disk larger than its limit" in keyless("run", "bounded", "--", "true").stderr
        assert verdict() == "fail"
    finally:
        sh(f"umount {TOP}/disk/home")


def test_a_damaged_image_is_not_taken_for_an_empty_sandbox():
    reboot()
    with (TOP / "disk.img").open("r+b", buffering=0) as image:
        start = image.read(4096)
        os.pwrite(image.fileno(), bytes(4096), 0)
        assert "e2fsck" in keyless("run", "bounded", "--", "true").stderr
        assert "cannot be mounted" in site(state="absent", succeeds=False)
        inside("neighbour", "true")
        os.pwrite(image.fileno(), start, 0)


def test_it_is_raised_while_a_neighbour_runs_and_lowered_only_as_far_as_the_work_fits():
    site(limits={"disk": "64M"})
    with running("neighbour", "sh", "-c", "echo up; cat") as session:
        session.stdout.readline()
        site(limits={"disk": "160M"})
        assert (len(loop_devices()), session.poll()) == (1, None)
    inside("bounded", "head -c 100M /dev/urandom > large")
    assert "limits.disk: its files take 100M" in site(limits={"disk": "64M"}, succeeds=False)
    assert keyless("run", "bounded", "--", "true").returncode == 125
    site(limits={"disk": "128M"})
    assert inside("bounded", f"stat -c %s large; rm large; {AS_WORKED}") == f"{100 * MEGA}\n{WORKED}"
    assert (takes(100), takes(130)) == (True, False)


def test_a_source_that_has_outgrown_the_limit_costs_no_work():
    (SOURCE / "large").write_bytes(os.urandom(130 * MEGA))
    assert "Nothing was lost" in keyless("reset", "bounded", "--refresh", "--yes").stderr
    (SOURCE / "large").unlink()
    sh(f"mkdir {SOURCE}/many; cd {SOURCE}/many; seq 25000 | xargs touch")
    assert "files and directories, and the limit" in keyless("reset", "bounded", "--refresh", "--yes").stderr
    shutil.rmtree(SOURCE / "many")
    assert inside("bounded", AS_WORKED) == WORKED


def resize(size):
    return subprocess.run(["/usr/bin/python3", "-c", RESIZE, str(size)], capture_output=True, text=True)


def work_is_whole():
    top = TOP / "disk" if (TOP / "disk.img").exists() else TOP
    assert keyless("diff", "bounded", "--exit-code").returncode == 0
    return (top / "workspace/work").read_text() + (top / "home/note").read_text() == "work\nnote\n"


@pytest.mark.parametrize(("before", "after"), [(0, 64 * MEGA), (64 * MEGA, 96 * MEGA), (96 * MEGA, 0)])
def test_a_move_that_is_killed_loses_nothing(before, after):
    steps = []
    for step in interrupted.kills(RESIZE, [str(after)], lambda: resize(before).check_returncode()):
        steps.append(step)
        assert work_is_whole(), step
    assert work_is_whole() and len(steps) > 5
    assert len(loop_devices()) == bool(after)


@contextlib.contextmanager
def work_on(kind, size="400M"):
    """The sandboxes' directory on a file system of this kind."""
    if kind not in Path("/proc/filesystems").read_text().split():
        pytest.skip(f"This kernel has no {kind}.")
    if not shutil.which(f"mkfs.{kind}"):
        sh("apt-get update; apt-get install --yes --no-install-recommends xfsprogs btrfs-progs")
    image = f"/var/tmp/{kind}.img"
    sh(f"truncate -s {size} {image}; mkfs.{kind} -q {image}; mount -o loop {image} /mnt; cp -a {WORK}/. /mnt")
    sh(f"umount /mnt; mount -o loop {image} {WORK}")
    try:
        yield
    finally:
        sh(f"umount --recursive --lazy {WORK}; rm {image}")


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_its_room_is_its_own_when_the_hosts_disk_is_full(kind):
    with work_on(kind):
        assert "are free. Nothing was lost" in resize(1000 * MEGA).stderr
        site(limits={"disk": "64M"})
        assert "No space left" in attempt("neighbour", "cat /dev/zero > filler").stderr
        assert (takes(70), takes(50)) == (False, True)
        written = inside("bounded", "head -c 50M /dev/urandom > large; sync large; cksum large")
        reboot()
        assert inside("bounded", "cksum large") == written
        succeeds("reset", "neighbour", "--yes")
        succeeds("reset", "bounded", "--yes")
        assert inside("bounded", AS_WORKED) == WORKED


def test_a_host_without_loop_devices_says_so():
    hidden = 'mount -t tmpfs tmpfs /dev; mknod -m 666 /dev/null c 1 3; exec /usr/bin/python3 -c "$0" "$1"'
    command = ["unshare", "--mount", "sh", "-ec", hidden, RESIZE, str(64 * MEGA)]
    assert "this host cannot enforce it" in subprocess.run(command, capture_output=True, text=True).stderr
    assert work_is_whole() and not list(TOP.glob("*disk*"))


def test_the_limit_is_removed():
    site(limits={"disk": "64M"})
    site()
    assert (inside("bounded", AS_WORKED), takes(70), loop_devices()) == (WORKED, True, [])


def test_state_absent_leaves_nothing():
    site(limits={"disk": "64M"})
    site(state="absent", discard=True)
    assert (TOP.exists(), loop_devices()) == (False, [])


def test_teardown_leaves_the_work_as_plain_files():
    site(limits={"disk": "64M"})
    inside("bounded", SOME_WORK)
    reboot()
    playbook("-i", INVENTORY, "playbooks/teardown.yml")
    assert ((TOP / "workspace/work").read_text(), list(TOP.glob("*disk*")), loop_devices()) == ("work\n", [], [])
