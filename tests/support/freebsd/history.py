"""What reviewing and undoing need of zfs: diff, rollback, and the directory .zfs."""

import contextlib
import getopt
import shutil
import subprocess

from . import zfs as basics
from .state import Exit, edit, lines, read
from .zfs import _below, _copy, _destroy, _frozen, _need, directory


def _live(snapshot, datasets):
    return directory(snapshot.partition("@")[0], datasets)


def _contents(top):
    def describe(path):
        if path.is_symlink():
            return "@", path.readlink()
        return ("/", None) if path.is_dir() else ("F", path.read_bytes())

    return {path.relative_to(top): describe(path) for path in top.rglob("*")}


def _escaped(path):
    return "".join(chr(byte) if 32 < byte < 127 and byte != 92 else f"\\{byte:04o}" for byte in bytes(path))


def _diff(snapshot):
    datasets = read()["datasets"]
    _need(snapshot, datasets)
    top = _live(snapshot, datasets)
    old, new = _contents(_frozen(snapshot, datasets)), _contents(top)
    return lines(
        f"{'+' if path not in old else 'M' if path in new else '-'}\t{(new.get(path) or old[path])[0]}\t"
        + _escaped(top / path)
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    )


def _roll_back(snapshot, past_newer):
    with edit() as state:
        datasets = state["datasets"]
        _need(snapshot, datasets)
        own = snapshot.partition("@")[0]
        taken = [name for name in _below(own, datasets) if name.startswith(f"{own}@")]
        for newer in [name for name in taken if datasets[name]["createtxg"] > datasets[snapshot]["createtxg"]]:
            if not past_newer:
                raise Exit(f"cannot rollback to '{snapshot}': more recent snapshots or bookmarks exist")
            _destroy(newer, datasets)
        top = _live(snapshot, datasets)
        subprocess.run(["/bin/rm", "-rf", "--", *(path for path in top.iterdir() if path.name != ".zfs")], check=True)
        _copy(_frozen(snapshot, datasets), top)
    return ""


def zfs(words, stdin):
    if words[:2] == ["diff", "-FH"] and len(words) == 3:
        return _diff(words[2])
    if words[0] == "rollback":
        options, (snapshot,) = getopt.getopt(words[1:], "r")
        return _roll_back(snapshot, past_newer=bool(options))
    return basics.zfs(words, stdin)


@contextlib.contextmanager
def snapshots_shown(dataset):
    """ZFS hides .zfs from listings, so here it exists only for the block. Its inode is 1, as is the top of a tmpfs."""
    datasets = read()["datasets"]
    door = directory(dataset, datasets) / ".zfs"
    door.mkdir()
    subprocess.run(["/bin/mount", "-t", "tmpfs", "tmpfs", door], check=True)
    try:
        for name in (name for name in datasets if name.startswith(f"{dataset}@")):
            _copy(_frozen(name, datasets), door / "snapshot" / name.partition("@")[2])
        yield
    finally:
        subprocess.run(["/bin/umount", door], check=True)
        shutil.rmtree(door)
