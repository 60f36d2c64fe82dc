"""The `keyless` command and git's helper: a copy of this code, installed whole and then switched to in one step."""

from __future__ import annotations

import compileall
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from .._base import files
from .._base.changes import Run
from .._base.errors import KeylessError
from .._base.files import Entry
from .._base.roots import COMMAND, CURRENT, LIBRARY
from .._systems.services.spec import HEADER
from .review import scratch_git

#: Differs between any two copies.
STAMP = CURRENT / "digest"


def program(path: Path, python: str, module: str) -> Entry:
    """It resolves the link once, so a command that is running keeps the copy that it began with."""
    text = f"""#!{python} -IS
{HEADER}import os, sys

sys.path.insert(0, os.path.realpath("{CURRENT}"))
from keyless.{module} import main

sys.exit(main(sys.argv[1:]))
"""
    return Entry(path, text, 0o755)


def install(library: Mapping[str, str], python: str, run: Run) -> bool:
    """Returns whether it was not yet the one in use."""
    for path in (path for path in _commands() if path.exists() and not _is_ours(path)):
        raise KeylessError(f"{path} exists and was not made by this collection. Move it away.")
    digest = hashlib.sha256(json.dumps(library, sort_keys=True).encode()).hexdigest()[:12]
    copy, commands = LIBRARY / digest, [program(path, python, module) for path, module in _commands().items()]
    entries = [
        *(Entry(copy / "keyless" / name, text) for name, text in library.items()),
        Entry(copy / STAMP.name, digest),
    ]
    outdated, previous = files.outdated(entries), CURRENT.resolve()
    is_due = bool(outdated) or previous != copy.resolve() or bool(files.outdated(commands))
    if is_due and run.does(f"install {COMMAND}"):
        files.write_all(outdated)
        # A user other than root could not store the bytecode.
        compileall.compile_dir(copy, quiet=2)
        link = LIBRARY / ".next"
        link.unlink(missing_ok=True)
        link.symlink_to(digest)
        os.replace(link, CURRENT)
        files.write_all(commands)
        if previous.name != digest:
            # The first release had its one copy under the name keyless.
            kept = (CURRENT.name, digest, previous.name if previous.name != CURRENT.name else "keyless")
            for older in (path for path in LIBRARY.iterdir() if path.name not in kept):
                files.remove(older)
    return is_due


def uninstall(run: Run) -> None:
    run.remove(*filter(_is_ours, _commands()), LIBRARY)
    if not run.check_mode:
        scratch_git.sweep()


def _commands() -> dict[Path, str]:
    return {COMMAND: "_cli.main", COMMAND.with_name("git-remote-keyless"): "_cli.git_helper"}


def _is_ours(path: Path) -> bool:
    return HEADER in (files.read_text(path) or "")
