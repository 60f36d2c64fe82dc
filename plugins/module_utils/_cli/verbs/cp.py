"""`keyless cp`."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
from collections.abc import Sequence
from typing import BinaryIO, cast

from ..._base import system
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._inside import transfer
from .. import helper
from ..output import remark
from ..verb import Verb, argument, flag

_INCOMPLETE = 3
_MOST_LINKS = 40
_FLEETING = re.compile(r"/+(tmp|dev/shm)(/|$)")
_WITH_A_MARK = '[ -d "$1" ] || set -- "$(dirname -- "$1")" "$2"; "$0" -- "$1/$2"'


def _side(word: str) -> tuple[str | None, str]:
    """The sandbox, if it names one, and the path."""
    match = re.fullmatch(r"(\w[\w.-]*):(.*)", word, re.DOTALL)
    return (match[1], match[2] or ".") if match else (None, word)


def _on_host(path: str) -> str:
    """An agent can put a link in a shared workspace. Root's links, such as a Mac's /tmp, are not an agent's."""
    here, pending, followed = "/" if path.startswith("/") else os.getcwd(), path.split("/"), 0
    while pending:
        step = os.path.normpath(os.path.join(here, pending.pop(0)))
        if not os.path.islink(step):
            here = step
        elif os.lstat(step).st_uid != 0:
            raise KeylessError(
                f"{step} is a link, which an agent could have made. "
                f"If you mean {transfer.resolved(path)}, name that in place of {path}."
            )
        elif (followed := followed + 1) > _MOST_LINKS:
            raise KeylessError(f"{path} leads through too many links.")
        else:
            target = os.readlink(step)
            here, pending = "/" if target.startswith("/") else here, [*target.split("/"), *pending]
    return os.path.join(here, "") if path.endswith("/") else here


def _copy_out(name: str, sources: Sequence[str], dest: str, report: transfer.Report) -> int:
    names = [transfer.name_of("" if source.rstrip("/") == "~" else source) for source in sources]
    with helper.started(name, transfer, ["send", *sources], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as sender:
        transfer.Receiver(cast(BinaryIO, sender.stdout), report, wary=True).receive(_on_host(dest), names)
    return sender.returncode


def _require_lasting(name: str, dest: str) -> None:
    """The caller may have no right but `run`. So one command leaves a mark there, and the next must find it."""
    if system.NAME == "linux" and _FLEETING.match(os.path.normpath(os.path.join("/workspace", dest))):
        words = dest, f".keyless-cp-{os.urandom(6).hex()}"
        leave, find = (["sh", "-c", _WITH_A_MARK, action, *words] for action in ("touch", "rm"))
        # Where no mark can be left, the copy fails too, and says why.
        if helper.succeeds(name, leave) and not helper.succeeds(name, find):
            raise KeylessError(
                f"Nothing was copied, since {dest} lasts only while the sandbox is up. "
                f"Run `keyless up {name}` first, or copy into the workspace or ~."
            )


def _copy_in(name: str, sources: Sequence[str], dest: str, report: transfer.Report) -> int:
    _require_lasting(name, dest)
    words = ["receive", dest, *map(transfer.name_of, sources)]
    with helper.started(name, transfer, words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as receiver:
        with cast(BinaryIO, receiver.stdin) as stream:
            transfer.send(stream, [_on_host(source) for source in sources])
        while (record := transfer.read(cast(BinaryIO, receiver.stdout)))["kind"] != "end":
            report(record["name"], record["text"])
    return receiver.returncode


def cp(options: argparse.Namespace) -> int:
    sides, sources = zip(*map(_side, options.source))
    to, dest = _side(options.dest)
    if len(set(sides)) > 1 or (sides[0] is None) == (to is None):
        options.refuse("either DEST or every SOURCE is NAME:PATH, in one sandbox. Write ./a:b for a file of the host")
    if not all((*sources, dest)):
        options.refuse("a path is empty")
    left_out = 0

    def report(path: str, why: str) -> None:
        nonlocal left_out
        left_out += 1
        remark(printable(f"Left out {path}: {why}."))

    try:
        with contextlib.suppress(transfer.Cut, BrokenPipeError):
            if (_copy_in if to else _copy_out)(to or sides[0], sources, dest, report) == 0:
                return _INCOMPLETE if left_out else 0
    except transfer.Failure as error:
        raise KeylessError(printable(str(error), keep="\\")) from error
    raise KeylessError("The copy did not finish.")


VERB = Verb(
    cp,
    "copy files and directories into or out of a sandbox",
    [
        argument("source", metavar="SOURCE", nargs="+", help="a path on this host, or NAME:PATH"),
        argument("dest", metavar="DEST", help="the same, on the other side"),
        flag("--recursive", "changes nothing: a directory is always copied whole", "-r", "-R"),
    ],
    ["notes.md data/ alpha:", "alpha:dist ./preview", "alpha:dist/. ./preview", "'alpha:~/.bash_history' ."],
    "PATH starts at the workspace, and ~ is the agent's home. This host's side is read and written with your rights.\n"
    "It ends with 3 if it left something out, which it names.",
    needs_root=False,
)
