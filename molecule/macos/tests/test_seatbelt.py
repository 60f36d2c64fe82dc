"""The converged simulated Mac under Seatbelt. Tests that take something away come last, and each can run alone."""

import json
import os
import plistlib
import pty
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import day, litellm_keys
from tests.support.deployment import key_of, key_record
from tests.support.macos.commands import PROCESSES, STATE
from tests.support.macos.darwin import CLONED, SEATBELT_OFF
from tests.support.macos.deployment import (
    CONFIG,
    KEYLESS,
    LIVE,
    SETTINGS,
    TRUST_SERVICE,
    WITHDRAWN,
    WORK,
    gate_ports,
    inside,
    is_running,
    keyless,
    play,
    profile,
    session,
    verdicts,
)
from tests.support.sbpl import audit


def test_a_process_that_takes_more_than_the_share_of_the_gate_is_ended():
    hold = (
        "import resource, socket, sys, time; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024));"
        "held = [socket.create_connection(('127.0.0.1', int(sys.argv[1]))) for _ in range(int(sys.argv[2]))];"
        "time.sleep(int(sys.argv[3]))"
    )
    words = ["run", "live", "--", "python3", "-c", hold, str(gate_ports("live")[0])]
    within, beyond = keyless(*words, "256", "5"), keyless(*words, "257", "120")
    assert (within.returncode, beyond.returncode) == (0, 137)
    assert "live has over 256 connections to the gate" in beyond.stderr


def test_each_plist_parses_and_holds_no_secret():
    jobs = {path: plistlib.loads(path.read_bytes()) for path in Path("/Library/LaunchDaemons").iterdir()}
    assert {job["Label"].removeprefix("keyless.sandbox."): job["UserName"] for job in jobs.values()} == {
        "gate": "keyless-gate",
        "gate-logs": "keyless-gate",
        "ollama": "keyless-ollama",
        "postgres": "keyless-postgres",
        "proxy": "keyless-proxy",
        "up-site": "root",
    }
    assert "provider-secret" in Path("/etc/keyless/proxy/environment.json").read_text()
    for path, job in jobs.items():
        public = path.read_text() + Path(job["ProgramArguments"][0]).read_text()
        assert path.name == f"{job['Label']}.plist"
        assert "provider-secret" not in public
        assert "sk-" not in public


def test_a_host_opens_and_expires():
    """After the test of the plists, since it adds the timer's."""
    operator = day.Host(lambda script: subprocess.run(["sh", "-c", script], input="", capture_output=True, text=True))
    with socket.create_server(("10.0.2.100", 9023)):
        day.opens_a_host(operator, "live", "10.0.2.100:9023")


def test_homebrew_ran_as_its_owner(host):
    prefix = os.environ.get("KEYLESS_TEST_HOMEBREW", "/opt/homebrew")
    assert {host.file(f"{prefix}/opt/{name}").user for name in ("squid", "socat", "ollama")} == {"me"}


def test_ollama_has_only_the_models_that_it_serves():
    assert os.listdir("/var/lib/keyless/ollama/.ollama/models") == ["mistral:latest"]


def test_a_clone_is_made_by_apfs_and_leaves_secrets_behind():
    cloned = CLONED.read_text().splitlines()
    assert {path for path in cloned if path.startswith("/Users/me/site/")} == {"/Users/me/site/index.html"}
    assert f"{WORK}/day/workspace/index.html" in cloned
    assert inside("site", "ls -A; cat index.html") == "index.html\nhello"


@pytest.mark.parametrize(("name", "project"), [("site", f"{WORK}/site/workspace"), ("live", LIVE)])
def test_the_profile_meets_an_agents_needs(name, project):
    assert audit.unmet_needs(profile(name), project, f"{WORK}/{name}/tmp", gate_ports(name)[1]) == set()


def test_the_profile_closes_every_route_from_a_shared_project():
    assert audit.open_routes(profile("live"), "/Users/me", LIVE, gate_ports("live")[1]) == set()


@pytest.mark.parametrize(
    ("operation", "path", "expected"),
    [
        ("file-read-data", "/Users/Shared/docs/guide.txt", True),
        ("file-write-data", "/Users/Shared/docs/guide.txt", False),
        ("file-write-create", f"{WORK}/site/workspace/.git/config", True),
        ("file-read-data", "/Users/me/site/.env", False),
        ("file-write-create", f"{WORK}/site/home/.claude/settings.json", True),
        ("file-read-data", f"{WORK}/live/home/.claude.json", False),
        ("file-read-data", f"{CONFIG}/site/files/bin/claude", True),
        ("file-write-data", f"{CONFIG}/site/files/bin/claude", False),
        ("file-read-data", f"{CONFIG}/site/launch.json", False),
        ("file-read-data", "/private/var/run/keyless/sessions/site/x/inside/job.json", True),
        ("file-read-data", "/private/var/run/keyless/sessions/live/x/inside/job.json", False),
        ("file-read-data", "/private/etc/keyless/gate/squid.conf", False),
    ],
)
def test_the_profile_grants_the_declared_files(operation, path, expected):
    assert profile("site").allows(operation, path=path) is expected


