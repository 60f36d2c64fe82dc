"""Services that are down, a full disk, overlapping runs, changes by hand, and an upgrade. All on real services."""

import contextlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import litellm_keys
from tests.support.deployment import (
    CHECKOUT,
    INVENTORY,
    PRICE_OF_A_CALL,
    WORK,
    changes,
    chat,
    eventually,
    fetch,
    inside,
    key_record,
    keyless,
    playbook,
    provider_requests,
    running,
)

STEADY = {"name": "steady", "agent": "shell", "workspace": "/home/operator/site", "egress": "web.test"}
OLDER_LITELLM = "1.113.5"


def site(*options, others=(), root=CHECKOUT, succeeds=True, **variables):
    words = ["-i", INVENTORY, root / "playbooks/site.yml", *options]
    return playbook(*words, variables={"sandboxes": [STEADY, *others], **variables}, succeeds=succeeds)


def supervisor(*words):
    subprocess.run(["supervisorctl", "-c", "/etc/keyless/supervisord.conf", *words], check=True)


def spend_after_a_call():
    before = key_record("steady")["spend"]
    assert chat("steady")[0] == 200
    return eventually(lambda: (now := key_record("steady")["spend"]) > before and now)


@pytest.fixture(scope="module", autouse=True)
def deployed():
    """By two runs at once, on a fresh host."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _run: site("--skip-tags=verify"), range(2)))
    assert changes(site()) == 0
    inside("steady", "echo precious > work")
    yield
    assert (WORK / "steady/workspace/work").read_text() == "precious\n"


def test_the_proxy_is_down_and_its_restart_keeps_keys_and_spend():
    spent, token = spend_after_a_call(), key_record("steady")["token"]
    supervisor("stop", "keyless-proxy")
    status, page = chat("steady")
    assert (status >= 500, page.startswith("The keyless gate could not pass this on")) == (True, True)
    assert (fetch("steady", "http://web.test/")[0], fetch("steady", "http://other.test/")[0]) == (200, 403)
    assert (keyless("verify").returncode, keyless("status").returncode) == (3, 3)
    assert keyless("stop", "steady").returncode == keyless("start", "steady").returncode == 0
    site()
    assert (key_record("steady")["token"], spend_after_a_call()) == (token, pytest.approx(spent + PRICE_OF_A_CALL))


def test_verify_finds_the_guard_missing_without_a_call_to_a_provider():
    config, before = Path("/etc/keyless/proxy/config.yaml"), len(provider_requests())
    config.write_text("".join(line for line in config.read_text().splitlines(True) if "keyless_guard" not in line))
    supervisor("restart", "keyless-proxy")
    result = eventually(lambda: (ran := keyless("verify", "steady")).returncode != 3 and ran, 600)
    assert (result.returncode, len(provider_requests())) == (1, before)
    assert "fail    the guard: not refused" in result.stdout
    site()


def test_the_database_is_down():
    spent, newcomer = spend_after_a_call(), {"name": "newcomer", "agent": "shell"}
    supervisor("stop", "keyless-postgres")
    assert "127.0.0.1:4000" in site("--skip-tags=proxy", others=[newcomer], succeeds=False)
    assert fetch("steady", "http://other.test/")[0] == 403
    site(others=[newcomer])
    assert chat("newcomer")[0] == 200
    assert key_record("steady")["spend"] == pytest.approx(spent)


def test_the_gate_is_down():
    with running("steady", "sh", "-c", "echo up; read line; curl -s http://web.test/ || echo closed") as session:
        session.stdout.readline()
        supervisor("stop", "keyless-gate")
        assert session.communicate("\n")[0] == "closed\n"
    assert "The gate is not running" in keyless("run", "steady", "--", "true").stderr
    assert keyless("verify", "steady").returncode == 3
    site("--skip-tags=proxy")
    assert fetch("steady", "http://web.test/")[0] == 200


@contextlib.contextmanager
def full(directory):
    """The directory's files on a file system of their own, with no room left. They return to the old one afterwards."""
    script = """
        mkdir -p "$1" /mnt/small && mount -t tmpfs -o size=32M tmpfs /mnt/small && cp -a "$1/." /mnt/small
        mount --move /mnt/small "$1" && ! cat /dev/zero > "$1/filler" 2>/dev/null
    """
    subprocess.run(["sh", "-ec", script, "sh", directory], check=True)
    try:
        yield
    finally:
        back = 'rm -f "$1/filler"; mount --move "$1" /mnt/small; rm -rf "$1"; cp -a /mnt/small "$1"; umount /mnt/small'
        subprocess.run(["sh", "-ec", back, "sh", directory], check=True)


@pytest.mark.parametrize("directory", ["/etc/keyless/gate", "/var/lib/keyless/gate", str(WORK)])
def test_a_full_disk_fails_a_run_and_loses_nothing(directory):
    newcomer = {**STEADY, "name": f"full-{len(directory)}"}
    with full(directory):
        assert "No space left" in site("--skip-tags=proxy", others=[newcomer], succeeds=False)
        assert keyless("run", newcomer["name"], "--", "true").returncode == 125
        assert chat("steady")[0] == 200
    site("--skip-tags=proxy", others=[newcomer])
    assert inside(newcomer["name"], "cat index.html") == "hello\n"


