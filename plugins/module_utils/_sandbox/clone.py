"""Fill a new `clone` workspace from a directory or a git URL, leaving secrets behind."""

from __future__ import annotations

import re
import stat
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

from .._base import copies, readers, trees
from .._base.errors import KeylessError
from .._base.readers import ROOT, Reader
from .._model.sandbox import Confinement
from .._systems.accounts import SPARE_IDS
from . import clone_download, clone_git, clone_linked, clone_omissions, drift, linked, sources
from .clone_omissions import Omissions
from .work import Work

#: The commit at which a clone began.
BASE_REF = "refs/keyless/base"
# The last, since the git of a review runs as the first that is free.
_NO_ONE = (SPARE_IDS[-1], SPARE_IDS[-1])
_URL_LOGIN = re.compile(rb"(?i)\b(https?://)[^/\s\"']*@|\b([a-z+]+://[^/\s:@]*):[^/\s]*(?=@)")
_CREDENTIAL_SETTING = re.compile(
    rb"(?im)^((?:\xef\xbb\xbf)?[ \t]*\[[^\n]*\])?"
    rb"[ \t]*(extraheader|helper|\w*pass(word)?|[\w-]*token)[ \t]*=(.*\\\r?\n)*.*"
)
_NAMES_A_REMOTE = re.compile(r"(.*/)?\.git/((.*/)?(config|config\.worktree|FETCH_HEAD|logs/.*))")


def without_credentials(text: bytes) -> bytes:
    return _CREDENTIAL_SETTING.sub(rb"\1", _URL_LOGIN.sub(rb"\1\2", text))


def fill(target: Path, source: str | None, sandbox: Confinement, owner: tuple[int, int]) -> list[str]:
    """Fill the empty directory `target`, which `owner` can reach. Returns warnings about what came along."""
    if source is None:
        return adopt(target, sandbox, owner)
    if source.startswith("/"):
        reader = readers.of(sources.reader_uid(sandbox.name))
        if reader.is_root:
            return _copy(Path(source), target.resolve(), sandbox, owner)
        return _copy_for_user(Path(source), target.resolve(), sandbox, owner, reader)
    warnings: list[str] = []
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as scratch:
        download = clone_download.download(Path(scratch).resolve(), source, sandbox, owner, warnings)
        return [*_about(sandbox, warnings), *_copy(download, target.resolve(), sandbox, owner)]


def _copy_for_user(
    source: Path, target: Path, sandbox: Confinement, owner: tuple[int, int], reader: Reader
) -> list[str]:
    """The agent's account can be a person's, so it gets the copy only when git and root have done with it.

    Else the repository could lead git to objects that only that person may read, and that person could change the copy
    while root writes in it.
    """
    try:
        warnings = _copy(source, target, sandbox, _NO_ONE, reader)
    except PermissionError as error:
        raise KeylessError(f"{reader.name} cannot read {error.filename!r}, which the copy needs.") from error
    trees.give(target, owner)
    return warnings


def _copy(source: Path, target: Path, sandbox: Confinement, owner: tuple[int, int], reader: Reader = ROOT) -> list[str]:
    left = Omissions(source, sandbox.workspace.exclude, reader)
    copies.copy(str(source), target, left, reader=reader, closed=left.can_do_without)
    with reader.acting():
        left.link = linked.find(source)
    if left.link:
        clone_linked.bring_history(left.link, target, reader)
    return adopt(target, sandbox, owner, left)


def can_be_adopted(copy: Path, sandbox: Confinement) -> bool:
    """Whether a copy of the whole source is what `fill` would have made."""
    if sources.reader_uid(sandbox.name):
        return False
    left = Omissions(copy, sandbox.workspace.exclude)
    nodes = trees.walk_whole(copy)
    return not linked.named_by(copy) and not any(left(PurePosixPath(node.path), node.is_directory) for node in nodes)


def adopt(copy: Path, sandbox: Confinement, owner: tuple[int, int], left: Omissions | None = None) -> list[str]:
    """Make a copy of the source the agent's."""
    paths = []
    for node in trees.walk_whole(copy):
        paths.append(node.path)
        if stat.S_ISREG(node.status.st_mode) and _NAMES_A_REMOTE.fullmatch(node.path):
            (copy / node.path).write_bytes(without_credentials((copy / node.path).read_bytes()))
    trees.give(copy, owner)
    warnings = clone_omissions.settle(copy, left, owner) if left else []
    git = clone_git.at(copy, "", owner)
    if git and (head := git.head()):
        git("update-ref", "--no-deref", BASE_REF, head)
    if not git and ".git" in paths:
        warnings.append("its .git is incomplete or leads out of the source, so git may not work in the clone.")
    return _about(sandbox, [*warnings, *clone_omissions.history_warnings(copy, git, sandbox.workspace.exclude, paths)])


def _about(sandbox: Confinement, warnings: list[str]) -> list[str]:
    return [f"sandbox {sandbox.name!r}: {each}" for each in warnings]


def note_origin(work: Work, sandbox: Confinement, new: Path) -> None:
    declared = sandbox.workspace
    origin = replace(work.origin(), source=declared.src, exclude=declared.exclude, fingerprint=trees.fingerprint(new))
    work.save(replace(origin, source_fingerprint=drift.fingerprint(sandbox.name, declared.src, declared.exclude)))
