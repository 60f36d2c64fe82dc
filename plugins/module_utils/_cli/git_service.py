"""The host's end of git-remote-keyless."""

import argparse
import re
import sys
from pathlib import Path

from .._backends.choice import for_this_host
from .._base.errors import KeylessError
from .._inside import store_lfs
from .._sandbox import launch, resets
from .._sandbox.backend import BASELINE, Backend
from .._sandbox.review import object_copy, pushes
from .._sandbox.review.git_state import OBJECT_NAME, Repositories
from .._systems.services.spec import HEADER
from . import fetch_service, git_helper
from .output import remark, say
from .session import run_in

REQUESTS = ("base", "upload-pack", "receive-pack", "upload-lfs", "receive-lfs", "work")
_CHECK = """git rev-parse --resolve-git-dir .git >/dev/null 2>&1 || {
    echo "keyless: The workspace of $KEYLESS_SANDBOX is not the top of a git repository." >&2; exit 1; }
"""
# The agent may commit between the list and the request.
_UPLOAD = _CHECK + "exec git -c uploadpack.allowAnySHA1InWant=true upload-pack ."
# A hook could touch the agent's files. A clone of the first release gets its mark here.
_RECEIVE = f"""{_CHECK}git="git -c core.hooksPath=/dev/null -c receive.autoGC=false"
[ -z "$1" ] || $git update-ref {git_helper.BASE} "$1" "" 2>/dev/null
exec $git receive-pack ."""


def git(options: argparse.Namespace) -> int:
    if options.helper:
        source = Path(git_helper.__file__).read_text("utf-8")
        sys.stdout.write(f"#!/usr/bin/env -S python3 -I\n{HEADER}{source}\n\nsys.exit(main(sys.argv[1:]))\n")
        return 0
    if not options.request or not all(re.fullmatch(OBJECT_NAME, commit) for commit in options.commits):
        options.refuse("it needs a sandbox and a request, and takes each commit by its whole hash")
    backend, name = for_this_host(), options.name
    if options.request == "work":
        fetch_service.send(backend, name, sys.stdout.buffer)
        return 0
    resets.finish(backend, name, remark)
    sandbox = backend.settings.find(name).sandbox
    if options.request == "base":
        if not (base := _base(backend, name)):
            raise KeylessError(f"The workspace of {name} did not begin as a clone of a repository with commits.")
        say(base)
        return 0
    if options.request == "upload-pack":
        if sandbox.has_clone and not launch.may_run(sandbox):
            return _upload_a_copy(backend, name)
        return run_in(name, ["sh", "-c", _UPLOAD])
    if options.request == "upload-lfs":
        live = (Repositories(tree).at("") for tree in _workspaces(backend, name)[1:])
        object_copy.upload_large_files(next(live, None), re.findall(r"\b[0-9a-f]{64}\b", sys.stdin.read()))
        return 0
    backend.settings.ready(name)
    if sandbox.workspace.mode == "ro":
        raise KeylessError(f"The workspace of {name} is its source, read-only. Commit there, and the agent sees it.")
    if options.request == "receive-lfs":
        return run_in(name, ["python3", "-IS", "-c", Path(store_lfs.__file__).read_text("utf-8")])
    if sandbox.has_clone:
        pushes.note(backend.work(name), options.commits)
    return run_in(name, ["sh", "-c", _RECEIVE, "sh", _base(backend, name) if options.commits else ""])


def _workspaces(backend: Backend, name: str) -> tuple[Path, ...]:
    has_clone = backend.settings.find(name).sandbox.has_clone
    return (backend.snapshots.workspaces(name, BASELINE) or ()) if has_clone else ()


def _base(backend: Backend, name: str) -> str:
    """From the baseline, since the agent can move the ref in its own repository."""
    began = (Repositories(tree).at("") for tree in _workspaces(backend, name)[:1])
    return next((git.base for git in began if git), "")


def _upload_a_copy(backend: Backend, name: str) -> int:
    """Nothing may run in a stopped sandbox, and that is when its work most needs a look."""
    git = Repositories(_workspaces(backend, name)[1]).at("")
    if git is None:
        raise KeylessError(f"The workspace of {name} is not the top of a git repository.")
    object_copy.upload(git)
    return 0
