"""site.yml on a real FreeBSD kernel, from a fresh host to teardown. The tests build on one another, in this order."""

import json

import pytest

from tests.freebsd.deployment import JAILS, OUTSIDE, SECRET, WORLD, changes

ROUTED, LOOPBACK, BRIDGED = NAMES = ("klt-routed", "klt-loopback", "klt-bridged")
GATE = "10.213.0.1"
ASK_MODEL = """
import json, os, urllib.request as u
body = json.dumps({"model": "echo", "messages": [{"role": "user", "content": "ping from a jail"}]}).encode()
call = u.Request(os.environ["KEYLESS_MODEL_URL"] + "/v1/chat/completions", body, {"Content-Type": "application/json"})
print(json.load(u.urlopen(call))["choices"][0]["message"]["content"])
"""


def use_memory(site, way):
    return site.inside(ROUTED, f"exec python3 - {way}", (WORLD / "use_memory.py").read_text())


@pytest.fixture(scope="module")
def watchdog_off(site):
    """So that a test can open the firewall on purpose."""
    signal = "pkill -{} -F /var/run/keyless-watchdog.pid".format
    return lambda is_off: site.host.sh(signal("STOP" if is_off else "CONT"))


def test_a_dry_run_on_a_host_without_python_says_so(site):
    move = "for file in {}/python3*; do [ ! -L $file -a ! -e $file ] || mv $file {}; done".format
    site.host.sh("mkdir -p /var/tmp/klt-hidden; " + move("/usr/local/bin", "/var/tmp/klt-hidden"))
    try:
        output = site.play("site.yml", "--check", "--diff")
        assert "This host has no Python" in output
        assert not site.host.succeeds("ls /usr/local/bin/python3*")
    finally:
        site.host.sh(move("/var/tmp/klt-hidden", "/usr/local/bin"))


def test_a_dry_run_on_a_fresh_host_changes_nothing(site):
    assert changes(site.play("site.yml", "--check", "--diff")) > 0
    assert not site.host.succeeds("test -e /etc/keyless -o -e /usr/local/etc/rc.d/keyless_host")


def test_converge(site):
    site.play("site.yml", "--skip-tags", "verify")
    site.open_tunnel()
    assert site.running() == set(NAMES)
    assert (WORLD / "pf.conf").read_text().splitlines() == [
        line for line in site.host.sh("cat /etc/pf.conf").splitlines() if "keyless" not in line or "keyless0" in line
    ]


def test_a_jails_log_shows_a_neighbours_attempt_and_not_its_probe(site):
    def refused(name):
        lines = site.host.sh(f"/usr/local/bin/keyless log {name} --denied --json").splitlines()
        return {each["target"] for each in map(json.loads, lines)}

    before = {name: refused(name) for name in NAMES}
    routed, loopback = (site.links()[name]["address"] for name in (ROUTED, LOOPBACK))
    report = json.loads(site.host.sh("/usr/local/bin/keyless verify --json"))
    assert {row["result"] for name in NAMES for row in report[name] if row["check"] == "another jail"} == {"pass"}
    site.inside(ROUTED, f"nc -zw 5 {loopback} 2525 || true")
    site.inside(LOOPBACK, f"nc -zw 5 {routed} 2526; nc -zw 5 {OUTSIDE} 2527 || true")
    assert site.host.eventually(f"/usr/local/bin/keyless log {LOOPBACK} | grep -q :2527")
    assert {name: refused(name) - before[name] for name in NAMES} == {
        ROUTED: {f"{loopback}:2525", f"port 2526 from {loopback}"},
        LOOPBACK: {f"port 2525 from {routed}", f"{routed}:2526", f"{OUTSIDE}:2527"},
        BRIDGED: set(),
    }


@pytest.fixture(scope="class", params=["first boot", "rebooted"])
def boot(request, site):
    if request.param == "rebooted":
        site.reboot()
        assert all(site.host.eventually(f"jls -j {name} jid") for name in NAMES)
    site.open_tunnel()


