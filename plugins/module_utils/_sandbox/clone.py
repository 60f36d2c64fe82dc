"""Fill a new `clone` workspace from a directory or a git URL, leaving secrets behind."""

from __future__ import annotations

import functools
import os
import re
import shlex
import stat
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from .._base import copies, files, trees
from .._base.commands import run
from .._base.errors import KeylessError
from .._model.exclusions import is_excluded
from .._model.sandbox import SSH_KEY_SECRET, Confinement, Workspace
from . import git_setup, host_keys, launch
from .work import Work

#: The commit at which a clone began.
BASE_REF = "refs/keyless/base"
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
    excludes = functools.partial(is_excluded, patterns=sandbox.workspace.exclude)
    warnings: list[str] = []
    if source is None:
        excluded = []
    elif source.startswith("/"):
        excluded = copies.copy(source, target, excludes)
    else:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as scratch:
            download = _download(Path(scratch).resolve(), source, sandbox, owner, warnings)
            excluded = copies.copy(str(download), target, excludes)
    return [*(f"sandbox {sandbox.name!r}: {each}" for each in warnings), *adopt(target, sandbox, owner, excluded)]


def has_excluded(copy: Path, sandbox: Confinement) -> bool:
    nodes = trees.walk_whole(copy)
    return any(is_excluded(PurePosixPath(node.path), node.is_directory, sandbox.workspace.exclude) for node in nodes)


def adopt(copy: Path, sandbox: Confinement, owner: tuple[int, int], excluded: Sequence[str] = ()) -> list[str]:
    """Make a copy of the source the agent's."""
    for node in trees.walk_whole(copy):
        if stat.S_ISREG(node.status.st_mode) and _NAMES_A_REMOTE.fullmatch(node.path):
            (copy / node.path).write_bytes(without_credentials((copy / node.path).read_bytes()))
    trees.give(copy, owner)
    _hide_from_git(copy, excluded, owner)
    _mark_base(copy, owner)
    return [f"sandbox {sandbox.name!r}: {each}" for each in _history_warnings(copy, sandbox.workspace.exclude, owner)]


def note_origin(work: Work, sandbox: Confinement, new: Path) -> None:
    declared = sandbox.workspace
    work.save(replace(work.origin(), source=declared.src, exclude=declared.exclude, fingerprint=trees.fingerprint(new)))


def _git(words: Sequence[str], directory: Path, owner: tuple[int, int], env: Mapping[str, str], **options: Any) -> str:
    """Git never runs as root, and runs none of the repository's programs."""
    inert = ["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]
    settings = {"HOME": "/nonexistent", "XDG_CONFIG_HOME": "/nonexistent", "GIT_TERMINAL_PROMPT": "0", **env}
    account: dict[str, Any] = {"user": owner[0], "group": owner[1], "extra_groups": [], "start_new_session": True}
    return run(["git", *inert, *words], env=settings, cwd=directory, **account, **options).stdout


def _download(scratch: Path, url: str, sandbox: Confinement, owner: tuple[int, int], warnings: list[str]) -> Path:
    os.chown(scratch, *owner)
    files.write(files.Entry(scratch / "gitconfig", git_setup.gitconfig(sandbox)))
    with tempfile.NamedTemporaryFile("w", dir=scratch) as key, host_keys.checked(scratch, owner, warnings) as checks:
        key.write(launch.ssh_key(sandbox) or "\n")
        key.flush()
        os.chown(key.name, *owner)
        ssh = ["ssh", "-F", "none", "-o", "BatchMode=yes", "-o", "IdentityAgent=none", *checks, "-i", key.name]
        env = {
            **{name: value for name, value in sandbox.env.items() if name.startswith("GIT_")},
            **{name: value for name, value in sandbox.secrets.items() if name != SSH_KEY_SECRET},
            "GIT_CONFIG_GLOBAL": str(scratch / "gitconfig"),
            "GIT_SSH_COMMAND": shlex.join(ssh),
        }
        try:
            _git(["clone", "--quiet", "--", url, "clone"], scratch, owner, env)
        except KeylessError as error:
            private = KeylessError(f"{error}\nA private repository needs GIT_TOKEN or GIT_SSH_KEY in secrets.")
            raise host_keys.refusal(str(error)) or private from error
    return scratch / "clone"


def _hide_from_git(tree: Path, excluded: Sequence[str], owner: tuple[int, int]) -> None:
    """Without this, `git add -A` would commit the deletion of a tracked file that was only left out."""
    if not excluded or not (tree / ".git/index").is_file():
        return
    left_out = set(excluded)
    tracked = [
        name
        for name in _git(["ls-files", "-z"], tree, owner, {}).split("\0")
        if name in left_out or any(str(parent) in left_out for parent in Path(name).parents)
    ]
    if tracked:
        _git(["update-index", "--skip-worktree", "-z", "--stdin"], tree, owner, {}, stdin="\0".join(tracked))


def _mark_base(tree: Path, owner: tuple[int, int]) -> None:
    if (tree / ".git").is_symlink() or not (tree / ".git/HEAD").is_file():
        return
    here = {"GIT_DIR": ".git"}
    head = _git(["rev-parse", "--quiet", "--verify", "HEAD^{commit}"], tree, owner, here, check=False).strip()
    if head:
        _git(["update-ref", "--no-deref", BASE_REF, head], tree, owner, here)


def _history_warnings(tree: Path, exclude: Sequence[str], owner: tuple[int, int]) -> list[str]:
    def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
        return sorted(name for name in set(names) if is_excluded(PurePosixPath(name), True, patterns))[:10]

    has_history = bool(exclude) and (tree / ".git/HEAD").is_file()
    objects = _git(["rev-list", "--objects", "--all"], tree, owner, {}).splitlines() if has_history else []
    copied = (node.path for node in trees.walk(tree))
    found = {
        "git's history still holds these excluded files": matching(
            (line.partition(" ")[2] for line in objects), exclude
        ),
        "workspace.exclude replaces the default list, so these were copied": (
            matching(copied, Workspace.exclude) if exclude and not set(exclude) >= set(Workspace.exclude) else []
        ),
    }
    return [f"{what}: {names!a}" for what, names in found.items() if names]
