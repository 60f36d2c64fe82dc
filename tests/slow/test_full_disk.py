"""A sandbox fills the disk that the gate, the proxy, its database and all their logs are on."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.deployment import (
    INVENTORY,
    PRICE_OF_A_CALL,
    WORK,
    attempt,
    chat_request,
    eventually,
    inside,
    key_record,
    keyless,
    lasting_sessions,
    playbook,
)

CALLS = 6
SANDBOXES = [
    {"name": "hog", "agent": "shell"},
    {"name": "thrifty", "agent": "shell", "egress": "web.test:80", "budget": {"usd": (CALLS - 0.5) * PRICE_OF_A_CALL}},
]
SUPERVISOR = ["-c", "/etc/keyless/supervisord.conf"]
ONTO_ONE_SMALL_DISK = """
    used=$(du -smc /var/lib/keyless /var/log/keyless | tail -n 1 | cut -f 1)
    mkdir -p /mnt/small
    mount -t tmpfs -o size=$((used + 100))M tmpfs /mnt/small
    for kind in lib log; do
        cp -a /var/$kind/keyless /mnt/small/$kind
        mount --bind /mnt/small/$kind /var/$kind/keyless
    done
"""


def site():
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": SANDBOXES})


@pytest.fixture
def sql():
    """One session, which begins while there is room."""
    psql = ["psql", "--host=/var/lib/keyless/postgres", "--dbname=postgres", "-Atq", "--set=ON_ERROR_STOP=1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(psql, user="keyless-postgres", cwd="/", **pipes) as session:

        def ask(statement):
            print(f"{statement};", file=session.stdin, flush=True)
            answer = session.stdout.readline()
            assert answer
            return answer.strip()

        eventually(lambda: ask("SELECT count(*) >= 8 FROM pg_stat_activity WHERE usename = 'keyless-proxy'") == "t")
        yield ask


def drop_catalog_caches():
    """As autovacuum does now and then. A new connection must write them again."""
    for path in Path("/var/lib/keyless/postgres/data").rglob("pg_internal.init"):
        path.unlink()
    # For the hog to take the room that this has freed.
    time.sleep(1)


def processes(sql):
    """A crash of one of PostgreSQL's processes replaces the checkpointer."""
    listed = subprocess.check_output(["supervisorctl", *SUPERVISOR, "pid", "all"], text=True)
    return listed, sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")


@pytest.fixture(scope="module", autouse=True)
def on_a_small_disk():
    """It leaves the host so."""
    site()
    subprocess.run(["supervisorctl", *SUPERVISOR, "shutdown"], check=True)
    eventually(lambda: not Path("/run/keyless/supervisor.sock").exists())
    subprocess.run(["sh", "-ec", ONTO_ONE_SMALL_DISK], check=True)
    site()
    # A gate that started before its proxy answers the first model call with 502.
    subprocess.run(["supervisorctl", *SUPERVISOR, "restart", "keyless-gate"], check=True)


@pytest.fixture
def full():
    # The services free a little now and then, and this takes it.
    script = "while :; do cat /dev/zero >> filler 2>/dev/null; echo full; sleep 0.2; done"
    with subprocess.Popen(["keyless", "run", "hog", "--", "sh", "-c", script], stdout=subprocess.PIPE) as hog:
        assert hog.stdout.readline() == b"full\n"
        yield hog
        hog.terminate()
    inside("hog", "rm filler")


def test_neighbours_are_served_logged_and_held_to_their_budget(sql, full):
    before = processes(sql)
    drop_catalog_caches()
    with lasting_sessions() as fetch:
        assert [fetch("thrifty", "http://web.test/")[0] for _request in range(100)] == [200] * 100
        statuses = [fetch("thrifty", *chat_request())[0] for _call in range(CALLS // 2)]
        # As much WAL as hours of calls write, with checkpoints that have no room for a new file.
        for _segment in range(12):
            sql("SELECT pg_logical_emit_message(false, 'test', ''), pg_switch_wal()")
            sql("CHECKPOINT; SELECT 1")
        # The proxy reads a key from the database again after a minute.
        time.sleep(70)
        statuses += [fetch("thrifty", *chat_request())[0] for _call in range(CALLS)]
    assert statuses == [200] * CALLS + [422] * (CALLS // 2)
    assert processes(sql) == before
    eventually(lambda: key_record("thrifty")["spend"] == pytest.approx(CALLS * PRICE_OF_A_CALL))
    result = keyless("log", "thrifty", "--json")
    causes = [json.loads(line)["cause"] for line in result.stdout.splitlines()]
    assert causes == [None] * (100 + CALLS) + ["budget_spent"] * (CALLS // 2)
    assert "is full. Requests may go unlogged" in result.stderr


def test_run_names_the_disk_whether_or_not_the_gate_runs(full):
    result = attempt("thrifty", "echo started")
    assert (result.stdout, "The disk that holds /var/lib/keyless" in result.stderr) == ("started\n", True)
    subprocess.run(["supervisorctl", *SUPERVISOR, "stop", "keyless-gate"], check=True)
    errors = attempt("thrifty", "true").stderr
    assert ("The gate is not running" in errors, "The disk that holds /var/lib/keyless" in errors) == (True, True)
    subprocess.run(["supervisorctl", *SUPERVISOR, "start", "keyless-gate"], check=True)
    assert "hello from" in inside("thrifty", "curl -s http://web.test/")


def test_stop_ends_the_sandbox_that_fills_the_disk(full):
    keyless("stop", "hog")
    assert (full.wait(30), attempt("hog", "true").returncode) == (137, 125)
    (WORK / "hog/workspace/filler").write_text("")
    assert keyless("start", "hog").returncode == 0


def test_run_says_nothing_of_a_disk_with_room():
    assert attempt("thrifty", "true").stderr == ""
