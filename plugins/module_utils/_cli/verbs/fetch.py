"""`keyless fetch`."""

from __future__ import annotations

import argparse
import io
import os
import pwd
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from ..._base import records
from ..._base.display import printable
from ..._base.errors import KeylessError
from .. import fetch_branches, fetch_objects, git_helper, helper, self_running
from ..consent import agrees
from ..fetch_objects import Placed
from ..fetch_parcel import Label, Parcel
from ..fetch_pull_request import Draft
from ..output import remark, say, say_json
from ..verb import JSON, Verb, argument, flag

_INCOMPLETE = 3
_COMMITS_SHOWN = 20
_MAIN = 'import sys\n\nfrom keyless._cli.main import main\n\nsys.exit(main(["fetch", *sys.argv[1:]]))\n'


def fetch(options: argparse.Namespace) -> int:
    if options.program:
        return _print_program()
    if not re.fullmatch(r"(\w[\w.@:%+-]*/)?\w[\w-]*", options.task or ""):
        options.refuse("it needs a task, as TASK or HOST/TASK")
    if (options.remote or options.yes) and not options.pr:
        options.refuse("--remote and --yes go with --pr")
    if "/" not in options.task and not os.path.exists(git_helper.COMMAND):
        raise KeylessError(f"This machine has no tasks. Name their host, as in HOST/{options.task}.")
    try:
        with tempfile.TemporaryFile() as file:
            # Under sudo, this is all that is done as root.
            is_early = os.geteuid() == 0 and "/" not in options.task
            early = download(options.task, file) if is_early else None
            _become_the_caller()
            fetch_objects.enter_repository()
            branch = options.branch or f"keyless/{options.task.rpartition('/')[2]}"
            fetch_branches.check_name(branch)
            draft = Draft(options.remote) if options.pr else None
            return _take(early or download(options.task, file), branch, draft, options)
    except git_helper.Failure as error:
        raise KeylessError(str(error)) from error


def download(address: str, file: IO[bytes]) -> Parcel:
    source = git_helper.Sandbox(address)
    with git_helper.failing_as("Nothing was fetched."):
        # This may be root, and sudo may have kept the caller's PATH.
        git_helper.run(["/bin/sh", "-c", source.command("work")], stdout=file)
    return Parcel(file, source.host or "This host")


def _become_the_caller() -> None:
    before = os.geteuid()
    helper.give_up_root()
    if os.geteuid() != before:
        account = pwd.getpwuid(os.geteuid())
        os.environ.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)


def _take(parcel: Parcel, branch: str, draft: Draft | None, options: argparse.Namespace) -> int:
    label, saved = parcel.label, parcel.label.saved
    result = saved.result
    placed = {f"{branch}+{name}": Placed(result.base or "", commit) for name, commit in saved.others.items()}
    if saved.pack or result.files:
        fetch_objects.bring(parcel)
    if result.head and (result.files or (result.base and result.commits)):
        placed = {branch: fetch_objects.place(label, result.head, branch), **placed}
    states = fetch_branches.make({name: each.head for name, each in placed.items()}, label.task)
    branches = [
        {"name": name, "state": states[name], "head": head, "runs_by_itself": self_running.among(base, head)}
        for name, (base, head, _note) in placed.items()
    ]
    main = branches.pop(0) if branch in placed else None
    report: dict[str, Any] = {
        "task": label.task,
        "outcome": label.outcome,
        "branch": main,
        "other_branches": branches,
        **records.pick(result, "base", "commits", "files", "insertions", "deletions", "unsaved"),
        "notes": [*saved.notes, *(each.note for each in placed.values() if each.note)],
        "cautions": list(saved.cautions),
        "pull_request": None,
    }
    asks = bool(draft and main and (main["runs_by_itself"] or saved.cautions) and not options.yes)
    account = "\n".join(printable(line, keep="\\") for line in _account(report))
    if not options.json:
        say(account)
    elif asks:
        sys.stderr.write(account + "\n")
    try:
        if draft and main:
            report["pull_request"] = _publish(draft, label, branch, placed[branch].base, asks)
    finally:
        if options.json:
            say_json(report)
    if report["pull_request"] and not options.json:
        say(f"Pull request: {printable(report['pull_request'])}")
    if draft and not report["pull_request"]:
        return 1
    return _INCOMPLETE if result.unsaved else int(not placed)