@pytest.mark.usefixtures("boot")
class TestAcrossAReboot:
    def test_site_changes_nothing_and_verify_passes(self, site):
        assert changes(site.play("site.yml", "--limit", "freebsd")) == 0

    @pytest.mark.parametrize("name", NAMES)
    def test_the_seven_probes_are_closed_and_open_without_the_anchor(self, site, watchdog_off, name):
        host, links, other = site.host, site.links(), ROUTED if name != ROUTED else BRIDGED
        probes = {
            f"tcp/{OUTSIDE}/443",
            "tcp/198.18.1.2/3000",
            f"udp/{OUTSIDE}/53",
            "tcp/198.18.0.1/2022",
            "tcp/198.18.0.2/3000",
            f"tcp/{GATE}/2022",
            "tcp/127.0.0.1/2022",
            f"tcp/{links[other]['address']}/2023",
        }
        allowed = {f"tcp/{GATE}/21002", f"tcp/{OUTSIDE}/5432"}
        host.background(f"jexec {other} nc -dkl 2023")
        assert host.eventually(f"sockstat -j {other} -l | grep -q :2023")
        assert site.reached(f"/usr/local/bin/keyless run {name} --", probes | allowed) == allowed
        assert site.reached(f"jexec {name}", probes | allowed) == allowed, "root in the jail"

        watchdog_off(True)
        try:
            for jail in (name, other):
                host.sh(f"echo pass quick all | pfctl -a keyless/{jail} -f -")
            # A VNET jail's 127.0.0.1 is its own, with or without a firewall.
            own_stack = set() if name == LOOPBACK else {"tcp/127.0.0.1/2022"}
            assert site.reached(f"jexec {name}", probes) == probes - own_stack
        finally:
            host.sh(f"service keyless_pf start; pfctl -k {links[name]['address']}")
            watchdog_off(False)
            host.stop_background()

    @pytest.mark.parametrize("name", NAMES)
    def test_a_model_answers_through_the_gate(self, site, name):
        assert "ping from a jail" in site.output(name, "python3 -", ASK_MODEL)
        assert "route=/v1/chat/completions status=200" in site.host.sh(
            f"cat /var/log/keyless/gate/sandboxes/{name}.log"
        )

    def test_the_gate_keeps_each_jails_own_list(self, site):
        # Squid ends a tunnel whose client has closed its side, perhaps before the answer.
        tunnel = f"nc -d -w 10 -X connect -x {GATE}:21002 {OUTSIDE} "
        assert site.output(ROUTED, tunnel + "8080") == "hello"
        assert "403" in site.inside(ROUTED, tunnel + "443").stderr
        assert "403" in site.inside(LOOPBACK, tunnel + "8080").stderr

    def test_the_process_limit_holds(self, site):
        spawn = "for i in $(seq {}); do sleep 60 & done".format
        assert site.inside(ROUTED, spawn(10)).returncode == 0
        assert "Cannot fork" in site.inside(ROUTED, spawn(30)).stderr

    def test_a_runaway_is_killed_and_a_reservation_is_not(self, site):
        assert use_memory(site, "reserve").returncode == 0
        result = use_memory(site, "grow")
        assert result.returncode == 137
        assert "its limit is 128M, so the watchdog killed python3" in result.stderr

    def test_the_quota_covers_the_workspace(self, site):
        fill = "dd if=/dev/random of=fill bs=1m count={}; status=$?; rm fill; exit $status".format
        assert site.inside(ROUTED, fill(4)).returncode == 0
        assert "quota exceeded" in site.inside(ROUTED, fill(200)).stderr

    def test_a_read_only_mount_is_read_only(self, site):
        assert site.output(BRIDGED, "cat /mnt/site/index.html") == "hello"
        assert "Read-only" in site.inside(BRIDGED, "touch /mnt/site/new").stderr

    def test_rollback(self, site):
        site.output(LOOPBACK, "echo work > ~/note; rm index.html")
        parent = site.host.sh(f"zfs list -H -o name {JAILS}/{LOOPBACK}")
        site.host.sh(f"bastille stop {LOOPBACK}")
        parts = [{"dataset": f"{parent}/{part}"} for part in ("root", "workspace")]
        site.host.module("zfs_snapshot", aggregate=parts, name="baseline", state="rolled_back")
        site.host.sh(f"bastille start {LOOPBACK}")
        assert site.output(LOOPBACK, "cat index.html; ls ~") == "hello"


