"""Leave for sandboxes to build their namespaces under AppArmor 4, which changes nothing for other programs.

A host may deny user namespaces to unconfined programs, and capabilities to all that /usr/bin/bwrap starts. So root
enters a profile of ours by name, and srt finds bubblewrap at a path to which no profile is attached.
"""

from __future__ import annotations

from pathlib import Path

from ..._base import files
from ..._base.commands import find_program, run
from ..._base.files import Entry
from ..._base.roots import OWN_BUBBLEWRAP, TOOLS
from ..._systems.services.spec import HEADER

_NAME = "keyless-bwrap"
PROFILE = Path("/etc/apparmor.d") / _NAME
_ABI = Path("/etc/apparmor.d/abi/4.0")
_LOADED = Path("/sys/kernel/security/apparmor/profiles")
_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def _loaded() -> set[str] | None:
    """None where AppArmor is off, or is not this host's to manage, as in a container."""
    try:
        return {line.rpartition(" (")[0] for line in _LOADED.read_text().splitlines()}
    except OSError:
        return None


def entries() -> list[Entry]:
    loaded = _loaded()
    if loaded is None or not _ABI.exists():
        return []
    bubblewrap = find_program("bwrap")
    restricted = (files.read_text(_RESTRICTION) or "").strip() == "1"
    # As on Ubuntu 24.04. `keyless eval` runs without root, so it can enter the profile only by a program's path.
    if bubblewrap and restricted and "bwrap" not in loaded and (TOOLS / "deno").exists():
        copy = Entry(OWN_BUBBLEWRAP, files.read_text(Path(bubblewrap)), 0o755, secret=True)
        return [copy, _profile(f"{_NAME} {OWN_BUBBLEWRAP}")]
    return [_profile(_NAME)]


def _profile(head: str) -> Entry:
    return Entry(PROFILE, f"{HEADER}abi <abi/4.0>,\nprofile {head} flags=(unconfined) {{\n  userns,\n}}\n")


def is_current() -> bool:
    wanted = entries()
    if files.outdated(wanted) or _surplus(wanted):
        return False
    return not wanted or _NAME in (_loaded() or ())


def _surplus(wanted: list[Entry]) -> list[Path]:
    return [path for path in {PROFILE, OWN_BUBBLEWRAP} - {entry.path for entry in wanted} if path.exists()]


def install() -> None:
    wanted = entries()
    if not wanted:
        uninstall()
        return
    for path in _surplus(wanted):
        path.unlink()
    files.write_all(wanted)
    _load()


def _load() -> None:
    run(["apparmor_parser", "--replace", "--skip-cache", str(PROFILE)])


def uninstall() -> None:
    if PROFILE.exists() and _NAME in (_loaded() or ()):
        run(["apparmor_parser", "--remove", str(PROFILE)])
    for path in _surplus([]):
        path.unlink()


def entry() -> list[str]:
    """The words before a command that start it under the profile, whichever one its path would attach."""
    loaded = _loaded() if PROFILE.exists() else None
    if loaded is None:
        return []
    if _NAME not in loaded:
        # As after a reboot, where apparmor.service is disabled.
        _load()
    return ["aa-exec", f"--profile={_NAME}", "--"]
