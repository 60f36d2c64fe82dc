import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import (
    jailconf,
    mounts,
    network,
    report,
    spec,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.config import Config
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.host import FILES, Existing, Host
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.kernel import Running
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.plan import Facts, plan_all
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.templates import Template
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs.datasets import Dataset

from tests.freebsd.recorded import recorded

NAME = "agent-session-01"
CONFIG = Config(jails_dataset="z/j")
STOCK = {file: recorded(f"{NAME}/{file}").stdout for file in ("jail.conf", "fstab", "settings.conf")}
DATASETS = ("z/j", f"z/j/{NAME}", f"z/j/{NAME}/root", f"z/j/{NAME}/root@ready")
STOPPED = Host(
    CONFIG,
    jails={NAME: Existing({**dict.fromkeys(FILES, ""), **STOCK})},
    limits={},
    datasets={name: Dataset(name) for name in DATASETS},
    interfaces=frozenset(["bastille0"]),
    releases={"15.1-RELEASE": "15.1-RELEASE-p1"},
    occupied=frozenset([NAME]),
)
RUNNING = replace(STOPPED, running={NAME: Running(2, str(CONFIG.root(NAME)))})
SITE = [{"src": "/srv/site", "dest": "/mnt/site"}]


def plan(host, facts=None, **options):
    return plan_all([(spec.parse({"name": NAME, **options}), facts or Facts())], host)[0]


def after(host, planned):
    return replace(host, jails={**host.jails, planned.wanted.name: Existing(planned.files, planned.pending)})


@pytest.mark.parametrize(
    ("host", "options", "steps"),
    [
        (RUNNING, {}, ""),
        (
            RUNNING,
            {"release": "15.1-RELEASE", "type": "thin", "boot": True, "tags": [], "mounts": [], "limits": {}},
            "",
        ),
        (RUNNING, {"network": {"mode": "loopback", "address": "10.0.0.10"}}, ""),
        (STOPPED, {}, "start"),
        (STOPPED, {"state": "restarted"}, "start"),
        (RUNNING, {"state": "restarted"}, "stop start"),
        (RUNNING, {"state": "stopped", "boot": False}, "stop configure"),
        (RUNNING, {"quota": "1G", "limits": {"maxproc": 9}}, "quota configure limit"),
        (RUNNING, {"mounts": SITE, "allow_restart": True}, "stop configure start"),
        (RUNNING, {"state": "absent", "force": True}, "stop destroy"),
        (RUNNING, {"type": "thick", "release": "15.1-RELEASE", "recreate": True}, "stop destroy create start"),
        (RUNNING, {"name": "agent-session", "state": "absent"}, ""),
        (STOPPED, {"name": "b", "clone_from": f"{NAME}@ready", "state": "stopped"}, "create"),
        (
            STOPPED,
            {"name": "b", "release": "15.1-RELEASE", "state": "stopped", "packages": ["git"]},
            "create start provision stop",
        ),
    ],
)
def test_steps(host, options, steps):
    assert list(plan(host, **options).steps) == steps.split()


def with_snapshot(**fields):
    return replace(STOPPED, datasets={**STOPPED.datasets, DATASETS[3]: Dataset(DATASETS[3], **fields)})


@pytest.mark.parametrize(
    ("host", "options", "message"),
    [
        (RUNNING, {"state": "absent"}, "force=true"),
        (RUNNING, {"owner": "me"}, "has no owner"),
        (RUNNING, {"release": "14.3-RELEASE", "recreate": True}, "bastille bootstrap 14.3-RELEASE"),
        (with_snapshot(userrefs=1), {"state": "absent"}, "is held"),
        (with_snapshot(clones=("z/j/b/root",)), {"state": "absent"}, "z/j/b/root is a clone"),
        (replace(STOPPED, running={NAME: Running(1, "/other")}), {}, "does not manage"),
        (replace(STOPPED, limits=None), {"limits": {"maxproc": 9}}, "kern.racct.enable=1"),
        (replace(STOPPED, interfaces=frozenset()), {}, "bastille0 does not exist"),
        (replace(STOPPED, datasets={}), {"quota": "1G"}, "needs the jail to be on ZFS"),
        (replace(STOPPED, jails={}), {"state": "absent"}, "without a jail.conf"),
        (STOPPED, {"name": "b"}, "needs `release` or `clone_from`"),
        (STOPPED, {"name": "boot", "release": "15.1-RELEASE"}, "keyword"),
        (STOPPED, {"name": "b", "clone_from": f"{NAME}@none"}, "does not exist"),
        (
            STOPPED,
            {"name": "b", "release": "15.1-RELEASE", "network": {"mode": "routed", "address": "10.0.0.11"}},
            "10.0.0.10 also belongs",
        ),
    ],
)
def test_refusals(host, options, message):
    with pytest.raises(KeylessError, match=message):
        plan(host, **options)


def test_another_release_is_reported_and_the_jail_kept():
    planned = plan(RUNNING, release="14.3-RELEASE")
    assert (planned.steps, planned.recreate_needed) == ((), ("release is 15.1-RELEASE, not 14.3-RELEASE",))


def test_a_jail_that_holds_anothers_mount_source_is_not_destroyed():
    source = [{"src": f"{CONFIG.root(NAME)}/work", "dest": "/work", "mode": "rw"}]
    host = after(STOPPED, plan(STOPPED, name="b", release="15.1-RELEASE", mounts=source))
    with pytest.raises(KeylessError, match="b mounts"):
        plan(host, state="absent")
    both = [(spec.Jail(name, "absent"), Facts()) for name in ("b", NAME)]
    assert [each.steps for each in plan_all(both, host)] == [("destroy",), ("destroy",)]


def test_checks_and_limits_come_before_anything_else_of_a_start():
    options = {"start_checks": [["/bin/check", "a b"]], "limits": {"maxproc": 9}}
    planned = plan(STOPPED, network={"mode": "routed", "address": "10.20.0.1"}, **options)
    values = jailconf.parameters(planned.files["jail.conf"])
    assert values["exec.prepare"] == ("/bin/check 'a b'", f"rctl -a jail:{NAME}:maxproc:deny=9/jail")
    assert values["exec.start"][-2:] == ("route -q add default 10.20.0.0", "/bin/sh /etc/rc")
    assert not {"ip4.addr", "ip6"} & values.keys()
    assert any(diff["after_header"].endswith("rctl.conf") for diff in report.diffs(planned, STOPPED))


def test_a_link_is_made_under_a_name_that_devd_skips():
    routed = {"mode": "routed", "address": "10.20.0.1"}
    files = plan(STOPPED, network=routed).files
    own_unit = re.search(r"unit=([0-9]+); [^|]*\|\| ", files["jail.conf"])
    assert re.fullmatch(network.NEW_LINKS, f"epair{own_unit[1]}a")
    assert not re.search("epair[0-9]+ create", files["jail.conf"]), "Bastille would rewrite it"
    running = replace(RUNNING, jails={NAME: Existing(files)})
    assert plan(running, network=routed).steps == ()
    assert plan(running, network={**routed, "address": "10.20.0.3"}).restart_needed


def test_a_running_jail_keeps_the_files_that_it_started_with():
    planned = plan(RUNNING, mounts=SITE, limits={"maxproc": 9})
    assert planned.restart_needed
    assert (planned.files["fstab"], "/srv/site" in planned.pending["fstab"]) == (STOCK["fstab"], True)
    assert all("maxproc" in files["jail.conf"] for files in (planned.files, planned.pending))
    host = after(RUNNING, planned)
    assert (plan(host).steps, plan(host).restart_needed, plan(host, mounts=SITE).steps) == ((), True, ())
    assert report.describe(NAME, host)["restart_needed"]
    reverted = plan(host, mounts=[])
    assert (reverted.pending, reverted.restart_needed) == ({}, False)


@pytest.mark.parametrize(("src", "spacers"), [("/srv/site/locked", ["/var/empty"]), ("/srv/other", [])])
def test_a_directory_is_never_mounted_straight_on_itself(src, spacers):
    wanted = [{**SITE[0], "mode": "rw"}, {"src": src, "dest": "/mnt/site/locked", "mode": "ro"}]
    planned = plan(STOPPED, mounts=wanted, state="stopped")
    assert [each.source for each in mounts.parse_fstab(planned.files["fstab"])][1:] == ["/srv/site", *spacers, src]
    assert report.describe(NAME, after(STOPPED, planned))["mounts"] == wanted


def test_a_mount_made_writable_by_hand_needs_a_restart():
    host = after(RUNNING, plan(STOPPED, mounts=SITE))
    for mode, needed in (("ro", False), ("rw", True)):
        live = (mounts.Mounted("/srv/site", f"{CONFIG.root(NAME)}/mnt/site", "nullfs", (mode,)),)
        assert plan(replace(host, mounted=live), mounts=SITE).restart_needed is needed


def test_template_settings_yield_to_options():
    facts = Facts([Template("t", tags=["t"], limits={"maxproc": 1, "nthr": 2}, parameters={"securelevel": ("3",)})])
    planned = plan(STOPPED, facts, tags=["o"], limits={"maxproc": 9})
    assert (planned.wanted.tags, planned.wanted.limits) == (["o", "t"], {"maxproc": 9, "nthr": 2})
    assert jailconf.parameters(planned.files["jail.conf"])["securelevel"] == ("3",)
    assert plan(after(STOPPED, planned), facts, state="stopped", limits={"maxproc": 9}).steps == ()


def run_hook(planned, key, index):
    hook = jailconf.parameters(planned.files["jail.conf"])[key][index]
    return subprocess.run(["sh", "-c", hook], check=False).returncode


def test_the_stop_hook_moves_pending_files_into_place(tmp_path):
    planned = plan(replace(STOPPED, config=Config(jails=tmp_path)), name="b", release="15.1-RELEASE")
    (tmp_path / "b/pending").mkdir(parents=True)
    (tmp_path / "b/pending/fstab").write_text("new")
    assert [run_hook(planned, "exec.release", -1) for _unused in range(2)] == [0, 0]
    assert {path.name: path.read_text() for path in (tmp_path / "b").iterdir()} == {"fstab": "new"}


def test_the_start_hook_refuses_a_source_that_became_a_link(tmp_path):
    source = Path(tmp_path.resolve(), "it's $(here)")
    source.mkdir()
    planned = plan(STOPPED, mounts=[{"src": str(source), "dest": "/mnt"}])
    assert run_hook(planned, "exec.prepare", 0) == 0
    source.rmdir()
    source.symlink_to(tmp_path)
    assert run_hook(planned, "exec.prepare", 0) == 1