def test_on_a_full_disk_a_snapshot_fails_whole_and_the_brake_still_ends_processes():
    with full(str(WORK)):
        assert "free" in keyless("snapshot", "steady", "partial").stderr
        assert "partial" not in keyless("snapshot", "steady", "--list").stdout
    with full("/var/lib/keyless/stopped"), running("steady", "sh", "-c", "echo up; cat") as session:
        session.stdout.readline()
        stopped = keyless("stop", "steady")
        assert session.wait(30) == 137
        assert "only until a reboot" in stopped.stderr
        assert keyless("run", "steady", "--", "true").returncode == 125
    assert keyless("start", "steady").returncode == 0


def test_a_reset_frees_a_disk_that_the_agent_has_filled():
    assert keyless("snapshot", "steady", "good").returncode == 0
    with full(str(WORK)):
        (WORK / "filler").rename(WORK / "steady/workspace/runaway")
        assert keyless("reset", "steady", "--yes").returncode == 0
        assert inside("steady", "test ! -e runaway; cat work") == "precious\n"


def test_two_runs_overlap():
    others = [{**STEADY, "name": f"twin-{number}"} for number in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _run: site("--skip-tags=verify", others=others), range(2)))
    assert changes(site(others=others)) == 0
    assert [chat(each["name"])[0] for each in others] == [200] * 3


def widen_the_key():
    litellm_keys.admin("/key/update", key=key_record("steady")["token"], max_budget=9999, models=["gpt-test"])


def delete_the_key():
    litellm_keys.admin("/key/delete", keys=[key_record("steady")["token"]])


def edit_the_settings():
    path = Path("/etc/keyless/sandboxes/steady/launch.json")
    path.write_text(path.read_text().replace('"LANG"', '"PLANTED": "1", "LANG"'))


@pytest.mark.parametrize(
    ("damage", "shown"), [(widen_the_key, "9999"), (delete_the_key, "testhost/steady"), (edit_the_settings, "PLANTED")]
)
def test_a_change_by_hand_is_shown_and_mended(damage, shown):
    site("--skip-tags=proxy,verify")
    damage()
    assert shown in site("--check", "--diff", "--skip-tags=proxy")
    assert changes(site("--skip-tags=proxy")) > 0
    assert changes(site("--check", "--skip-tags=proxy")) == 0
    assert (chat("steady")[0], chat("steady", model="gpt-test")[0]) == (200, 403)


@pytest.mark.parametrize("pattern", ["proxy-ca.crt", "*/ERR_READ_ERROR"])
def test_the_gate_forgets_a_file_that_was_changed_by_hand(pattern):
    def process():
        return subprocess.run(["pgrep", "-ox", "squid"], capture_output=True, check=True).stdout

    site("--skip-tags=proxy,verify")
    (path,), before = Path("/etc/keyless/gate").glob(pattern), process()
    assert (changes(site("--skip-tags=proxy,verify")), process()) == (0, before)
    path.write_text("edited")
    site("--skip-tags=proxy,verify")
    assert path.read_text() != "edited"
    assert process() != before
    assert chat("steady")[0] == 200


def test_an_upgrade_keeps_keys_and_spend(tmp_path):
    older = tmp_path / "playbooks/collections/ansible_collections/keyless/sandbox"
    for part in ("catalog", "meta", "plugins", "roles"):
        shutil.copytree(CHECKOUT / part, older / part)
    # Ansible prefers a collection that lies beside the playbook.
    shutil.copytree(CHECKOUT / "playbooks", tmp_path / "playbooks", dirs_exist_ok=True)
    lock = older / "roles/keyless_proxy/files/litellm"
    lines = (lock / "requirements.in").read_text().splitlines()
    pinned = [f"litellm[proxy]=={OLDER_LITELLM}" if line.startswith("litellm[") else line for line in lines]
    (lock / "requirements.in").write_text("\n".join(pinned))
    command = " ".join(line.strip("# \\") for line in lines[1:3]).split()
    subprocess.run([Path(sys.executable).with_name("uv"), *command[1:], "--quiet"], cwd=lock, check=True)

    def installed():
        return [path.name for path in Path("/opt/keyless/proxy/releases").glob("*/venv/lib/*/*/litellm-*.dist-info")]

    playbook("-i", INVENTORY, "playbooks/teardown.yml", variables={"keyless_proxy_discard_database": True})
    site("--skip-tags=verify", root=tmp_path)
    assert installed() == [f"litellm-{OLDER_LITELLM}.dist-info"]
    spent, token = spend_after_a_call(), key_record("steady")["token"]
    site()
    assert len(installed()) == 1
    assert OLDER_LITELLM not in installed()[0]
    assert (key_record("steady")["token"], spend_after_a_call()) == (token, pytest.approx(spent + PRICE_OF_A_CALL))
