"""`keyless rm`."""

from __future__ import annotations

import argparse
import sys
from typing import NamedTuple

from ..._backends.choice import for_this_host
from ..._base import progress
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._gate import register
from ..._sandbox.backend import Backend
from ..._sandbox.copying import losses, making
from ..._sandbox.review.history import Losses
from ..._sandbox.tasks import control, harvest, record
from .. import consent
from ..output import remark, say, say_json
from ..verb import JSON, Verb, argument, flag


class _Outcome(NamedTuple):
    is_removed: bool
    lost: Losses = losses.NOTHING


class _MoreToLose(KeylessError):
    pass


def rm(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    is_copy = register.has(name)
    outcome = _delete_copy(backend, options) if is_copy else _forget_task(backend, options)
    has_record = _has_record(name)
    if options.json:
        changes = [one._asdict() for one in outcome.lost.changes]
        what = {"sandbox": name, "kind": "copy" if is_copy else "record", "removed": outcome.is_removed}
        lost = {"changes": changes, "snapshots": outcome.lost.newer_snapshots, "notes": outcome.lost.notes}
        say_json({**what, **lost, "record_kept": has_record})
    elif outcome.is_removed:
        stays = f" Its task's record stays, until you run `keyless rm {name}` again." * has_record
        say(f"{name} is deleted.{stays}" if is_copy else f"The task {name} is forgotten.")
    if not outcome.is_removed:
        remark("Nothing was deleted. Answer yes, or add --yes.")
    return int(not outcome.is_removed)


def _has_record(name: str) -> bool:
    """Even a damaged one."""
    return record.is_name(name) and record.directory(name).is_dir()


def _is_active(name: str) -> bool:
    try:
        return control.is_active(name)
    except KeylessError as error:
        remark(printable(str(error), keep="\\"))
        return False


def _agrees(options: argparse.Namespace, lines: list[str]) -> bool:
    if not options.json:
        say("\n".join(lines))
    elif not options.yes:
        sys.stderr.write("\n".join(lines) + "\n")
    return bool(options.yes) or consent.agrees("Delete?")


def _delete_copy(backend: Backend, options: argparse.Namespace) -> _Outcome:
    name = options.name
    shown = losses.of(backend, name)

    def require_no_more() -> None:
        # The agent went on working while the question stood.
        nonlocal shown
        if not options.yes and losses.exceed(now := losses.of(backend, name), shown):
            shown = now
            raise _MoreToLose

    while _agrees(options, _account(backend, name, shown)):
        if _is_active(name):
            with progress.step("Cancelling its task"):
                control.cancel(name)
        try:
            with progress.step(f"Deleting {name}"):
                making.remove(backend, name, remark, require_no_more)
            return _Outcome(True, shown)
        except _MoreToLose:
            remark("There is more to lose than there was.")
    return _Outcome(False, shown)


def _account(backend: Backend, name: str, lost: Losses) -> list[str]:
    lines = consent.loss_lines(name, lost)
    if lost.newer_snapshots:
        lines.append(f"the snapshots: {', '.join(lost.newer_snapshots)}")
    ending = ", and loses:" if lines else "." if lost.is_partial else ". No change was found."
    lines = [f"Deleting {name} ends its processes{ending}", *lines, *(printable(one, keep="\\") for one in lost.notes)]
    if _is_active(name):
        lines.append("Its task is still at work. It is cancelled first, and what it has done is saved with its record.")
    elif _has_record(name) and harvest.is_all_saved(backend, name):
        lines.append(f"Its changes to the project are saved outside it, so `keyless fetch {name}` still gives those.")
    elif _has_record(name):
        lines.append("Some of this may be nowhere else. Its task's record stays, with what was saved for it.")
    return lines


def _forget_task(backend: Backend, options: argparse.Namespace) -> _Outcome:
    name = options.name
    if name in (*backend.settings.names(), *backend.with_files()):
        raise KeylessError(
            f"{name} is no copy, so only the inventory deletes it. List it with state: absent, and run site.yml."
        )
    if not _has_record(name):
        listing = f"There are: {', '.join(register.names())}." if register.names() else "It has no copies."
        raise KeylessError(f"There is no copy or task {name!r} on this host. {listing}")
    if _is_active(name):
        account = f"The task {name} waits its turn. Deleting it cancels it, and loses its prompt."
    else:
        account = (
            f"Only the record of the task {name} is left. Deleting it loses its prompt, its transcript, its bill "
            f"and its commits. `keyless fetch {name}` saves the commits first."
        )
    if not _agrees(options, [account]):
        return _Outcome(False)
    if _is_active(name):
        control.cancel(name)
    if register.has(name):
        remark("Its turn has come meanwhile.")
        if not (outcome := _delete_copy(backend, options)).is_removed:
            return outcome
    control.forget(name)
    return _Outcome(True)


VERB = Verb(
    rm,
    "delete a copy, or the record that is left of a task",
    [argument("name", metavar="NAME", help="the copy or task"), flag("--yes", "do not ask", "-y"), JSON],
    ["alpha-1", "alpha-2 --yes"],
    "It says what would be lost, and asks. It ends with 1 if nothing was deleted.\n"
    "A task's record and saved commits outlast its copy. A second `rm` deletes them too.",
)