def test_each_sandbox_has_only_its_own_ports():
    candidates = [3000, 3001, 4000, 11434, *range(21000, 21010)]
    for name, own in (("site", [3000]), ("live", [])):
        allows = profile(name).allows
        assert [p for p in candidates if allows("network-inbound", local=f"tcp:127.0.0.1:{p}")] == own
        assert [p for p in candidates if allows("network-outbound", remote=f"tcp:127.0.0.1:{p}")] == own + gate_ports(
            name
        )


def test_agents_are_the_macs_builds_with_their_own_sandbox_off():
    for command in ("claude", "deno"):
        package = Path((CONFIG / "site/files/bin" / command).read_text().split()[2]).parent
        assert "darwin" in package.name
        assert package.is_dir()
    assert json.loads((CONFIG / "site/files/claude-settings.json").read_text())["sandbox"] == {"enabled": False}


def test_the_launcher_passes_on_no_variable_and_no_descriptor():
    with open("/etc/passwd") as file:
        leak = os.dup2(file.fileno(), 77)
        seen = inside("site", f"env; ls {PROCESSES}/$$/fd; ulimit -n", env={**os.environ, "LEAK": "1"}, pass_fds=[leak])
        os.close(leak)
    assert "GIT_TOKEN=forge-token" in seen
    assert "LEAK" not in seen
    assert seen.splitlines()[-4:] == ["0", "1", "2", "256"]


def test_the_agent_has_its_own_account_or_the_projects_owner():
    assert inside("site", "id -un; pwd") == f"sandbox-site\n{WORK}/site/workspace"
    assert inside("live", "id -un; pwd") == f"me\n{LIVE}"


def test_a_server_on_stdio_gets_each_message_as_it_is_sent():
    words = [KEYLESS, "run", "live", "--", "/bin/sh", "-c", 'while read -r line; do echo "re: $line"; done; exit 7']
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in ('{"id": 1}', '{"id": 2}'):
            print(message, file=server.stdin, flush=True)
            assert server.stdout.readline() == f"re: {message}\n"
    assert server.returncode == 7


def test_a_shell_gets_a_terminal_of_its_own_which_the_profile_is_told():
    master, slave = pty.openpty()
    with subprocess.Popen([KEYLESS, "shell", "live"], stdin=slave, stdout=slave, stderr=slave) as shell:
        os.write(master, b'echo "$(tty) $(id -g)" >"$HOME/terminal"; exit 3\n')
        assert shell.wait(60) == 3
    device, group = (WORK / "live/home/terminal").read_text().split()
    assert device != os.ttyname(slave)
    assert json.loads((STATE / f"profile-{group}.json").read_text())[1] == {"TTY": device}


def test_a_session_takes_its_daemons_with_it_and_spares_the_others():
    with session("live") as (first, daemon), session("live") as (_second, other):
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == 128 + signal.SIGTERM
        assert not is_running(daemon)
        assert is_running(other)


def test_a_stopped_sandbox_does_not_start():
    result = keyless("run", "idle", "--", "true")
    assert (result.returncode, "is stopped" in result.stderr) == (125, True)


def test_the_gate_adds_the_key():
    script = 'curl -s "$KEYLESS_MODEL_URL/v1/models"'
    assert [model["id"] for model in json.loads(inside("site", script))["data"]] == ["claude-test"]
    assert "`models` list is empty" in inside("live", script)


def test_ssh_goes_through_the_gate():
    def ssh(name):
        words = [KEYLESS, "run", name, "--", "ssh", "-p", "9022", "git@127.0.0.1"]
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    with socket.create_server(("127.0.0.1", 9022)) as server:
        server.settimeout(60)
        with ssh("site"), server.accept()[0] as connection:
            assert connection.recv(8) == b"SSH-2.0-"
        assert "Forbidden" in ssh("live").communicate(timeout=60)[1]
    identity = inside(
        "site", "ssh -v -p 9023 127.0.0.1 2>&1 | grep 'identity file' | head -1; cat $KEYLESS_SESSION/ssh-key"
    )
    assert "/private/var/run/keyless/sessions/site/" in identity
    assert identity.endswith("forge-key")
    assert f"userknownhostsfile {WORK}/site/home/.ssh/known_hosts" in inside("site", "ssh -G 127.0.0.1")


