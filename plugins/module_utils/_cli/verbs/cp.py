"""`keyless cp`."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
from collections.abc import Sequence

from ..._base import system
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._inside import transfer
from .. import helper
from ..output import remark
from ..verb import Verb, argument, flag

_INCOMPLETE = 3


def _side(word: str) -> tuple[str | None, str]:
    """The sandbox, if it names one, and the path."""
    match = re.fullmatch(r"(\w[\w.-]*):(.*)", word, re.DOTALL)
    return (match[1], match[2] or ".") if match else (None, word)


def _on_host(path: str) -> str:
    """An agent can put a link in a shared workspace. Root's links, such as a Mac's /tmp, are not an agent's."""
    if os.path.islink(path) and os.lstat(path).st_uid != 0:
        raise KeylessError(f"{path} is a link to {os.readlink(path)}. Name that, if it is what you mean.")
    return transfer.resolved(path)


def _copy_out(name: str, sources: Sequence[str], dest: str, report: transfer.Report) -> int:
    names = [transfer.name_of("" if source.rstrip("/") == "~" else source) for source in sources]
    with helper.started(name, transfer, ["send", *sources], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as sender:
        assert sender.stdout
        transfer.Receiver(sender.stdout, report, wary=True).receive(_on_host(dest), names)
    return sender.returncode


def _copy_in(name: str, sources: Sequence[str], dest: str, report: transfer.Report) -> int:
    words = ["receive", dest, *map(transfer.name_of, sources)]
    with helper.started(name, transfer, words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as receiver:
        assert receiver.stdin and receiver.stdout
        with receiver.stdin:
            transfer.send(receiver.stdin, [_on_host(source) for source in sources])
        while (record := transfer.read(receiver.stdout))["kind"] != "end":
            report(record["name"], record["text"])
    if system.NAME == "linux" and f"{dest}/".startswith("/tmp/"):
        remark(f"/tmp lasts only while the sandbox is up. Without `keyless up {name}`, the copy is gone already.")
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
