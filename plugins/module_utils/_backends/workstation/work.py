"""A sandbox's own files: its home and its `clone` workspace. Nothing here deletes unsaved work unasked."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..._base import files, trees
from ..._sandbox import clone
from ..._sandbox.backend import BASELINE
from . import snapshots, store
from .store import Origin


def workspace_changed(name: str) -> bool:
    tree, origin = store.workspace(name), store.load_origin(name)
    if not tree.exists() or not any(tree.iterdir()):
        return False
    try:
        return origin is None or trees.fingerprint(tree) != origin.fingerprint
    except OSError:
        # It is changing at this moment, or is too deep to read.
        return True


def home_changed(name: str) -> bool:
    origin = store.load_origin(name)
    try:
        return store.home(name).exists() and not trees.holds_only(store.home(name), origin.home_files if origin else {})
    except OSError:
        return True


def misowned(name: str, owner: tuple[int, int]) -> list[Path]:
    trees = (tree for tree in (store.home(name), store.workspace(name)) if tree.exists())
    return [tree for tree in trees if (tree.stat().st_uid, tree.stat().st_gid) != owner]


def make_home(name: str, owner: tuple[int, int], home_files: Mapping[str, str]) -> None:
    # Others may pass through, so that git can fill a new clone without being root. Each sandbox's part is closed.
    files.write_all(files.outdated([files.directory(store.WORK, 0o711), files.directory(store.WORK / name, 0o700)]))
    if not store.home(name).exists():
        files.write(files.directory(store.home(name), 0o700, *owner))
    for tree in misowned(name, owner):
        clone.give(tree, owner)
    origin = store.load_origin(name) or Origin(None, [], "", {})
    files.write(dataclasses.replace(origin, home_files={**origin.home_files, **home_files}).entry(name))


def make_workspace(
    sandbox: Mapping[str, Any],
    source: str | None,
    secrets: Mapping[str, str],
    owner: tuple[int, int],
    warn: Callable[[str], None],
) -> None:
    """Replaces the present one, which the caller has found unchanged. `source` has its links resolved."""
    name, declared = sandbox["name"], sandbox["workspace"]
    for leftover in store.WORK.glob(".*"):
        files.remove(leftover)
    staging = Path(tempfile.mkdtemp(dir=store.WORK, prefix=".clone-"))
    try:
        warnings = clone.fill(staging, source, sandbox, secrets, owner) if source else []
        os.chown(staging, *owner)
        origin = store.load_origin(name) or Origin(None, [], "", {})
        with snapshots.made(name, BASELINE, {"workspace": staging}):
            if store.workspace(name).exists():
                store.workspace(name).rename(store.WORK / ".replaced")
        fingerprint = trees.fingerprint(staging)
        files.write(Origin(declared["src"], declared["exclude"], fingerprint, origin.home_files).entry(name))
        staging.rename(store.workspace(name))
    finally:
        files.remove(staging)
        files.remove(store.WORK / ".replaced")
    for warning in warnings:
        warn(f"sandbox {name!r}: {warning}")
