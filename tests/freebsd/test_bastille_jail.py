"""All traffic stays on the host, between it and jails that the test made."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

FORKS = "jexec klta sh -c 'for i in $(seq {}); do sleep 5 & done; wait'"


def is_running(host, name="klta"):
    return name in host.sh("jls name").split()


@pytest.mark.parametrize("kind", ["thin", "thick"])
def test_a_new_jail_is_an_ordinary_bastille_jail(host, bastille, clone, kind):
    options = {"name": "klt-a", "owner": "klt", "release": bastille["release"], "type": kind, "tags": ["x", "y"]}
    host.change("bastille_jail", **options, boot=False, priority=7)
    [row] = [line.split() for line in host.sh("bastille list").splitlines() if " klt-a " in line]
    assert (row[2:6], row[-1]) == (["off", "7", "Up", kind], "x,y")
    assert host.sh("bastille cmd klt-a pw usershow root").split(":")[1] == "*"
    assert "klt-a" in host.sh("bastille console klt-a", "hostname\nexit\n")
    host.sh("bastille stop klt-a")
    assert not is_running(host, "klt-a")
    host.sh("bastille start klt-a")
    assert not host.module("bastille_jail", **options)["changed"]
    host.change("bastille_jail", name="klt-a", state="absent", force=True)
    assert not host.succeeds(
        f"zfs list {bastille['jails_dataset']}/klt-a || test -e {bastille['jails_directory']}/klt-a"
    )


@pytest.mark.parametrize("run_rc", [False, True])
@pytest.mark.parametrize("mode", ["loopback", "routed", "bridged"])
def test_networks(host, clone, pf, mode, run_rc):
    network = {"mode": mode, "address": "10.213.0.1"}
    if mode != "routed":
        host.sh("ifconfig kltnet destroy 2>/dev/null || true")
        kind = "lo" if mode == "loopback" else "bridge"
        host.sh(f"ifconfig {kind} create name kltnet; ifconfig kltnet inet 10.213.0.254/24 up")
        network.update(interface="kltnet", address="10.213.0.1" + ("/24" if mode == "bridged" else ""))
    peer = "10.213.0.0" if mode == "routed" else "10.213.0.254"
    options = {**clone, "name": "klt-long-name", "network": network, "run_rc": run_rc}
    try:
        host.change("bastille_jail", **options)
        host.sh("bastille restart klt-long-name")
        host.background(f"exec nc -dlk {peer} 7001")
        assert host.eventually(f"jexec klt-long-name nc -z -w 5 {peer} 7001")
        assert "10.213.0.1" in host.sh("bastille list klt-long-name")
        host.change("bastille_jail", **options, state="stopped")
        assert not host.succeeds("ifconfig | grep -w 'inet 10.213.0.1' || ifconfig -g keyless | grep e0a__")
    finally:
        host.run("ifconfig kltnet destroy")


def test_limits_hold_from_the_first_process_under_bastille_start(host, clone, directory):
    # exec.created runs as soon as the jail exists, before anything in it.
    probe = {"exec.created": f"rctl jail:klta > {directory}/seen"}
    host.change("bastille_jail", name="klta", limits={"maxproc": 50}, parameters=probe, **clone)
    assert host.succeeds(FORKS.format(20))
    assert not host.change("bastille_jail", name="klta", limits={"maxproc": 10})["restart_needed"]
    assert not host.succeeds(FORKS.format(20))
    host.sh(f"bastille stop klta; rm {directory}/seen; bastille start klta")
    assert host.sh(f"cat {directory}/seen") == "jail:klta:maxproc:deny=10"
    host.sh("rctl -r jail:klta")
    assert host.change("bastille_jail", name="klta", limits={"maxproc": 10})["jails"]["klta"]["actions"] == ["limit"]
    info = host.module("bastille_jail_info", name="klta", usage=True)["jails"]["klta"]
    assert (info["live_limits"], info["usage"]["maxproc"]) == ({"maxproc": 10}, 0)


def test_a_start_check_stops_every_way_of_starting(host, clone, directory):
    options = {**clone, "name": "klta", "start_checks": [["/bin/test", "-e", f"{directory}/it's $ok"]]}
    assert "did not start" in host.refusal("bastille_jail", predicted=False, **options)
    host.run("bastille start klta")
    assert not is_running(host)
    host.sh(f"touch {directory}/it\\'s\\ \\$ok; bastille start klta")
    assert is_running(host)


def test_an_undefined_devfs_ruleset_stops_the_start(host, clone):
    error = host.refusal("bastille_jail", predicted=False, name="klta", parameters={"devfs_ruleset": 6213}, **clone)
    assert "ruleset 6213 is not defined" in error
    host.change("bastille_jail", name="klta", parameters={"devfs_ruleset": 4})


def test_a_jail_that_fills_its_quota_can_still_be_managed(host, clone):
    host.change("bastille_jail", name="klta", quota="48M", **clone)
    assert host.succeeds("jexec klta dd if=/dev/random of=/tmp/small bs=1m count=4")
    assert "quota" in host.run("jexec klta dd if=/dev/random of=/tmp/large bs=1m count=128").stderr
    host.change("bastille_jail", name="klta", tags=["full"], limits={"maxproc": 20}, state="stopped")
    host.change("bastille_jail", name="klta", quota="256M")
    assert host.succeeds("jexec klta dd if=/dev/random of=/tmp/more bs=1m count=16")


def test_mounts_change_at_the_next_start_and_sources_outlive_the_jail(host, directory, clone):
    host.sh(f"mkdir -p '{directory}/my site/locked'; echo text > {directory}/file")
    site = {"src": f"{directory}/my site", "dest": "/mnt/my site", "mode": "rw"}
    locked = {"src": f"{directory}/my site/locked", "dest": "/mnt/my site/locked"}
    host.change(
        "bastille_jail", name="klta", mounts=[locked, site, {"src": f"{directory}/file", "dest": "/f"}], **clone
    )
    assert host.sh("jexec klta touch '/mnt/my site/work'; jexec klta cat /f") == "text"
    assert not host.succeeds("jexec klta touch '/mnt/my site/locked/x'")
    moved = {**site, "dest": "/mnt/new", "mode": "ro"}
    assert host.change("bastille_jail", name="klta", mounts=[moved])["restart_needed"]
    host.sh("bastille restart klta")
    assert host.sh("jexec klta ls /mnt/new '/mnt/my site' | grep -c work") == "1"
    assert not host.succeeds("jexec klta touch /mnt/new/x")
    assert not host.module("bastille_jail", name="klta", mounts=[moved])["restart_needed"]
    host.change("bastille_jail", name="klta", mounts=[site], allow_restart=True)
    host.change("bastille_jail", name="klta", state="absent", force=True)
    assert host.succeeds(f"test -f '{directory}/my site/work'")


def test_a_template_is_applied_once_and_only_inside(host, directory, clone):
    host.sh(f"cd {directory}; mkdir -p outside t/files; echo 'hello ${{WHO}}' > t/files/greeting")
    lines = ["ARG WHO=nobody", "CP files/ /link/", "RENDER /link/greeting", "SYSRC who=${WHO}", "CMD echo x >> /runs"]
    host.sh(f"cat > {directory}/t/Bastillefile", "\n".join([*lines, "LIMITS maxproc 40"]))
    host.change("bastille_jail", name="klta", **clone)
    host.sh(f"jexec klta mkdir -p {directory}/outside; jexec klta ln -s {directory}/outside /link")
    for runs, who in enumerate(["a/b & c", "d"], start=1):
        host.change("bastille_jail", name="klta", templates=[{"src": f"{directory}/t", "args": {"WHO": who}}])
        seen = host.sh("jexec klta sh -c 'cat /link/greeting; sysrc -n who; grep -c x /runs'")
        assert seen.splitlines() == [f"hello {who}", who, str(runs)]
    assert (host.sh(f"ls {directory}/outside"), host.sh("rctl jail:klta")) == ("", "jail:klta:maxproc:deny=40")
    mounts = [{"src": f"{directory}/t", "dest": "/link/new"}]
    assert "mount point" in host.refusal("bastille_jail", predicted=False, name="klta", mounts=mounts)
    assert host.sh(f"ls {directory}/outside") == ""


def test_packages_come_from_the_jails_own_pkg(host, directory, clone):
    if not host.succeeds("test -x /usr/local/sbin/pkg-static"):
        pytest.skip("needs pkg on the host, to build a local repository")
    manifest = {"version": "1", "origin": "misc/klt", "prefix": "/"}
    manifest.update(dict.fromkeys(("name", "comment", "desc", "maintainer", "www"), "klt"))
    host.sh(f"cd {directory}; cat > manifest; pkg create -M manifest -o repo; pkg repo repo", json.dumps(manifest))
    host.sh(f"cp /usr/local/sbin/pkg-static {directory}")
    host.change("bastille_jail", name="klta", mounts=[{"src": directory, "dest": "/mnt"}], **clone)
    setup = "mkdir -p /usr/local/sbin /repos; cp /mnt/pkg-static /usr/local/sbin/pkg; cat > /repos/klt.conf"
    host.sh(f"jexec klta sh -c '{setup}'", 'klt: {url: "file:///mnt/repo"}\n')
    options = {"name": "klta", "packages": ["klt"], "provision_environment": {"REPOS_DIR": "/repos"}}
    for _unused in ("install", "mend"):
        host.change("bastille_jail", **options)
        host.sh("jexec klta pkg info -e klt; jexec klta pkg delete -y klt")


def test_a_failed_destroy_leaves_the_snapshots(host, bastille, clone):
    host.change("bastille_jail", name="klta", **clone)
    root, snapshot = f"{bastille['jails_directory']}/klta/root", f"{bastille['jails_dataset']}/klta/root@baseline"
    host.sh(f"zfs snapshot {snapshot}; jexec klta touch /work")
    back = {"dataset": snapshot.partition("@")[0], "name": "baseline", "state": "rolled_back"}
    assert "Stop it first" in host.refusal("zfs_snapshot", **back)
    assert "force=true" in host.refusal("bastille_jail", name="klta", state="absent")
    host.background(f"cd {root}; exec sleep 1800")
    assert host.eventually(f"fstat -f {root} | grep -q sleep")
    error = host.refusal("bastille_jail", predicted=False, name="klta", state="absent", force=True)
    assert "Nothing was destroyed" in error
    host.sh(f"zfs list {snapshot}; test -f {root}/work")
    host.stop_background()
    host.change("bastille_jail", name="klta", state="absent")


def test_only_the_exact_name_and_owner_are_touched(host, bastille, clone):
    host.change("bastille_jail", aggregate=[{"name": "klta"}, {"name": "klta-10"}], **clone)
    host.sh("jexec klta touch /work")
    assert not host.module("bastille_jail", name="klta-1", state="absent", force=True)["changed"]
    assert "every jail" in host.refusal("bastille_jail", name="ALL", state="started")
    assert "belongs to 'klt'" in host.refusal("bastille_jail", name="klta", owner="other", state="stopped")
    host.change("bastille_jail", aggregate=[{"name": "klta"}], purge=True, **clone)
    assert (is_running(host), is_running(host, "klta-10")) == (True, False)
    thick = {"name": "klta", "owner": "klt", "type": "thick", "release": bastille["release"]}
    assert host.module("bastille_jail", **thick)["jails"]["klta"]["recreate_needed"] == ["type is thin, not thick"]
    host.sh(f"jexec klta test -f /work; test -f {bastille['jails_directory']}/klta-10/jail.conf")


def test_a_jail_made_by_bastille_is_changed_in_place(host, bastille):
    host.sh(f"bastille create --no-boot klt-stock {bastille['release']} 127.0.213.1 lo0 </dev/null")
    try:
        network = {"mode": "loopback", "address": "127.0.213.1", "interface": "lo0"}
        assert not host.module("bastille_jail", name="klt-stock", release=bastille["release"], network=network)[
            "changed"
        ]
        assert host.change("bastille_jail", name="klt-stock", network={**network, "address": "127.0.213.2"})[
            "restart_needed"
        ]
        host.sh("bastille restart klt-stock")
        assert host.sh("jls -j klt-stock ip4.addr") == "127.0.213.2"
        assert "127.0.213.1" not in host.sh("ifconfig lo0")
    finally:
        host.module("bastille_jail", name="klt-stock", state="absent", force=True)


def test_overlapping_runs_take_turns(host, clone):
    options = {**clone, "aggregate": [{"name": f"klt{letter}"} for letter in "abc"]}
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: host.module("bastille_jail", **options), range(2)))
    assert sorted(result["changed"] for result in results) == [False, True]


def test_one_more_jail_takes_at_most_100_processes(host, clone):
    def forks():
        return sum(map(int, host.sh("sysctl -n vm.stats.vm.v_forks vm.stats.vm.v_vforks vm.stats.vm.v_rforks").split()))

    options = {
        **clone,
        "limits": {"maxproc": 100},
        "quota": "1G",
        "network": {"mode": "routed", "address": "10.213.0.1"},
    }
    # The module's own. Keeping devd off a new link is host_bootstrap's job, and the benchmark counts that too.
    host.sh("service devd onestop")
    try:
        start = forks()
        host.module("bastille_jail", name="klta", **options)
        middle = forks()
        host.module("bastille_jail", name="klta", **options)
        # The second run changes nothing, so it is the cost of SSH, Ansible and reading the state.
        assert 10 < (middle - start) - (forks() - middle) <= 100
    finally:
        host.sh("service devd onestart")


def test_limits_and_anchors_are_in_force_at_boot(host, directory, clone, pf):
    if not os.environ.get("KEYLESS_FREEBSD_REBOOT"):
        pytest.skip("reboots the host: set KEYLESS_FREEBSD_REBOOT=1")
    host.sh("sysrc bastille_enable=YES")
    rule = "block drop in quick on e0a_klta all"
    host.change("pf_anchor", name="klt/a", owner="klt", rules=rule)
    probe = {"exec.created": f"{{ rctl jail:klta; pfctl -a klt/a -sr; }} > {directory}/seen"}
    host.change("bastille_jail", **{**clone, "boot": True}, name="klta", limits={"maxproc": 10}, parameters=probe)
    host.run(f"rm {directory}/seen; shutdown -r now")
    host.reconnect(pause=30)
    for _unused in range(90):
        if host.run(f"test -s {directory}/seen && jls -j klta").returncode == 0:
            break
        time.sleep(10)
    assert host.sh(f"cat {directory}/seen").splitlines() == ["jail:klta:maxproc:deny=10", rule]
