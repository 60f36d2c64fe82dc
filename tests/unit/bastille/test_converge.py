"""The order of commands and file writes, over stand-ins. What the kernel makes of them is tested in tests/freebsd."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import (
    config,
    host,
    jailconf,
    jails,
    kernel,
    limits,
    mounts,
    report,
    spec,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import datasets

from tests.freebsd.recorded import answer, failure, recorded


class System:
    def __init__(self, settings):
        self.config, self.running, self.limits, self.mounts = settings, set(), {}, []
        self.datasets = {"z/j": {}}
        self.fails = None

    def __call__(self, argv, stdin):
        self.stdin = stdin
        if self.fails and " ".join(argv).startswith(self.fails):
            return failure("refused")
        return getattr(self, argv[0], lambda *_: None)(*argv[1:])

    def sh(self, _flag, _script, _name, _release, root, *_members):
        Path(root, "etc").mkdir()

    def jls(self, *words):
        rows = [{"jid": "1", "name": name, "path": str(self.config.root(name))} for name in self.running]
        return "" if "-d" in words else json.dumps({"jail-information": {"jail": rows}})

    def mount(self, _flag):
        return "".join(f"{each.source} {each.path} {each.type}\t{each.options[0]}\t\t0 0\n" for each in self.mounts)

    def umount(self, _flag, path):
        self.mounts = [each for each in self.mounts if each.path != path]

    def rm(self, *words):
        shutil.rmtree(words[-1])

    def rctl(self, flag=None, *rules):
        for rule in rules:
            key = ":".join(rule.split(":")[:3]) + ":"
            self.limits = {old: text for old, text in self.limits.items() if not old.startswith(key)}
            self.limits.update({key: rule} if flag == "-a" else {})
        return "\n".join(self.limits.values())

    def jail(self, *words):
        if words[-2] != "-c":
            return self.running.discard(words[-1])
        self.started_with = jailconf.parameters(self.stdin if words[1] == "-" else Path(words[1]).read_text())
        for hook in self.started_with["exec.prepare"]:
            if hook.startswith("rctl"):
                self.rctl(*hook.split()[1:])
        self.mounts += mounts.parse_fstab(Path(*self.started_with["mount.fstab"]).read_text())
        return self.running.add(words[-1])

    def zfs(self, verb, *words):
        name = words[-1]
        path = self.config.jails / name.removeprefix("z/j/")
        if verb in ("create", "clone"):
            self.datasets[name] = {"mounted": "yes", "mountpoint": path, "origin": words[0] if verb == "clone" else "-"}
            self.datasets[name].update(word.split("=") for word in words if "=" in word)
            path.mkdir()
        elif verb == "set":
            self.datasets[name].update(word.split("=") for word in words[:-1])
        elif verb == "destroy":
            self.datasets = {key: each for key, each in self.datasets.items() if not datasets.is_within(key, name)}
        rows = ({"name": key, **each} for key, each in self.datasets.items() if datasets.is_within(key, name))
        return "".join("\t".join(str(row.get(column, "-")) for column in datasets.COLUMNS) + "\n" for row in rows)


@pytest.fixture
def system(monkeypatch, tmp_path):
    for root in ("STATE", "RUN"):
        monkeypatch.setattr(roots, root, tmp_path / root)
    settings = config.Config("1.4.4", *(tmp_path / name for name in ("jails", "releases", "templates", "logs")), "z/j")
    settings.jails.mkdir()
    (settings.releases / "R").mkdir(parents=True)
    (settings.releases / "R/COPYRIGHT").touch()
    monkeypatch.setattr(config, "read", lambda: settings)
    monkeypatch.setattr(files.Entry, "ids", lambda _: (os.getuid(), os.getgid()))
    stand_in = System(settings)
    stand_in.calls = answer(monkeypatch, stand_in)
    converge({"name": "image", "release": "R", "state": "stopped"})
    stand_in.datasets["z/j/image/root@ready"] = {}
    return stand_in


def converge(*items, **options):
    """The steps of each jail, having checked the prediction and the second run."""
    wanted = [spec.parse(item) for item in items]
    predicted = jails.converge(wanted, dry_run=True, **options)
    outcome = jails.converge(wanted, **options)
    assert (outcome.plans, outcome.before) == (predicted.plans, predicted.before)
    assert outcome.after == host.observe()
    assert not jails.converge(wanted, **options).changed
    return [" ".join(each.steps) for each in outcome.plans]


def clone(name, **options):
    return {"name": name, "clone_from": "image@ready", **options}


def test_a_life(system, tmp_path):
    (tmp_path / "site").mkdir()
    site = {"src": str(tmp_path / "site"), "dest": "/mnt/site", "mode": "rw"}
    assert converge(clone("a", limits={"maxproc": 9, "nthr": 9}, quota="1G", mounts=[site])) == ["create start"]
    assert converge(clone("a", limits={"maxproc": 5})) == ["configure limit"]
    assert limits.parse_rules(system.rctl()) == {"a": {"maxproc": 5}}
    assert converge(clone("a", mounts=[{**site, "mode": "ro"}])) == ["configure"]
    assert report.describe("a", host.observe())["mounts"] == [site]
    assert converge(clone("a", allow_restart=True)) == ["stop configure start"]
    described = report.describe("a", host.observe())
    assert (described["mounts"][0]["mode"], described["restart_needed"]) == ("ro", False)
    assert (described["clone_from"], described["release"], described["quota"]) == ("image@ready", "R", 1 << 30)
    assert converge({"name": "a", "state": "absent", "force": True}) == ["stop destroy"]
    assert (system.mounts, system.limits, os.listdir(system.config.jails)) == ([], {}, ["image"])


def test_an_unchanged_run_takes_five_commands_for_any_number(system):
    wanted = [clone(f"j{number}", limits={"maxproc": 9}) for number in range(12)]
    converge(*wanted)
    system.calls.clear()
    jails.converge([spec.parse(item) for item in wanted])
    assert [call[0] for call in system.calls] == ["jls", "rctl", "mount", "zfs", "ifconfig"]


def test_purge_stops_only_its_owners_jails_and_keeps_them(system):
    converge(clone("a", owner="me"), clone("b", owner="you"), clone("c"))
    assert converge(purge_owner="me") == ["stop configure"]
    assert (system.running, report.describe("a", host.observe())["boot"]) == ({"b", "c"}, False)
    assert converge(purge_owner="me", purge_state="absent") == ["destroy"]


@pytest.mark.parametrize("command", ["zfs create", "zfs clone", "jail -f"])
def test_the_run_after_a_failed_create_converges(system, command):
    system.fails = command
    with pytest.raises(KeylessError, match=r"Jail a: .*refused"):
        converge(clone("a", quota="1G"))
    assert not system.running
    system.fails = None
    assert converge(clone("a", quota="1G"))[0].endswith("start")


@pytest.mark.parametrize("command", ["umount", "zfs unmount"])
def test_a_destroy_that_cannot_unmount_deletes_nothing(system, command):
    converge(clone("a"))
    system.fails = command
    with pytest.raises(KeylessError, match="refused"):
        converge({"name": "a", "state": "absent", "force": True})
    assert "z/j/a/root" in system.datasets
    assert not [call for call in system.calls if call[0] == "rm" or "destroy" in call]


def test_a_finished_destroy_leaves_no_licence_to_clear_the_name_away(system):
    host.journal("gone").touch()
    jails.converge([])
    system.config.directory("gone").mkdir()
    with pytest.raises(KeylessError, match="exists without a jail"):
        converge(clone("gone"))


def test_a_check_in_this_process_stands_in_for_the_hook_at_this_start_alone(system):
    def refuse(name):
        raise KeylessError(f"{name} is open.")

    wanted = spec.parse(clone("a", start_checks=[["/bin/check"]], limits={"maxproc": 9}))
    with pytest.raises(KeylessError, match=r"did not start\. a is open"):
        jails.converge([replace(wanted, own_check=refuse)])
    assert not system.running
    jails.converge([replace(wanted, own_check=lambda _name: None)])
    stored = jailconf.parameters((system.config.directory("a") / "jail.conf").read_text())
    assert system.running == {"a"}
    assert stored == {**system.started_with, "exec.prepare": ("/bin/check", *system.started_with["exec.prepare"])}


def test_a_kernel_without_accounting_is_told_from_a_failed_query(monkeypatch):
    answer(monkeypatch, lambda *_: recorded("rctl"))
    assert kernel.live_limits() is None
    answer(monkeypatch, lambda *_: failure("rctl: Operation not permitted"))
    with pytest.raises(KeylessError, match="cannot be read"):
        kernel.live_limits()


def test_one_jails_failure_does_not_hold_up_the_others(system):
    system.fails = f"jail -f {system.config.directory('a')}/"
    with pytest.raises(KeylessError, match="Jail a: It did not start"):
        converge(clone("a"), clone("b"))
    assert system.running == {"b"}


def test_a_jail_that_will_not_stop_is_removed(system):
    converge(clone("a"))
    system.fails = "jail -f"
    assert converge(clone("a", state="stopped")) == ["stop"]
    assert ["jail", "-R", "a"] in system.calls


def test_a_command_that_succeeds_without_effect_is_caught(system):
    converge(clone("a"))
    system.rctl = lambda *_: ""
    with pytest.raises(KeylessError, match="still to do: limit"):
        converge(clone("a", limits={"maxproc": 5}))


def test_a_mount_source_is_checked_before_any_change(system, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    for source, message in (("link", "symbolic link"), ("none", "does not exist")):
        with pytest.raises(KeylessError, match=message):
            converge(clone("a"), clone("b", mounts=[{"src": str(tmp_path / source), "dest": "/mnt"}]))
    assert os.listdir(system.config.jails) == ["image"]
