"""`keyless snapshot`, `diff`, `export` and `reset`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import io
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence

from .._base.display import printable, table
from .._base.errors import KeylessError
from .._gate import brake
from .._sandbox.backend import BASELINE, Change, Operations, check_label
from .._sandbox.review import patch, tree, work
from .output import remark, say, say_json, timestamp

_LETTERS = {"added": "A", "modified": "M", "removed": "D"}
# git rewrites these in its ordinary work. Anything else under .git, such as a hook, is worth a line.
_GIT_BOOKKEEPING = ("objects/", "logs/", "index", "COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "refs/remotes/")
_LOSSES_SHOWN = 20


def snapshot(options: argparse.Namespace) -> int:
    host, name = work.operations(), options.name
    known = work.labels(host, name)
    if options.list:
        taken = [{"name": each.name, "taken": timestamp(each.taken)} for each in host.snapshots.listing(name)]
        rows = [("SNAPSHOT", "TAKEN"), *((each["name"], each["taken"]) for each in taken)]
        say_json(taken) if options.json else say(table(rows))
        return 0
    if options.delete:
        if options.snapshot in (None, BASELINE):
            raise KeylessError(f"Name the snapshot to delete. The baseline stays. There are: {', '.join(known)}.")
        label = work.choose(host, name, options.snapshot)
        host.snapshots.delete(name, label)
    else:
        label = _name_by_time(known) if options.snapshot is None else check_label(options.snapshot)
        if label in (*known, BASELINE):
            raise KeylessError(f"{name} has a snapshot {label} already. Choose another name, or use --delete first.")
        host.snapshots.take(name, label)
    done = "deleted" if options.delete else "taken"
    say_json({"sandbox": name, "snapshot": label, done: True}) if options.json else say(f"Snapshot {label} {done}.")
    return 0


def _name_by_time(known: Sequence[str]) -> str:
    stem = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(known) + 3))) if name not in known)


def _lines(changes: Sequence[Change]) -> list[str]:
    """Grouped by part."""
    lines = []
    for part in dict.fromkeys(change.part for change in changes):
        own = [change for change in changes if change.part == part]
        shown = [change for change in own if not _is_bookkeeping(change)]
        lines.append(f"{part}:")
        for change in shown:
            kind = "" if change.type == "file" else f"  ({change.type})"
            lines.append(f"  {_LETTERS[change.change]} {printable(change.path)}{kind}")
        if len(shown) < len(own):
            lines.append(f"  and git's objects, logs and index (files: {len(own) - len(shown)})")
    return lines


def _is_bookkeeping(change: Change) -> bool:
    inside = change.path.removeprefix(".git/")
    is_routine = any(inside.startswith(each) if each.endswith("/") else inside == each for each in _GIT_BOOKKEEPING)
    return change.part == "workspace" and inside != change.path and is_routine and not inside.startswith("objects/info")


def diff(options: argparse.Namespace) -> int:
    host, name = work.operations(), options.name
    found = work.since(host, name, options.snapshot)
    label, changes, notes = found.snapshot, found.changes, found.notes
    if options.json:
        say_json(
            {"sandbox": name, "snapshot": label, "changes": list(map(dataclasses.asdict, changes)), "notes": notes}
        )
    else:
        say("\n".join([f"Since {label}:", *_lines(changes)]) if changes else f"No changes since {label}.")
        for note in notes:
            remark(printable(note, keep="\\"))
    if options.patch:
        _write_patch(host, name, label, everything=False, exact=False)
    return int(options.exit_code and bool(changes))


def export(options: argparse.Namespace) -> int:
    host, name = work.operations(), options.name
    label = work.choose(host, name, options.snapshot)
    count = _write_patch(host, name, label, options.all, exact=not sys.stdout.isatty())
    if not count:
        advice = f" `keyless export {name} {BASELINE}` takes all of the work." if label != BASELINE else ""
        remark(f"There is nothing to export since {label}.{advice}")
    else:
        remark(f"Exported the changes since {label} (files: {count}).")
    return int(not count)


def _write_patch(host: Operations, name: str, label: str, everything: bool, exact: bool) -> int:
    """Unless it must be `exact`, it is made safe for a terminal. Returns the number of files."""
    trees = host.snapshots.workspaces(name, label)
    if trees is None:
        raise KeylessError(f"The workspace of {name} is no clone. Its files are in its source, so use git there.")
    exclude = host.settings(name).declared["workspace"]["exclude"]
    chosen, notes = patch.select(*trees, tree.compare(*trees, "workspace"), everything, exclude)
    with tempfile.TemporaryFile() as whole:
        patch.write(*trees, chosen, host.settings(name).secrets, whole)
        whole.seek(0)
        sys.stdout.flush()
        if exact:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            for line in io.TextIOWrapper(whole, "utf-8", "surrogateescape", newline="\n"):
                sys.stdout.write(printable(line, keep="\n\t\\"))
    for note in notes:
        remark(note)
    return len({change.path for change in chosen})


def reset(options: argparse.Namespace) -> int:
    host, name = work.operations(), options.name
    lost = work.losses(host, name, options.snapshot, options.refresh)
    goal = "a new copy of its source" if options.refresh else lost.snapshot
    was_running = host.usage(name).running
    _announce(options, goal, lost)
    agreed = options.yes or _agrees()
    if agreed and not options.yes:
        # The agent went on working while the question stood.
        host.halt(name)
        shown, lost = lost, work.losses(host, name, lost.snapshot, options.refresh)
        if not ({*lost.changes} <= {*shown.changes} and {*lost.newer_snapshots} <= {*shown.newer_snapshots}):
            remark("There is more to lose than there was.")
            _announce(options, goal, lost)
            agreed = _agrees()
    try:
        if agreed:
            host.reset(name, lost.snapshot, options.refresh, remark)
    finally:
        if was_running and not brake.is_on(name) and not host.usage(name).running:
            with contextlib.suppress(KeylessError):
                host.resume(name)
    if options.json:
        say_json({"sandbox": name, "reset": agreed, **dataclasses.asdict(lost)})
    elif agreed:
        say(f"{name} is back at {goal}.")
    if not agreed:
        remark("Nothing was reset. Answer yes, or add --yes.")
    return int(not agreed)


def _announce(options: argparse.Namespace, goal: str, lost: work.Losses) -> None:
    name, lines = options.name, _lines(lost.changes)
    if len(lines) > _LOSSES_SHOWN:
        lines[_LOSSES_SHOWN:] = [f"and more: `keyless diff {name} {lost.snapshot}` lists all {len(lost.changes)}"]
    if lost.newer_snapshots:
        lines.append(f"the newer snapshots: {', '.join(lost.newer_snapshots)}")
    heading = f"Resetting {name} to {goal} ends its processes" + (", and loses:" if lines else ". No change was found.")
    account = "\n".join([heading, *lines, *(printable(note, keep="\\") for note in lost.notes)])
    if not options.json:
        say(account)
    elif not options.yes:
        sys.stderr.write(account + "\n")


def _agrees() -> bool:
    if not sys.stdin or not sys.stdin.isatty():
        return False
    sys.stdout.flush()
    sys.stderr.write("Reset? [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")
