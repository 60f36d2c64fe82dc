"""Read ZFS datasets, and destroy them without losing snapshots to a failure."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.commands import run
from ..._base.errors import KeylessError

_NUMBERS = ("createtxg", "creation", "used", "written", "quota", "refreservation", "userrefs")
COLUMNS = ("name", *_NUMBERS, "origin", "clones", "mounted", "mountpoint")
_COMPONENT = r"[A-Za-z0-9_.: -]+"


@dataclass(frozen=True)
class Dataset:
    """A file system, volume or snapshot."""

    name: str
    createtxg: int = 0
    creation: int = 0
    used: int = 0
    written: int = 0
    quota: int = 0
    refreservation: int = 0
    userrefs: int = 0
    origin: str | None = None
    clones: tuple[str, ...] = ()
    mounted: bool = False
    mountpoint: str | None = None

    @property
    def is_snapshot(self) -> bool:
        return "@" in self.name

    @property
    def dataset(self) -> str:
        return self.name.partition("@")[0]

    @property
    def snapshot(self) -> str:
        return self.name.partition("@")[2]


def check_dataset_name(name: str) -> str:
    if not re.fullmatch(rf"(?=[A-Za-z]){_COMPONENT}(/{_COMPONENT})*", name) or {".", ".."} & set(name.split("/")):
        raise KeylessError(f"{name!r} is not a ZFS dataset name such as zroot/home.")
    return name


def check_label(name: str, what: str = "snapshot name") -> str:
    # To `zfs destroy`, a comma or a percent sign means several snapshots.
    if not re.fullmatch(rf"(?!-){_COMPONENT}", name):
        raise KeylessError(f"{name!r} is not a {what}: use letters, digits, spaces and _ . : - (not first).")
    return name


def is_within(name: str, top: str) -> bool:
    return name == top or name.startswith((f"{top}/", f"{top}@"))


def parse_list(text: str, columns: Sequence[str] = COLUMNS) -> dict[str, Dataset]:
    """The output of `zfs list -Hp -o COLUMNS`, by name."""
    found = {}
    for line in text.splitlines():
        cells = line.split("\t", len(columns) - 1)
        try:
            if len(cells) != len(columns) or cells[columns.index("name")] in ("-", ""):
                raise ValueError(line)
            values = {column: _value(column, cell) for column, cell in zip(columns, cells) if cell not in ("-", "")}
        except ValueError as error:
            raise KeylessError(f"Unexpected output from `zfs list`: {line!r}") from error
        found[values["name"]] = Dataset(**values)
    return found


def _value(column: str, cell: str) -> Any:
    if column in _NUMBERS:
        return 0 if cell == "none" else int(cell)
    if column == "clones":
        return tuple(cell.split(","))
    return cell == "yes" if column == "mounted" else cell


def read(names: Iterable[str], *, recursive: bool = True) -> dict[str, Dataset]:
    """These datasets with their snapshots and descendants. One that does not exist is left out."""
    wanted = sorted(set(names))
    if not wanted:
        return {}
    depth = ["-r"] if recursive else ["-d", "1"]
    command = ["zfs", "list", "-Hp", *depth, "-t", "filesystem,volume,snapshot", "-o", ",".join(COLUMNS), *wanted]
    result = run(command, check=False)
    if result.returncode != 0:
        missing = [re.fullmatch(r"cannot open '(.*)': dataset does not exist", x) for x in result.stderr.splitlines()]
        if not missing or not all(missing):
            raise KeylessError(f"`zfs list` failed with status {result.returncode}: {result.stderr.strip()}")
        # ZFS says the same of a dataset whose pool is not imported, and that one is not absent.
        for pool in sorted({match[1].partition("/")[0] for match in missing if match} - set(pools())):
            raise KeylessError(f"There is no ZFS pool {pool!r}. Check the name, or import the pool.")
    return parse_list(result.stdout)


def pools() -> dict[str, str]:
    """The imported pools, each with its altroot or an empty string."""
    rows = (line.split("\t") for line in run(["zpool", "list", "-H", "-o", "name,health,altroot"]).stdout.splitlines())
    return {row[0]: "" if row[-1] == "-" else row[-1] for row in rows}


def parse_holds(text: str) -> dict[str, frozenset[str]]:
    holds: dict[str, frozenset[str]] = {}
    for line in text.splitlines():
        name, tag, _when = line.split("\t")
        holds[name] = holds.get(name, frozenset()) | {tag}
    return holds


def read_holds(datasets: Iterable[Dataset]) -> dict[str, frozenset[str]]:
    held = [dataset.name for dataset in datasets if dataset.userrefs]
    return parse_holds(run(["zfs", "holds", "-Hp", *held]).stdout) if held else {}


def subtree(top: str, datasets: Mapping[str, Dataset]) -> list[Dataset]:
    return [dataset for name, dataset in datasets.items() if is_within(name, top)]


def obstacles(top: str, datasets: Mapping[str, Dataset]) -> list[str]:
    """Why `top` cannot be destroyed whole."""
    tree = subtree(top, datasets)
    return [f"{each.name} is held" for each in tree if each.userrefs] + [
        f"{clone} is a clone of {each.name}" for each in tree for clone in each.clones if not is_within(clone, top)
    ]


def destroy_tree(top: str, *, patience: float = 3) -> None:
    """Destroy `top` with its descendants and snapshots, or fail with all of them in place.

    `zfs destroy -r` deletes the snapshots before it finds that a dataset is busy, so everything is unmounted first.
    `patience` is how many seconds a busy dataset gets.
    """
    tree = read([top])
    if top not in tree:
        return
    require_destroyable(top, tree)
    _while_unmounted(tree, ["zfs", "destroy", "-r", top], patience)


def require_destroyable(top: str, datasets: Mapping[str, Dataset]) -> None:
    reasons = obstacles(top, datasets) + [
        f"{each.name} is a volume, which may be in use; destroy it by hand"
        for each in subtree(top, datasets)
        if not each.is_snapshot and each.mountpoint is None
    ]
    if reasons:
        raise KeylessError(f"{top} was not destroyed: {'; '.join(reasons)}.")


def move_tree(top: str, target: str, *, patience: float = 3) -> None:
    """Rename `top` and leave it unmounted. Its clones stay mounted, and may be in use."""
    _while_unmounted(read([top]), ["zfs", "rename", "-u", top, target], patience)


def _while_unmounted(tree: Mapping[str, Dataset], command: Sequence[str], patience: float) -> None:
    """After a failure, all is mounted again."""
    mounted = sorted((each for each in tree.values() if each.mounted), key=lambda each: each.mountpoint or "")
    unmounted: list[str] = []
    try:
        for each in reversed(mounted):
            _unmount(each.name, patience)
            unmounted.append(each.name)
        run(command)
    except KeylessError:
        for name in reversed(unmounted):
            run(["zfs", "mount", name], check=False)
        raise


def _unmount(name: str, patience: float) -> None:
    deadline = time.monotonic() + patience
    while (result := run(["zfs", "unmount", name], check=False)).returncode != 0:
        if "busy" not in result.stderr or time.monotonic() >= deadline:
            raise KeylessError(
                f"Nothing was destroyed, because {name} could not be unmounted: {result.stderr.strip()}. "
                "`fstat -f MOUNTPOINT` shows what uses it."
            )
        time.sleep(1)