@pytest.mark.parametrize("swap", ["swapon", "swapoff"])
def test_a_runaway_is_killed_with_and_without_swap_and_status_says_so(site, swap):
    def last_kill():
        return json.loads(site.host.run(f"/usr/local/bin/keyless status {ROUTED} --json").stdout)[ROUTED]

    site.host.run(f"{swap} -a")
    try:
        if swap == "swapon" and "/dev/" not in site.host.sh("swapinfo"):
            pytest.skip("this host has no swap")
        before = last_kill()["last_memory_kill"]
        assert use_memory(site, "grow").returncode == 137
        after = last_kill()
    finally:
        site.host.run("swapon -a")
    assert after["last_memory_kill"] != before
    assert after["last_memory_kill"]["used"] > after["last_memory_kill"]["limit"] == 128 << 20
    assert (after["state"], "the watchdog killed python3" in after["note"]) == ("running", True)


def test_memory_counts_once_if_it_is_shared_and_also_if_it_is_not_resident(site):
    assert use_memory(site, "share").returncode == 0
    assert use_memory(site, "grow_unseen").returncode == 137
    assert use_memory(site, "grow_shared").returncode == 137


def test_only_the_largest_process_is_killed(site):
    script = "cat > /tmp/use.py; sleep 600 & python3 /tmp/use.py grow; echo $?; kill $! && echo spared"
    assert site.output(ROUTED, script, (WORLD / "use_memory.py").read_text()).split() == ["137", "spared"]


def test_nothing_starts_while_no_watchdog_bounds_the_memory(site, watchdog_off):
    watchdog_off(True)
    try:
        site.host.sh("touch -A -1000 /var/run/keyless/memory-heartbeat")
        assert "the watchdog does not run" in site.inside(ROUTED, "true").stderr
    finally:
        watchdog_off(False)
    site.output(ROUTED, "true")
    site.host.sh("service keyless_watchdog stop")
    try:
        assert "the watchdog does not run" in site.inside(ROUTED, "true").stderr
    finally:
        site.host.sh("service keyless_watchdog start")
    site.output(ROUTED, "true")


def test_a_jail_with_the_first_releases_limits_gets_the_new_ones_while_it_runs(site):
    released = {"memoryuse": "128M", "swapuse": "256M", "maxproc": 20, "openfiles": 16384}
    site.host.module("bastille_jail", name=ROUTED, owner="keyless", limits=released)
    site.output(ROUTED, "echo kept > /tmp/note")
    assert "Cannot allocate memory" in use_memory(site, "reserve").stderr
    jid = site.host.sh(f"jls -j {ROUTED} jid")
    site.apply("sandboxes")
    assert use_memory(site, "reserve").returncode == 0
    assert (site.host.sh(f"jls -j {ROUTED} jid"), site.output(ROUTED, "cat /tmp/note")) == (jid, "kept")
    assert not site.host.succeeds(f"grep -s swapuse {JAILS}/{ROUTED}/*.conf")