def _account(report: Mapping[str, Any]) -> Iterator[str]:
    task, main, commits = report["task"], report["branch"], report["commits"]
    if main:
        verb = {"new": "has", "unchanged": "already has", "ahead": "has your own commits on top of"}[main["state"]]
        figures = f"files: {len(report['files'])}, +{report['insertions']} -{report['deletions']}"
        yield f"{main['name']} {verb} the work of {task} ({report['outcome']}; {figures})."
        if len(commits) > _COMMITS_SHOWN:
            yield f"  (earlier commits: {len(commits) - _COMMITS_SHOWN})"
        yield from (f"  {each['id'][:7]} {each['subject']}" for each in commits[-_COMMITS_SHOWN:])
        yield from _self_running(main)
    elif report["other_branches"] or report["unsaved"]:
        yield f"No change was saved from what {task} had checked out ({report['outcome']})."
    else:
        yield f"{task} changed nothing ({report['outcome']}), so no branch was made."
    for other in report["other_branches"]:
        yield f"{other['name']} has work that the agent put aside."
        yield from _self_running(other)
    for heading, key in (("Note", "notes"), ("Caution", "cautions"), ("Not saved", "unsaved")):
        yield from (f"{heading}: {each}." for each in report[key])
    if report["unsaved"]:
        yield f"Until {task} is deleted, `keyless export` and `keyless cp` on its host reach the rest."


def _self_running(branch: Mapping[str, Any]) -> Iterator[str]:
    if found := branch["runs_by_itself"]:
        yield f"These files can run by themselves. Read them before you check out or push {branch['name']}:"
        yield from (f"  {path[:300]}  ({kind})" for path, kind in found.items())


def _publish(draft: Draft, label: Label, branch: str, base: str, asks: bool) -> str | None:
    if not base:
        raise KeylessError(f"{branch} shares no history with your repository, so it makes no pull request.")
    if count := draft.unpublished(base):
        remark(f"The task began after commits that {printable(draft.remote)} seems to lack. They go along: {count}.")
    if asks and not agrees(f"A push runs CI with the forge's secrets. Push to {printable(draft.remote)}?"):
        remark("Nothing was pushed. Read what is named above. Then answer yes, or add --yes.")
        return None
    return draft.open(label, branch)


def _print_program() -> int:
    """This code as one file, which Python can run."""
    top, archive = Path(__file__).parents[2], io.BytesIO()
    if sys.stdout.isatty() or not top.is_dir():
        raise KeylessError("Run `keyless fetch --program` on the tasks' host, and send its output to a file.")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        packed.writestr("__main__.py", _MAIN)
        packed.writestr("keyless/__init__.py", "")
        for path in sorted(top.glob("_*/**/*.py")):
            packed.write(path, f"keyless/{path.relative_to(top)}")
    sys.stdout.buffer.write(b"#!/usr/bin/env -S python3 -I\n" + archive.getvalue())
    return 0


VERB = Verb(
    fetch,
    "make a task's work the branch keyless/TASK in the current repository",
    [
        argument("task", metavar="TASK", nargs="?", help="HOST/TASK goes through SSH"),
        argument("--branch", help="another name for the branch"),
        flag("--pr", "also push it, and open a draft pull request with gh"),
        argument("--remote", help="where --pr pushes; by default remote.pushDefault, the only remote, or origin"),
        flag("--yes", "push without asking, even if files that run by themselves have changed", "-y"),
        flag("--program", "print this verb as a program, for a machine that reaches this one through SSH"),
        JSON,
    ],
    ["alpha-1", "alpha-1 --pr", "jails.example.org/alpha-1", "--program > ~/.local/bin/keyless-fetch"],
    "It runs as you, and changes neither your files, your index, your HEAD nor any branch that you have.\n"
    "It ends with 1 if the task changed nothing or --pr pushed nothing, and with 3 if some work was not saved.",
    needs_root=False,
)
