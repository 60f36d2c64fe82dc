"""Why a sandbox is to stay alive, and what its holder last said of it."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from ..._base import files, roots, state
from ..._model.sandbox import Confinement

KEPT_UP = roots.STATE / "up"
RUN = roots.RUN / "live"
LOGS = roots.LOGS / "services"
_MARK = state.of_keys()
REPORT = state.of_keys("settled", "problems", "services")


def place(name: str, leaf: str) -> Path:
    """Until the next boot."""
    return RUN / name / leaf


def make_places(name: str) -> None:
    files.write_all(files.outdated(files.directory(path, 0o700) for path in (RUN, RUN / name)))


def _up(name: str) -> Path:
    return KEPT_UP / f"{name}.json"


def names() -> set[str]:
    """Of the sandboxes that have a mark or logs."""
    return {path.stem for directory in (KEPT_UP, LOGS) for path in directory.glob("[!.]*")}


def needs_service(sandbox: Confinement, lives_on: bool) -> bool:
    """Whether the host must hold it from boot. pf carries a jail's ports."""
    return bool(sandbox.services or (not lives_on and (sandbox.ports or is_kept_up(sandbox.name))))


def is_kept_up(name: str) -> bool:
    return _up(name).exists()


def is_attached(name: str) -> bool:
    """The sandbox's tmux server holds this lock."""
    return files.is_locked(place(name, "attached"))


def joined(name: str) -> AbstractContextManager[None]:
    """Each command holds it while it runs in the live sandbox."""
    return files.locked(place(name, "joined"), shared=True)


def is_joined(name: str) -> bool:
    with suppress(BlockingIOError), files.locked(place(name, "joined"), wait=False):
        return False
    return True


def is_wanted(sandbox: Confinement, lives_on: bool) -> bool:
    return not is_down(sandbox.name) and (needs_service(sandbox, lives_on) or is_attached(sandbox.name))


def is_held(name: str) -> bool:
    return files.is_locked(place(name, "holder"))


def is_down(name: str) -> bool:
    return place(name, "down").exists()


def lift_down(name: str) -> None:
    place(name, "down").unlink(missing_ok=True)


def put_up(name: str) -> None:
    files.write(_MARK.entry(_up(name), {}))


def put_down(name: str) -> None:
    make_places(name)
    place(name, "down").touch()
    forget(name)


def forget(name: str) -> None:
    _up(name).unlink(missing_ok=True)
