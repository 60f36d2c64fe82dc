"""What all of a workstation's sandboxes share: the `keyless` command, and leave to use user namespaces."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .. import _files
from .._commands import SYSTEM_PYTHON, find_program, run
from .._errors import KeylessError
from .._files import Entry
from .._paths import OWN_BUBBLEWRAP
from .._services.spec import HEADER
from . import store

COMMAND = Path("/usr/local/bin/keyless")
_APPARMOR_PROFILE = Path("/etc/apparmor.d/keyless-bwrap")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_COMMAND_TEXT = f"""#!{SYSTEM_PYTHON} -IS
{HEADER}import sys

sys.path.insert(0, "{store.LIBRARY.parent}")
from keyless._cli.main import main

sys.exit(main(sys.argv[1:]))
"""
_PROFILE_TEXT = f"""{HEADER}abi <abi/4.0>,
profile keyless-bwrap {OWN_BUBBLEWRAP} flags=(unconfined) {{
  userns,
}}
"""


def _command_is_ours() -> bool:
    return HEADER in (_files.read_text(COMMAND) or "")


def entries(library: Mapping[str, str]) -> list[Entry]:
    if COMMAND.exists() and not _command_is_ours():
        raise KeylessError(f"{COMMAND} exists and was not made by this collection. Move it away.")
    wanted = [Entry(store.LIBRARY / name, text, secret=True) for name, text in library.items()]
    wanted.append(Entry(COMMAND, _COMMAND_TEXT, 0o755))
    bubblewrap = find_program("bwrap")
    if bubblewrap and (_files.read_text(_APPARMOR_SWITCH) or "").strip() == "1":
        # Ubuntu 24.04 and later. A profile on a copy of our own leaves the system's bwrap as it is.
        wanted.append(Entry(OWN_BUBBLEWRAP, _files.read_text(Path(bubblewrap)), 0o755, secret=True))
        wanted.append(Entry(_APPARMOR_PROFILE, _PROFILE_TEXT))
    return wanted


def surplus(library: Mapping[str, str]) -> list[Path]:
    return _files.stale_sources(store.LIBRARY, library)


def install(outdated: list[Entry]) -> None:
    _files.write_all(outdated)
    if any(entry.path == _APPARMOR_PROFILE for entry in outdated):
        run(["apparmor_parser", "--replace", str(_APPARMOR_PROFILE)])


def installed_paths() -> list[Path]:
    paths = [path for path in (_APPARMOR_PROFILE, store.TOOLS, store.LIBRARY.parent) if path.exists()]
    return [COMMAND, *paths] if _command_is_ours() else paths


def uninstall() -> None:
    if _APPARMOR_PROFILE.exists():
        run(["apparmor_parser", "--remove", str(_APPARMOR_PROFILE)], check=False)
    for path in installed_paths():
        _files.remove(path)
