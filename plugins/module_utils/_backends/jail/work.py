"""A sandbox's own files: its home, and the dataset of its `clone` workspace. Nothing here deletes unsaved work."""

from __future__ import annotations

import dataclasses
import io
import os
import stat
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ..._base import files, roots, trees
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..._sandbox import clone
from ..._sandbox.backend import BASELINE
from ..._systems.bastille import inside, mounts, tree
from ..._systems.bastille.config import Config
from ..._systems.bastille.host import Host
from ..._systems.zfs import datasets
from . import store

# A new clone is filled here, where git can reach it without being root.
_STAGING = roots.STATE / "staging"
_FORMAT = 1
_ACCOUNT = """set -e
has_agent() { while IFS=: read -r name rest; do [ "$name" != agent ] || return 0; done < "$1"; return 1; }
if has_agent /etc/passwd; then pw userdel agent; fi
if has_agent /etc/group; then pw groupdel agent; fi
pw groupadd agent -g "$2" -o
pw useradd agent -u "$1" -o -g "$2" -d "$3" -s /usr/local/bin/bash -w no
if [ -d "$3" ]; then
    find -x "$3" ! -uid 0 ! -uid "$1" -exec chown -h "$1:$2" {} +
else
    install -d -m 700 -o "$1" -g "$2" "$3"
fi
printf '127.0.0.1 localhost %s\\n::1 localhost\\n' "$4" > /etc/hosts
"""


@dataclass(frozen=True)
class Origin:
    """How a sandbox's own files began, by which changes are told."""

    source: str | None = None
    exclude: list[str] = field(default_factory=list)
    fingerprint: str = ""
    home_files: dict[str, str] = field(default_factory=dict)


def _origin_file(name: str, config: Config) -> Path:
    return config.directory(name) / "sandbox.json"


def load_origin(name: str, config: Config) -> Origin:
    return Origin(**(files.load_state(_origin_file(name, config), _FORMAT) or {}))


def _save(name: str, config: Config, **changes: Any) -> None:
    origin = dataclasses.replace(load_origin(name, config), **changes)
    files.write(Entry(_origin_file(name, config), files.dump_state(asdict(origin), _FORMAT), 0o600))


def workspace(name: str, config: Config) -> Path:
    """Beside the root and under the jail's quota."""
    return config.directory(name) / "workspace"


def changed_parts(name: str, host: Host) -> list[str]:
    """What would be lost with the jail."""
    origin, home = load_origin(name, host.config), host.config.root(name) / store.HOME.lstrip("/")
    top = str(host.config.dataset(name))
    own = {top, *(f"{top}/{leaf}" for leaf in ("root", "workspace", "staging"))}
    root = host.dataset(name, "/root")
    try:
        is_plain = not home.is_symlink() and not home.parent.is_symlink() and (root is None or root.mounted)
        home_is_new = is_plain and (not home.exists() or trees.holds_only(home, origin.home_files))
    except (OSError, KeylessError):
        home_is_new = False
    parts = {
        "workspace": workspace_changed(name, host),
        "home": not home_is_new,
        "snapshots": has_snapshots(name, host),
        "datasets": any(not each.is_snapshot and each.name not in own for each in datasets.subtree(top, host.datasets)),
    }
    return [part for part, is_changed in parts.items() if is_changed]


def has_snapshots(name: str, host: Host, below: str = "") -> bool:
    """Other than the baseline."""
    tree = datasets.subtree(f"{host.config.dataset(name)}{below}", host.datasets)
    return any(each.is_snapshot and each.snapshot != BASELINE for each in tree)


def workspace_changed(name: str, host: Host) -> bool:
    dataset = host.dataset(name, "/workspace")
    if dataset is None:
        return False
    try:
        fingerprint = trees.fingerprint(workspace(name, host.config))
    except OSError:
        return True
    return not dataset.mounted or fingerprint != load_origin(name, host.config).fingerprint


def has_account(name: str, config: Config, owner: tuple[int, int]) -> bool:
    return f"\nagent:*:{owner[0]}:{owner[1]}:".encode() in (tree.read_file(config.root(name), "/etc/passwd") or b"")


def make_account(name: str, owner: tuple[int, int]) -> None:
    inside.run(name, ["sh", "-c", _ACCOUNT, "sh", *map(str, owner), store.HOME, name])


def seed_home(name: str, config: Config, owner: tuple[int, int], files: Mapping[str, str]) -> None:
    """From inside and as the agent. A file that is there already stays."""
    # Even with -k, tar touches a file that is there, and `zfs diff` then lists it.
    root = config.root(name)
    missing = {path: text for path, text in files.items() if tree.read_file(root, f"{store.HOME}/{path}", 1) is None}
    put_in_home(name, owner, missing)
    _save(name, config, home_files={**load_origin(name, config).home_files, **files})


