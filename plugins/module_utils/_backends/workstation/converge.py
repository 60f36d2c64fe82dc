"""Bring a workstation's sandboxes to their declared state."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._base import files, system
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._gate import brake
from ..._sandbox import attach, installation, sources
from ..._systems import accounts
from ..seatbelt import planning as macos_planning
from ..srt import apparmor, cgroups
from . import planning, sessions, snapshots, store, work

Sandbox = Mapping[str, Any]


def close(sandboxes: Sequence[Sandbox], secrets: Mapping[str, Mapping[str, str]], run: Run) -> None:
    """Stop each sandbox that has lost something. It needs nothing installed, so no other failure holds it up."""
    kept = {sandbox["name"]: sandbox for sandbox in sandboxes if sandbox["state"] != "absent"}
    found = sources.survey(kept.values())
    for name in store.names_in(store.CONFIG):
        before = store.load_launch(name)
        if name not in kept:
            _retire(name, run)
        elif before and before.state == "present":
            now = planning.wanted(kept[name], secrets.get(name, {}), found, (before.uid, before.gid)).launch
            if planning.takes_something_away(before, now) or macos_planning.withdraws(kept[name], before):
                _retire(name, run)


def converge(
    sandboxes: Sequence[Sandbox], secrets: Mapping[str, Mapping[str, str]], library: Mapping[str, str], run: Run
) -> None:
    close(sandboxes, secrets, run)
    outdated, surplus = files.outdated(installation.entries(library)), installation.surplus(library)
    if (outdated or surplus) and run.does("install the keyless command"):
        files.write_all(outdated)
        for path in surplus:
            path.unlink()
    if not apparmor.is_current() and run.does("set up the AppArmor profile"):
        apparmor.install()
    found = sources.survey(sandbox for sandbox in sandboxes if sandbox["state"] != "absent")
    if files.outdated(found.record()) and run.does("note the writable directories"):
        files.write_all(found.record())
    problems = []
    for sandbox in sandboxes:
        try:
            if sandbox["state"] == "absent":
                _delete(sandbox["name"], sandbox["discard"], run)
            else:
                _keep(sandbox, secrets.get(sandbox["name"], {}), found, run)
        except (KeylessError, OSError) as error:
            message = str(error)
            problems.append(message if message.startswith("sandbox ") else f"sandbox {sandbox['name']!r}: {message}")
            # Its old settings may grant what the new ones withdraw.
            _retire(sandbox["name"], run)
    if problems:
        raise KeylessError("\n".join(["These sandboxes are stopped, with their files kept:", *problems]))


def _keep(sandbox: Sandbox, secrets: Mapping[str, str], found: sources.Survey, run: Run) -> None:
    name, workspace = sandbox["name"], sandbox["workspace"]
    origin = store.load_origin(name)
    cloned = workspace["mode"] != "clone" or planning.clone_is_current(
        workspace, origin, store.workspace(name).exists()
    )
    problems = sources.problems(sandbox, found, cloned)
    if problems:
        raise KeylessError("\n".join(problems))
    owner = sources.borrowed_owner(sandbox, found) or _own_account(name, run)
    before = store.load_launch(name)
    if system.NAME == "macos":
        wanted = macos_planning.wanted(sandbox, secrets, found, owner, run.warn)
    else:
        wanted = planning.wanted(sandbox, secrets, found, owner)
    if sessions.running(name) and (not cloned or planning.takes_something_away(before, wanted.launch)):
        _end_sessions(name, run)
    if not cloned and (work.workspace_changed(name) or snapshots.has_any(name)):
        raise KeylessError(
            f"sandbox {name!r}, workspace.src: the present clone has changes or snapshots. Put src back to "
            f"{origin.source if origin else None!r} and save them, or run once with state: absent and discard: true."
        )
    seeded = origin is not None and wanted.launch.home_files.items() <= origin.home_files.items()
    if (not seeded or not store.home(name).exists() or work.misowned(name, owner)) and run.does(f"{name}: set up home"):
        work.make_home(name, owner, wanted.launch.home_files)
    if not cloned and run.does(f"{name}: make workspace"):
        source = found.sources[workspace["src"]].real if workspace["src"] in found.sources else workspace["src"]
        work.make_workspace(sandbox, source, secrets, owner, run.warn)
    elif (
        cloned and origin and workspace["mode"] == "clone" and origin.source and origin.exclude != workspace["exclude"]
    ):
        run.warn(f"sandbox {name!r}: the clone was made with another workspace.exclude, and is not copied again.")
    if brake.is_on(name):
        run.warn(brake.notice(name))
    _configure(before, wanted, run)


def _own_account(name: str, run: Run) -> tuple[int, int]:
    account = accounts.find(store.account_name(name))
    if account is None and run.does(f"{name}: make account"):
        account = accounts.ensure(store.account_name(name))
    return (account.pw_uid, account.pw_gid) if account else (-1, -1)


def _configure(before: store.Launch | None, wanted: planning.Wanted, run: Run) -> None:
    name = wanted.launch.name
    outdated = files.outdated(wanted.entries)
    surplus = {path for path in (store.CONFIG / name).rglob("*") if path.is_file()} - {
        one.path for one in wanted.entries
    }
    if not outdated and not surplus:
        return
    sides = {"before": before, "after": wanted.launch}
    run.diffs.append(
        {
            side: json.dumps(launch.summary(), indent=2, sort_keys=True) + "\n" if launch else ""
            for side, launch in sides.items()
        }
    )
    run.diffs += files.diffs(outdated)
    if run.does(f"{name}: configure"):
        files.write_all(outdated)
        for path in surplus:
            path.unlink()


def _end_sessions(name: str, run: Run) -> None:
    if run.does(f"{name}: end running sessions"):
        sessions.end(name)
        cgroups.release(name)


def _retire(name: str, run: Run) -> None:
    """Stop a sandbox and forget its settings and secrets. Its files stay."""
    if sessions.running(name):
        _end_sessions(name, run)
    if (store.CONFIG / name).exists() and run.does(f"{name}: remove settings"):
        cgroups.remove(name)
        files.remove(store.CONFIG / name)
        attach.close(name)
        if (store.WORK / name).exists():
            # On a Mac it was open to the agent's account, whose number may go to another.
            (store.WORK / name).chmod(0o700)


def _remove_account(name: str, run: Run) -> None:
    if accounts.find(store.account_name(name)) and run.does(f"{name}: remove account"):
        accounts.remove(store.account_name(name))


def _delete(name: str, discard: bool, run: Run) -> None:
    if (store.WORK / name).exists():
        checks = {"workspace": work.workspace_changed, "home": work.home_changed, "snapshots": snapshots.has_any}
        changed = [] if discard else [part for part, has_changed in checks.items() if has_changed(name)]
        if changed:
            raise KeylessError(
                f"sandbox {name!r}, state: there are changes in its {' and '.join(changed)} ({store.WORK / name}). "
                "To review and save them, set state: stopped. To delete them, add discard: true."
            )
        if run.does(f"{name}: delete files"):
            files.remove(store.WORK / name)
    _remove_account(name, run)
    if brake.is_on(name) and run.does(f"{name}: forget that it was stopped"):
        brake.release(name)


def remove(discard: bool, run: Run) -> None:
    for name in sorted({*store.names_in(store.CONFIG), *store.names_in(store.WORK)}):
        _retire(name, run)
        _remove_account(name, run)
    with_the_work = [store.WORK, sources.WRITABLE_RECORD, brake.DIRECTORY] if discard else []
    for path in filter(Path.exists, (store.CONFIG, sessions.DIRECTORY, *with_the_work)):
        if run.does(f"delete {path}"):
            files.remove(path)
    if apparmor.PROFILE.exists() and run.does("remove the AppArmor profile"):
        apparmor.uninstall()
    if installation.installed_paths() and run.does("remove the keyless command and the agents"):
        installation.uninstall()
