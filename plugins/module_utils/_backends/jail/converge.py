"""Bring a host's jails to their declared state. Each stage takes a fixed number of commands for all unchanged jails."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._base import files
from ..._base.changes import Run
from ..._base.commands import find_program
from ..._base.commands import run as execute
from ..._base.errors import KeylessError
from ..._base.ownership import require_owner
from ..._gate import brake
from ..._sandbox import attach, clone, sources
from ..._sandbox.backend import BASELINE
from ..._systems.bastille import config as bastille
from ..._systems.bastille import host as hosts
from ..._systems.bastille import jails, mounts
from ..._systems.bastille.spec import Jail
from . import bootstrap, image_build, images, installation, launcher, links, linux, memory, planning, store, work
from .links import OWNER
from .passes import Pass, Sandbox
from .planning import Wanted


def close(sandboxes: Sequence[Sandbox], secrets: Mapping[str, Mapping[str, str]], run: Run) -> None:
    """Stop each jail that loses its place, a mount or a secret, before another failure can hold that up."""
    launches = [one for one in map(store.load_launch, store.names()) if one and one.state == "present"]
    if not launches:
        return
    now = Pass(sandboxes, secrets, {}, run, hosts.observe())
    present = {sandbox["name"]: sandbox for sandbox in sandboxes if sandbox["state"] == "present"}
    found = sources.survey(present.values())
    losers = {
        each.name
        for each in launches
        if each.name not in present
        or each.secrets.keys() - secrets.get(each.name, {}).keys()
        or _loses_a_mount(now, present[each.name], found)
    }
    _retire(now, losers)


def _loses_a_mount(now: Pass, sandbox: Sandbox, found: sources.Survey) -> bool:
    name, config = sandbox["name"], now.host.config
    own = [str(config.directory(name)), os.path.realpath(store.CONFIG / name)]
    granted = [(found.sources[path].real, mode) for _field, path, mode in sources.named_paths(sandbox)]
    allowed = {
        "ro": own + [tree for tree, mode in granted if mode != "clone"],
        "rw": own + [tree for tree, mode in granted if mode == "rw"],
    }
    fstab = now.host.jails[name].files["fstab"] if name in now.host.jails else ""
    held = mounts.declared(mounts.parse_fstab(fstab), name, config)
    return any(not any(mounts.is_within(each.src, tree) for tree in allowed[each.mode]) for each in held)


def converge(
    sandboxes: Sequence[Sandbox],
    secrets: Mapping[str, Mapping[str, str]],
    settings: Mapping[str, Any],
    library: Mapping[str, str],
    template: Mapping[str, str],
    run: Run,
) -> None:
    now = Pass(sandboxes, secrets, settings, run, hosts.observe())
    if now.host.limits is None and now.healthy():
        if run.check_mode:
            run.does("set up the sandboxes, after a reboot")
            return
        raise KeylessError(
            "No sandbox was started, because its limits need kern.racct.enable=1 and the host has not rebooted since "
            "that was set. Reboot it, or set host_bootstrap_reboot: true."
        )
    # Closing comes first, so that a problem with another sandbox cannot hold it up.
    kept = {sandbox["name"] for sandbox in now.healthy()}
    _retire(now, {*store.names(), *now.host.jails} - kept)
    for sandbox in sandboxes:
        with now.about(sandbox["name"]):
            _remount(now, sandbox["name"])
            if sandbox["state"] == "absent":
                _delete_unless_changed(now, sandbox["name"], sandbox["discard"])
    installation.install(library, template, now.host.config, run)
    now.look_again()
    in_use = bring_up(now, library["_inside/probe.py"])
    # Its old settings may grant what the new ones withdraw.
    _retire(now, set(now.problems))
    for name in images.unused(now.host, in_use):
        if run.does(f"delete the unused image {name}"):
            images.destroy(name)
    if now.problems:
        raise KeylessError("\n".join(["These sandboxes are stopped, with their files kept:", *now.problems.values()]))


def bring_up(now: Pass, probe: str) -> set[str]:
    """Returns the images that the sandboxes want."""
    found = sources.survey(now.healthy())
    if files.outdated(found.record()) and now.run.does("note which directories sandboxes can write"):
        files.write_all(found.record())
    wanted = _plan(now, found, probe)
    in_use = _create(now, wanted, found)
    if now.settings["linux"]:
        # Only a jail that exists can tell which builds it has.
        wanted = _plan(now, found, probe)
    with now.only_files():
        for sandbox in now.healthy():
            with now.about(sandbox["name"]):
                _prepare_files(now, sandbox, wanted[sandbox["name"]], found)
    _start(now, wanted)
    return in_use


def _retire(now: Pass, names: set[str]) -> None:
    """Stop sandboxes, and forget their settings and secrets. Their files stay."""
    now.apply([planning.retired(name) for name in sorted(names) if now.is_ours(name)])
    for name in sorted(names & set(store.names())):
        if now.run.does(f"{name}: remove settings"):
            files.remove(store.CONFIG / name)
            attach.close(name)


def _remount(now: Pass, name: str) -> None:
    """A deletion that was interrupted leaves them unmounted, and so looking empty."""
    parts = [now.host.dataset(name, leaf) for leaf in ("/root", "/workspace")] if now.is_ours(name) else []
    for dataset in (dataset for dataset in parts if dataset and not dataset.mounted):
        now.stop(name, "to mount its files")
        if now.run.does(f"{name}: mount {dataset.name}"):
            execute(["zfs", "mount", dataset.name])
            now.look_again()


def _delete_unless_changed(now: Pass, name: str, discard: bool) -> None:
    is_half_gone = name in now.host.unfinished and now.host.has_remains(name)
    if not now.is_ours(name) and not is_half_gone:
        return
    changed = [] if discard or is_half_gone else work.changed_parts(name, now.host)
    if changed:
        raise KeylessError(
            f"sandbox {name!r}, state: there are changes in its {' and '.join(changed)} "
            f"({now.host.config.directory(name)}). "
            "To review and save them, set state: stopped. To delete them, add discard: true."
        )
    _delete(now, name)


def _delete(now: Pass, name: str) -> None:
    workspace = now.host.dataset(name, "/workspace")
    if now.run.does(f"{name}: delete"):
        jails.converge([Jail(name, "absent", OWNER, force=True)])
        work.release_source(workspace.origin if workspace else None, name)
        brake.release(name)
        memory.forget(name)


def _has_workspace(now: Pass, sandbox: Sandbox) -> bool:
    """A rerun never copies again. Only another source asks for a new clone."""
    name, declared = sandbox["name"], sandbox["workspace"]
    if declared["mode"] != "clone":
        return True
    exists = now.host.dataset(name, "/workspace") is not None
    return exists and work.load_origin(name, now.host.config).source == declared["src"]


def _addresses(run: Run) -> links.Plan:
    return (links.load() or links.Plan()) if run.check_mode else links.require()


def _plan(now: Pass, found: sources.Survey, probe: str) -> dict[str, Wanted]:
    plan, config, wanted, everyone = _addresses(now.run), now.host.config, {}, now.healthy()
    for sandbox in everyone:
        name = sandbox["name"]
        with now.about(name):
            if name in now.host.jails:
                require_owner(f"The jail {name}", now.host.jails[name].owner, OWNER)
            problems = sources.problems(sandbox, found, _has_workspace(now, sandbox))
            problems += [
                f"sandbox {name!r}, {where}: {path!r} overlaps Bastille's files. Name a project directory."
                for where, path, _mode in sources.named_paths(sandbox)
                for top in (config.jails, config.releases)
                if mounts.is_within(found.sources[path].real, top) or mounts.is_within(top, found.sources[path].real)
            ]
            if problems:
                raise KeylessError("\n".join(problems))
            if name not in plan.links:
                # In a dry run, the firewall has not given it an address.
                if now.run.check_mode:
                    now.run.does(f"{name}: create")
                    now.sandboxes = [one for one in now.sandboxes if one is not sandbox]
                    continue
                raise KeylessError("the firewall does not know it. Run site.yml, or the role egress_firewall.")
            owner = sources.borrowed_owner(sandbox, found) or (plan.links[name].uid, plan.links[name].uid)
            if plan.links[name].mode == "loopback" and sandbox["ports"] and owner[0] != plan.links[name].uid:
                raise KeylessError(
                    f"sandbox {name!r}, ports: in a loopback jail, pf cannot tell the agent's servers from those of "
                    "the owner whose uid it takes. Use network: routed, or a clone workspace."
                )
            secrets, braked = now.secrets.get(name, {}), brake.is_on(name)
            builds = linux.installed(config.root(name)) if now.settings["linux"] else None
            wanted[name] = planning.wanted(sandbox, secrets, owner, found, plan, config, probe, braked, builds)
            if braked:
                now.run.warn(brake.notice(name))
    return wanted


def _create(now: Pass, wanted: Mapping[str, Wanted], found: sources.Survey) -> set[str]:
    """Build the images, and clone the new jails without starting them. Returns the images that are wanted."""
    release = now.settings["release"] or bootstrap.default_release()
    declared = {sandbox["name"]: sandbox for sandbox in now.healthy()}
    needed = {sandbox["name"]: images.of(sandbox, release, now.settings) for sandbox in now.healthy()}
    new, built = [], set()
    failures: dict[str, KeylessError] = {}
    for name, image in needed.items():
        with now.about(name):
            if name in now.host.jails and (
                now.host.clone_from(name) == image.source or _keeps_old_image(now, declared[name], found)
            ):
                continue
            if image.name in failures:
                raise failures[image.name]
            if not images.is_ready(image, now.host) and image.name not in built:
                built.add(image.name)
                if now.run.does(f"build the image {image.name}: {', '.join([*image.packages, *image.choices])}"):
                    users = [declared[other] for other in needed if needed[other] == image]
                    try:
                        image_build.build(image, users, now.settings, now.host, now.run.warn)
                    except KeylessError as error:
                        failures[image.name] = error
                        raise
                    finally:
                        now.look_again()
            if name in now.host.jails:
                now.stop(name, "to take the new image")
                # Once more, now that nothing runs in it.
                if _keeps_old_image(now, declared[name], found):
                    continue
                _delete(now, name)
            new.append(replace(wanted[name].jail, state="stopped", clone_from=image.source, mounts=None, boot=False))
    if now.run.check_mode:
        for jail in new:
            now.run.does(f"{jail.name}: create")
        now.sandboxes = [one for one in now.sandboxes if all(jail.name != one["name"] for jail in new)]
    else:
        now.apply_each(new)
        now.look_again()
    return {image.name for image in needed.values()}


def _keeps_old_image(now: Pass, sandbox: Sandbox, found: sources.Survey) -> bool:
    name = sandbox["name"]
    if brake.is_on(name):
        return True
    # A new jail needs a new clone, so its source must pass as it did the first time.
    for problem in sources.problems(sandbox, found, cloned=False):
        now.run.warn(f"sandbox {name!r} keeps its old image, because its clone cannot be made again: {problem}")
        return True
    changed = work.changed_parts(name, now.host)
    if changed:
        now.run.warn(
            f"sandbox {name!r} keeps its old image, because there are changes in its {' and '.join(changed)}. "
            "To take the new one, save your work and run once with state: absent and discard: true."
        )
        lost = (linux.installed(now.host.config.root(name)) or set()) - sandbox["image"]["choices"].keys()
        for title in (each["title"] for each in sandbox["components"] if each["title"] in lost):
            now.run.warn(f"sandbox {name!r}: until then its {title} does not start, since it is a Linux build.")
    return bool(changed)


def _prepare_files(now: Pass, sandbox: Sandbox, wanted: Wanted, found: sources.Survey) -> None:
    """All that must be in place on the host before the jail starts."""
    name, declared, run, config = sandbox["name"], sandbox["workspace"], now.run, now.host.config
    before, owner = store.load_launch(name), (wanted.launch.uid, wanted.launch.gid)
    outdated = files.outdated(wanted.entries)
    # A process keeps its uid and its environment, and a mount goes with the directory that it covers.
    if before is None or (before.uid, before.gid) != owner or before.secrets.keys() - wanted.launch.secrets.keys():
        now.stop(name, "to change its account or withdraw a secret")
    elif name in now.host.running and launcher.uncovered(before):
        now.stop(name, "to cover git's settings again")
    if not _has_workspace(now, sandbox):
        now.stop(name, "to replace its workspace")
        if work.workspace_changed(name, now.host) or work.has_snapshots(name, now.host, "/workspace"):
            raise KeylessError(
                f"sandbox {name!r}, workspace.src: the present clone has changes or snapshots. Put src back to "
                f"{work.load_origin(name, config).source!r} and save them, "
                "or run once with state: absent and discard: true."
            )
        if run.does(f"{name}: make workspace"):
            source = found.sources[declared["src"]].real if declared["src"] in found.sources else declared["src"]
            work.make_workspace(sandbox, source, now.secrets.get(name, {}), owner, now.host, run.warn)
    elif declared["mode"] == "clone":
        _check_clone(now, sandbox, owner)
    present = {path for path in (store.CONFIG / name).rglob("*") if path.is_file()}
    surplus = present - {entry.path for entry in (*wanted.entries, wanted.launch.entry())}
    run.diffs += files.diffs(outdated)
    if (outdated or surplus) and run.does(f"{name}: write the agent's settings"):
        files.write_all(outdated)
        for path in surplus:
            path.unlink()
    if before != wanted.launch:
        sides = {"before": before, "after": wanted.launch}
        run.diffs.append(
            {
                side: json.dumps(one.summary(), indent=2, sort_keys=True) + "\n" if one else ""
                for side, one in sides.items()
            }
        )
    # Before the start, so that the watchdog knows of every jail that runs.
    if not files.is_current(wanted.launch.entry()) and run.does(f"{name}: write the launch settings"):
        files.write(wanted.launch.entry())


def _check_clone(now: Pass, sandbox: Sandbox, owner: tuple[int, int]) -> None:
    name, config = sandbox["name"], now.host.config
    tree, origin = work.workspace(name, config), work.load_origin(name, config)
    if (tree.stat().st_uid, tree.stat().st_gid) != owner:
        now.stop(name, "to change its account")
        if now.run.does(f"{name}: give the workspace to the agent"):
            clone.give(tree, owner)
    if origin.source and origin.exclude != sandbox["workspace"]["exclude"]:
        now.run.warn(f"sandbox {name!r}: the clone was made with another workspace.exclude, and is not copied again.")


def _start(now: Pass, wanted: Mapping[str, Wanted]) -> None:
    config, run = now.host.config, now.run
    names = [sandbox["name"] for sandbox in now.healthy()]
    # A dry run has not made what these are to mount.
    unready = [name for name in names if not all(os.path.exists(each.src) for each in wanted[name].jail.mounts or ())]
    for name in unready if run.check_mode else ():
        run.does(f"{name}: configure")
        names.remove(name)
    now.apply_each([wanted[name].jail for name in names])
    for name in (name for name in names if name not in now.problems and wanted[name].jail.state == "started"):
        owner, files = (wanted[name].launch.uid, wanted[name].launch.gid), wanted[name].home_files
        with now.about(name):
            if not work.has_account(name, config, owner) and run.does(f"{name}: make the agent's account"):
                work.make_account(name, owner)
            if not files.items() <= work.load_origin(name, config).home_files.items() and run.does(
                f"{name}: seed home"
            ):
                work.seed_home(name, config, owner, files)
            if now.host.dataset(name, f"/root@{BASELINE}") is None and run.does(f"{name}: take the baseline"):
                execute(["zfs", "snapshot", f"{config.dataset(name)}/root@{BASELINE}"])


def remove(discard: bool, run: Run) -> None:
    """Without `discard`, the jails stay, stopped and unable to start, and so do their images."""
    if find_program("bastille") is None or not bastille.CONFIG_FILE.exists():
        return
    now = Pass((), {}, {}, run, hosts.observe())
    _retire(now, {*store.names(), *now.host.jails})
    for name in [name for name in now.host.jails if discard and now.is_ours(name)]:
        _delete(now, name)
    now.look_again()
    for name in images.unused(now.host, set()):
        if run.does(f"delete the unused image {name}"):
            images.destroy(name)
    installation.uninstall(now.host.config, run)
    for path in (store.CONFIG, *([sources.WRITABLE_RECORD] if discard else [])):
        if path.exists() and run.does(f"delete {path}"):
            files.remove(path)
    kept = sorted(name for name in now.host.jails if now.is_ours(name) and not discard)
    if kept:
        run.warn(f"These jails were kept, stopped: {', '.join(kept)}. agent_jail_discard_work=true deletes them.")