def as_agent(owner: tuple[int, int]) -> list[str]:
    return ["chroot", "-u", str(owner[0]), "-g", str(owner[1]), "-G", str(owner[1]), "/"]


def put_in_home(name: str, owner: tuple[int, int], files: Mapping[str, str]) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    if files:
        inside.run(name, [*as_agent(owner), "tar", "-xmkf", "-", "-C", store.HOME], stdin=archive.getvalue())


def _source_snapshot(name: str) -> str:
    return f"keyless-{name}"


def _own_dataset(source: str, name: str, host: Host) -> str | None:
    """The dataset whose top is `source`, if a clone of it would hold all that is there."""
    here = [each for each in host.mounted if mounts.is_within(each.path, source)]
    if len(here) != 1 or here[0].path != source or here[0].type != "zfs":
        return None
    same_pool = here[0].source.partition("/")[0] == str(host.config.dataset(name)).partition("/")[0]
    return here[0].source if same_pool else None


def _has_excluded(top: Path, exclude: list[str]) -> bool:
    return any(
        trees.is_excluded(PurePosixPath(path), stat.S_ISDIR(status.st_mode), exclude)
        for path, status in trees.entries(top)
    )


def destroy_dataset(dataset: str, name: str) -> None:
    """With the snapshot that was taken of its source."""
    found = datasets.read([dataset], recursive=False).get(dataset)
    datasets.destroy_tree(dataset)
    release_source(found.origin if found else None, name)


def release_source(origin: str | None, name: str) -> None:
    if origin and origin.endswith(f"@{_source_snapshot(name)}"):
        run(["zfs", "destroy", origin])


def make_workspace(
    sandbox: Mapping[str, Any],
    source: str | None,
    secrets: Mapping[str, str],
    owner: tuple[int, int],
    host: Host,
    warn: Callable[[str], None],
) -> None:
    """Replaces the present one, which the caller has found unchanged. The jail must be stopped."""
    name, declared, config = sandbox["name"], sandbox["workspace"], host.config
    final, staged = (f"{config.dataset(name)}/{leaf}" for leaf in ("workspace", "staging"))
    for dataset in (dataset for dataset in (staged, final) if dataset in host.datasets):
        destroy_dataset(dataset, name)
    place, options = config.directory(name) / "staging", ["-o", "setuid=off"]
    if source:
        place = Path(os.path.realpath(_STAGING)) / name
        options += ["-o", f"mountpoint={place}"]
        files.write(files.directory(_STAGING, 0o711))
    try:
        if source and _zfs_clone(source, sandbox, staged, options, place, owner, host):
            warnings = clone.history_warnings(place, declared["exclude"], owner)
        else:
            run(["zfs", "create", *options, staged])
            place.chmod(0o700)
            warnings = clone.fill(place, source, sandbox, secrets, owner) if source else []
            os.chown(place, *owner)
        _save(name, config, source=declared["src"], exclude=declared["exclude"], fingerprint=trees.fingerprint(place))
        run(["zfs", "snapshot", f"{staged}@{BASELINE}"])
        if source:
            run(["zfs", "inherit", "mountpoint", staged])
        # Last, so that a workspace that exists is a whole one.
        run(["zfs", "rename", staged, final])
    except (KeylessError, OSError):
        destroy_dataset(staged, name)
        raise
    finally:
        for leftover in (place, _STAGING, config.directory(name) / "staging"):
            if leftover.is_dir() and not os.path.ismount(leftover) and not any(leftover.iterdir()):
                leftover.rmdir()
    for warning in warnings:
        warn(f"sandbox {name!r}: {warning}")


def _zfs_clone(
    source: str,
    sandbox: Mapping[str, Any],
    staged: str,
    options: list[str],
    place: Path,
    owner: tuple[int, int],
    host: Host,
) -> bool:
    name, exclude = sandbox["name"], sandbox["workspace"]["exclude"]
    dataset = _own_dataset(source, name, host)
    if dataset is None:
        return False
    snapshot = f"{dataset}@{_source_snapshot(name)}"
    if snapshot in datasets.read([dataset], recursive=False):
        run(["zfs", "destroy", snapshot])
    run(["zfs", "snapshot", snapshot])
    run(["zfs", "clone", *options, snapshot, staged])
    # The clone is searched, not the source, which may change meanwhile.
    if _has_excluded(place, exclude):
        destroy_dataset(staged, name)
        return False
    clone.drop_credentials(place)
    clone.give(place, owner)
    return True