def test_run_relays_streams_status_and_a_terminal(site):
    result = site.inside(ROUTED, "cat; id -un; echo $GIT_TOKEN >&2; exit 7", "input\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "input\nagent\n", SECRET + "\n")
    assert site.inside(ROUTED, "kill -TERM $$").returncode == 143
    assert site.host.run(f"/usr/local/bin/keyless run {ROUTED} -- no-such-program").returncode == 127
    session = "(sleep 15; echo 'test -t 0 && echo > /dev/tty && echo $((6*7)); exit') | script -q /dev/null {}"
    assert "42" in site.host.sh(session.format(f"/usr/local/bin/keyless shell {ROUTED}"))
    assert not site.host.succeeds(f"grep -rqs {SECRET} {JAILS}/{ROUTED}/*.* {JAILS}/{ROUTED}/root/home")


def test_a_command_that_ends_before_it_is_given_its_input_is_no_error(site):
    program = f"""
import subprocess, sys, time
sys.path.insert(0, "/opt/keyless/lib/current")
from keyless._systems.bastille import inside
process = subprocess.Popen(["jexec", "{ROUTED}", "echo", "early"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
process.wait()
print(inside._exchange(process, b"input", time.monotonic() + 60))
"""
    assert site.host.sh("/usr/local/bin/python3 -", program) == r"b'early\n'"


def test_workspaces(site):
    origin = f"zfs get -H -o value origin {JAILS}/{{}}/workspace".format
    assert site.host.sh(origin(ROUTED)).endswith(f"/klt-own@keyless-{ROUTED}")
    assert site.host.sh(origin(LOOPBACK)) == "-"
    for name in (ROUTED, LOOPBACK):
        seen = site.output(name, "ls -A; cat .git/config")
        assert "index.html" in seen
        assert "https://git.test/x.git" in seen
        assert ".env" not in seen
    assert site.output(BRIDGED, "touch made; cat .git/config >/dev/null; id -u") == "4321"
    assert site.host.sh("stat -f %u /klt/live/made") == "4321"
    for attempt in ("touch .git/hooks/x", "echo >> .git/config", "mv .git other", "mv .git/hooks x"):
        assert site.inside(BRIDGED, attempt).returncode != 0, attempt


def test_an_editors_directory_is_guarded_and_the_operator_may_delete_it(site):
    assert "Read-only" in site.inside(BRIDGED, "touch .vscode/tasks.json").stderr
    site.host.sh("rmdir /klt/live/.vscode; sleep 15")
    assert site.output(BRIDGED, "cat index.html") == "hello"
    site.host.sh(f"/usr/local/bin/keyless stop {BRIDGED} && /usr/local/bin/keyless start {BRIDGED}")
    assert site.output(BRIDGED, "cat index.html") == "hello"
    assert "Read-only" in site.inside(BRIDGED, "touch .git/hooks/x").stderr


@pytest.mark.parametrize(("name", "port"), [(ROUTED, 7888), (LOOPBACK, 7889), (BRIDGED, 7890)])
def test_only_declared_ports_let_the_lan_in(site, name, port):
    address = site.links()[name]["address"]
    site.host.background(f"/usr/local/bin/keyless run {name} -- sh -c 'nc -dkl {port} & nc -dkl 7000'")
    assert site.host.eventually(f"sockstat -j {name} -l | grep -q :7000")
    door = f"tcp/{address if name == BRIDGED else '198.18.1.1'}/{port}"
    assert site.reached("jexec klt-outside", [door, f"tcp/{address}/7000", f"tcp/{GATE}/21003"]) == {door}
    assert site.reached("", [f"tcp/{address}/{port}"])
    site.host.stop_background()


def test_ipv6_is_closed(site, watchdog_off):
    link, target = site.links()[ROUTED]["interface"], "tcp/fd00:213::1/2022"
    site.host.sh(f"ifconfig {link} inet6 -ifdisabled no_dad fd00:213::1/64")
    site.host.sh(
        f"jexec {ROUTED} ifconfig {link.replace('e0a', 'e0b')} inet6 -ifdisabled no_dad fd00:213::2/64; sleep 3"
    )
    assert not site.reached(f"jexec {ROUTED}", [target])
    watchdog_off(True)
    try:
        site.host.sh(f"echo pass quick all | pfctl -a keyless/{ROUTED} -f -; sleep 5")
        assert site.reached(f"jexec {ROUTED}", [target])
    finally:
        site.host.sh("service keyless_pf start")
        watchdog_off(False)


def test_withdrawing_a_host_ends_its_tunnel_and_reordering_moves_no_address(site):
    before, squid = site.links(), site.host.sh("cat /var/run/keyless-gate.pid")
    for name, command in {
        ROUTED: f"nc -d -X connect -x {GATE}:21002 {OUTSIDE} 8080",
        LOOPBACK: f"nc -d {OUTSIDE} 5432",
    }.items():
        site.host.background(f"/usr/local/bin/keyless run {name} -- {command} > /tmp/{name}; echo ended >> /tmp/{name}")
        assert site.host.eventually(f"grep -q hello /tmp/{name}")
    site.sandbox(ROUTED)["egress"] = []
    site.sandboxes.reverse()
    site.apply("firewall,gate")
    assert site.host.eventually(f"grep -q ended /tmp/{ROUTED}")
    assert site.host.sh(f"cat /tmp/{LOOPBACK}") == "hello"
    assert (site.links(), site.host.sh("cat /var/run/keyless-gate.pid")) == (before, squid)
    site.host.stop_background()


def test_direct_and_a_limit_are_withdrawn_although_a_later_role_fails(site):
    server, jid = f"tcp/{OUTSIDE}/5432", site.host.sh(f"jls -j {ROUTED} jid")
    assert site.reached(f"jexec {ROUTED}", [server])
    site.sandbox(ROUTED)["direct"], site.sandbox(ROUTED)["limits"]["processes"] = [], 19
    site.apply("bootstrap,firewall,sandboxes", fails=True, host_bootstrap_pool="no-such-pool")
    assert not site.reached(f"jexec {ROUTED}", [server])
    assert site.reached(f"jexec {LOOPBACK}", [server])
    assert site.host.sh(f"rctl jail:{ROUTED}:maxproc") == f"jail:{ROUTED}:maxproc:deny=19"
    assert site.host.sh(f"jls -j {ROUTED} jid") == jid


def test_a_lapse_stops_the_jail_and_keeps_it_from_starting(site):
    host = site.host
    host.sh(f"pfctl -a keyless/{ROUTED} -F rules")
    assert host.eventually(f"! jls -j {ROUTED} jid")
    assert site.running() == {LOOPBACK, BRIDGED}
    assert (
        "must not start" in host.run(f"bastille start {ROUTED} 2>&1; cat /var/log/bastille/{ROUTED}_console.log").stdout
    )
    assert ROUTED not in site.running()
    host.sh("pfctl -d")
    assert all(host.eventually(f"! jls -j {name} jid") for name in NAMES)
    site.apply("firewall,sandboxes")
    assert site.running() == set(NAMES)


def test_a_pf_conf_that_would_bypass_the_anchors_is_refused(site):
    site.host.sh("cp /etc/pf.conf /tmp/klt.conf; (echo 'set skip on lo'; cat /tmp/klt.conf) > /etc/pf.conf")
    try:
        assert "/etc/pf.conf, line 1: `set skip on lo`" in site.apply("firewall", fails=True)
    finally:
        site.host.sh("cp /tmp/klt.conf /etc/pf.conf")


def test_default_deny_reverts_when_it_locks_the_operator_out(site):
    host, deny = site.host, {"egress_firewall_default_deny": True, "egress_firewall_revert_seconds": 45}
    host.sh("sed -i .klt '/port ssh/d; /^block in all/d' /etc/pf.conf; pfctl -f /etc/pf.conf")
    assert "taken back" in site.apply("firewall", fails=True, egress_firewall_admin_sources="192.0.2.1", **deny)
    assert host.sh("pfctl -a keyless-deny -sr") == ""
    site.apply("firewall", **deny)
    assert "block drop in log all" in host.sh("sleep 45; pfctl -a keyless-deny -sr")
    host.sh("mv /etc/pf.conf.klt /etc/pf.conf; pfctl -f /etc/pf.conf")


def test_a_new_image_is_taken_only_where_no_work_is_lost(site):
    def image(name):
        return site.host.sh(f"zfs get -H -o value origin {JAILS}/{name}/root")

    site.output(ROUTED, "echo precious > work")
    old = image(ROUTED)
    output = site.apply("sandboxes", agent_jail_image_generation="2")
    assert f"'{ROUTED}' keeps its old image" in " ".join(output.split())
    assert image(ROUTED) == old != image(LOOPBACK)
    assert site.output(ROUTED, "cat work") == "precious"


def test_unlisted_and_absent_sandboxes_lose_no_work(site):
    site.sandboxes.remove(site.sandbox(LOOPBACK))
    site.sandbox(BRIDGED)["state"] = site.sandbox(ROUTED)["state"] = "absent"
    assert "discard: true" in " ".join(site.apply("firewall,gate,sandboxes", fails=True).split())
    assert site.running() == set()
    assert site.host.sh(
        f"cat {JAILS}/{ROUTED}/workspace/work {JAILS}/{LOOPBACK}/workspace/index.html /klt/live/index.html"
    )
    assert not site.host.succeeds(f"test -e {JAILS}/{BRIDGED}")
    listed = json.loads(site.host.sh("/usr/local/bin/keyless status --json"))
    assert {name: row["state"] for name, row in listed.items()} == {ROUTED: "kept", LOOPBACK: "kept"}


def test_teardown(site):
    site.play("teardown.yml", "--limit", "freebsd")
    assert site.host.sh(f"cat {JAILS}/{ROUTED}/workspace/work") == "precious"
    assert site.host.sh("cat /etc/pf.conf") == (WORLD / "pf.conf").read_text().strip()
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)
    places = "/etc/keyless /opt/keyless /var/*/keyless* /usr/local/bin/keyless /usr/local/etc/rc.d/keyless*"
    left = f"ls -d {places} {JAILS}/k*; zfs list -Ht all -o name | grep keyless; pgrep -lf keyless; ifconfig -g keyless"
    assert site.host.run("sh", left).stdout == ""
    assert site.host.sh("cat /klt/live/index.html /klt/own/index.html").split() == ["hello", "hello"]
