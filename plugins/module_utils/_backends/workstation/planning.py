"""From the declaration and what was observed, decide what a run does. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._base.files import Entry, directory
from ..._sandbox import agent_setup, launch
from ..._sandbox.sources import Survey
from ..srt import view
from . import store
from .store import Bind, Launch, Origin


@dataclass(frozen=True)
class Wanted:
    launch: Launch
    entries: list[Entry]


def wanted(sandbox: Mapping[str, Any], secrets: Mapping[str, str], found: Survey, owner: tuple[int, int]) -> Wanted:
    name = sandbox["name"]
    setup = agent_setup.prepare(sandbox, secrets, view.PLACES)
    made = Launch(
        name=name,
        state=sandbox["state"],
        uid=owner[0],
        gid=owner[1],
        binds=_binds(sandbox, found),
        limits={limit: sandbox["limits"][limit] for limit in ("memory", "processes", "open_files")},
        models=agent_setup.callable_models(sandbox),
        env={**view.ENVIRONMENT, **setup.env},
        secrets=dict(secrets),
        home_files=setup.home_files,
        declared=launch.kept_on_host(sandbox),
    )
    config = store.CONFIG / name
    entries = [
        directory(store.CONFIG, 0o700),
        *(Entry(config / "etc" / file, text) for file, text in view.etc_files(name, *owner).items()),
        *(
            Entry(config / "files" / file, text, 0o755 if file.startswith("bin/") else 0o644)
            for file, text in setup.files.items()
        ),
        made.entry(),
    ]
    return Wanted(made, entries)


def _binds(sandbox: Mapping[str, Any], found: Survey) -> list[Bind]:
    name, workspace = sandbox["name"], sandbox["workspace"]
    mounts = list(sandbox["mounts"])
    binds = [Bind(str(store.home(name)), view.PLACES.home, writable=True, shared=False)]
    if workspace["mode"] == "clone":
        binds.append(Bind(str(store.workspace(name)), view.PLACES.workspace, writable=True, shared=False))
    else:
        mounts.insert(0, {**workspace, "dest": view.PLACES.workspace})
    return binds + [
        Bind(found.sources[one["src"]].real, one["dest"], one["mode"] == "rw", shared=True) for one in mounts
    ]


def takes_something_away(before: Launch | None, now: Launch) -> bool:
    """A running session keeps what it was started with, so it must end when that is withdrawn."""
    if before is None or now.state != "present" or (before.uid, before.gid) != (now.uid, now.gid):
        return True
    if before.mac and now.mac and not now.mac.covers(before.mac):
        return True
    # By source: a Mac shows each at its own path.
    writable = {bind.source for bind in now.binds if bind.writable}
    readable = {bind.source for bind in now.binds}
    kept = all(not bind.shared or bind.source in (writable if bind.writable else readable) for bind in before.binds)
    tightened = any(limit and limit < (before.limits[name] or 2**63) for name, limit in now.limits.items())
    return tightened or not kept or not before.secrets.keys() <= now.secrets.keys()


def clone_is_current(workspace: Mapping[str, Any], origin: Origin | None, exists: bool) -> bool:
    """A rerun never copies again. Only another source asks for a new clone."""
    return exists and (origin is None or not origin.fingerprint or origin.source == workspace["src"])