def test_maven_follows_the_gate_unless_the_agent_has_edited_its_settings():
    texts = {}
    for name, edit in (("site", ""), ("live", "<!-- mine -->")):
        ours = inside(name, "cat ~/.m2/settings.xml")
        stale = ours.replace(str(gate_ports(name)[0]), "21998") + f"\n{edit}"
        (WORK / name / "home/.m2/settings.xml").write_text(stale)
        texts[name] = stale if edit else ours
    play("site", "--tags=sandboxes")
    found = {name: inside(name, "cat ~/.m2/settings.xml; rm ~/.m2/settings.xml") for name in texts}
    assert found == texts


def test_an_altered_profile_is_replaced_before_the_start():
    path = CONFIG / "live/profile.sb"
    original = path.read_text()
    path.write_text(original + '(allow network-outbound (remote tcp "*:*"))\n')
    inside("live", "true")
    assert path.read_text() == original


def test_a_profile_changed_by_hand_is_shown_and_mended():
    path, rule = CONFIG / "live/profile.sb", '(allow network-outbound (remote tcp "*:*"))'
    original = path.read_text()
    path.write_text(f"{original}{rule}\n")
    assert f"-{rule}" in play("site", "--tags=sandboxes", "--check", "--diff")
    assert path.read_text() != original
    play("site", "--tags=sandboxes")
    assert path.read_text() == original


def test_a_project_that_became_a_link_stops_the_start():
    os.rename(LIVE, "/Users/me/moved")
    os.symlink("/Users/me/.ssh", LIVE)
    try:
        result = keyless("run", "live", "--", "true")
    finally:
        os.unlink(LIVE)
        os.rename("/Users/me/moved", LIVE)
    assert (result.returncode, "symbolic link" in result.stderr) == (125, True)


MAC_CHECKS = [
    *("the profile is in force", "the Keychain", "applications and the clipboard", "DNS", "other loopback ports"),
    *("servers on unlisted ports", "Unix sockets", "other terminals", "other processes' environment"),
    "signals to other processes",
]


def test_verify_passes_under_the_model_of_seatbelt():
    shutil.rmtree("/var/run/keyless")  # as after a restart
    status, results = verdicts()
    assert {results[name, check] for name in ("site", "live") for check in MAC_CHECKS} == {"pass"}
    assert (status, set(results.values())) == (0, {"pass"})


def test_verify_fails_where_seatbelt_refuses_nothing():
    SEATBELT_OFF.touch()
    try:
        status, results = verdicts("live")
    finally:
        SEATBELT_OFF.unlink()
    failed = {check for (_name, check), result in results.items() if result == "fail"}
    assert status == 1
    assert failed >= {*MAC_CHECKS, "direct connections", "the host's private files", "writes outside the workspace"}


def test_claude_codes_settings_follow_the_declaration():
    settings = json.loads(SETTINGS.read_text())
    assert settings["model"] == "opus"
    assert settings["sandbox"]["network"]["allowedDomains"] == ["docs.example.org:443"]
    assert settings["sandbox"]["filesystem"]["allowWrite"] == [LIVE]
    assert "~/.ssh" in settings["sandbox"]["filesystem"]["denyRead"]


def test_only_a_sandbox_that_asked_reaches_the_trust_service():
    reaches = {name: profile(name).allows("mach-lookup", name=TRUST_SERVICE) for name in ("site", "live", "day")}
    assert reaches == {"site": True, "live": True, "day": False}


@pytest.mark.usefixtures("model_provider")
def test_a_withdrawal_revokes_a_key_and_ends_a_tunnel_and_the_sessions_that_lose_something():
    keys = {name: key_of(name) for name in ("site", "day")}
    assert {litellm_keys.chat(key, "claude-test") for key in keys.values()} == {200}
    holds_a_tunnel = [KEYLESS, "run", "site", "--", "python3", "-uc", f"{day.ASK_GATE}input()", "10.0.2.100:9022"]
    with (
        socket.create_server(("10.0.2.100", 9022)),
        subprocess.Popen(holds_a_tunnel, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        session("site") as (_kept, bystander),
        session("live") as (_ended, trusting),
    ):
        assert holder.stdout.readline().startswith(b"200")
        assert "These processes in sandboxes held" in play("site", "--skip-tags=proxy,verify", "-e", WITHDRAWN)
        assert holder.wait(60) == 128 + signal.SIGTERM
        assert (is_running(bystander), is_running(trusting)) == (True, False)
    assert not profile("live").allows("mach-lookup", name=TRUST_SERVICE)
    assert {name: litellm_keys.chat(key, "claude-test") for name, key in keys.items()} == {"site": 200, "day": 401}
    assert (key_record("site", "mini") is None, key_record("day", "mini") is None) == (False, True)
