"""The converged proxy, through its own port. Only the model provider is a stand-in."""

import json
import os
import pwd
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.cut_off import cut_off
from tests.support.proxy import FORMATS, call, eventually, new_key, provider_requests, spend, sql, virtual_key

pytestmark = pytest.mark.proxy_only

PAID = {"claude-test": "anthropic", "gpt-test": "openai", "gemini-test": "gemini", "compatible-test": "compatible"}
# These have no declared price, like most users' models. Each maps to its row in LiteLLM's table.
PRICED_BY_THE_TABLE = {
    "claude-sonnet": "claude-sonnet-4-6",
    "gpt": "gpt-5.5",
    "gemini-flash": "gemini/gemini-3.8-flash",
}
COST_OF_A_CALL = 1000 * 10 / 1e6 + 100 * 100 / 1e6
EVERY_WAY = [(form, stream) for form in FORMATS for stream in (False, True)]


def as_account(name, *command):
    account = pwd.getpwnam(name)
    ids = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return subprocess.run(command, capture_output=True, text=True, cwd="/", check=False, **ids)


def site_packages():
    (path,) = Path("/opt/keyless/proxy/releases").glob("*/venv/lib/*/site-packages")
    return path


@pytest.fixture(scope="module")
def calls():
    """One call of each kind, each with a key of its own. They are made together, since spend takes seconds to land."""
    models = [*PAID, *PRICED_BY_THE_TABLE, "ollama-test"]
    prompts = {(model, *way): "[answer pomegranate]" for model in models for way in EVERY_WAY}
    prompts |= {("claude-test", form, "abandoned"): "[stream 4]" for form in FORMATS}
    prompts["claude-test", "messages", "cached"] = "[cached 900]"
    made = {}
    for (model, form, manner), prompt in prompts.items():
        key = new_key()
        with provider_requests() as seen:
            reply = call(*FORMATS[form](model, prompt, bool(manner)), key, hang_up_at="chunk-1")
        made[model, form, manner] = SimpleNamespace(key=key, reply=reply, seen=seen)
    yield made
    call("/key/delete", {"keys": [one.key for one in made.values()]})


@pytest.mark.parametrize("model", [*PAID, "ollama-test"])
@pytest.mark.parametrize(("form", "stream"), EVERY_WAY)
def test_every_client_format_reaches_every_provider_and_is_charged(calls, model, form, stream):
    made = calls[model, form, stream]
    assert made.reply.status == 200, made.reply.text
    assert "pomegranate" in made.reply.text
    assert made.key not in json.dumps(made.seen)
    secrets = set(re.findall(r"provider-secret-(\w+)", json.dumps(made.seen)))
    if model in PAID:
        assert secrets == {PAID[model]}
        assert eventually(lambda: spend(made.key)) == pytest.approx(COST_OF_A_CALL)
    else:
        assert (secrets, spend(made.key)) == (set(), 0)


@pytest.mark.parametrize("model", PRICED_BY_THE_TABLE)
def test_a_model_without_a_declared_price_costs_what_the_table_says(calls, model):
    table = json.loads((site_packages() / "litellm/model_prices_and_context_window_backup.json").read_text())
    row = table[PRICED_BY_THE_TABLE[model]]
    cost = 1000 * row["input_cost_per_token"] + 100 * row["output_cost_per_token"]
    for form, stream in EVERY_WAY:
        made = calls[model, form, stream]
        assert (made.reply.status, "pomegranate" in made.reply.text) == (200, True), made.reply.text
        assert eventually(lambda key=made.key: spend(key)) == pytest.approx(cost), (form, stream)


@pytest.mark.parametrize("form", FORMATS)
def test_a_stream_that_the_client_abandons_is_charged(calls, form):
    made = calls["claude-test", form, "abandoned"]
    assert "chunk-3" not in made.reply.text
    assert eventually(lambda: spend(made.key)) >= 1000 * 10 / 1e6


def test_cached_tokens_cost_the_declared_input_price(calls):
    assert eventually(lambda: spend(calls["claude-test", "messages", "cached"].key)) == pytest.approx(COST_OF_A_CALL)


@pytest.mark.parametrize(("form", "stream"), EVERY_WAY)
def test_echo_answers_without_a_provider(form, stream):
    with virtual_key(max_budget=1) as key, provider_requests() as seen:
        reply = call(*FORMATS[form]("echo", "say pomegranate", stream), key)
    assert "say pomegranate" in reply.text
    assert seen == []


def test_a_spent_budget_reopens_after_its_window():
    request = FORMATS["chat"]("claude-test", "hello")
    with virtual_key(max_budget=0.01, budget_duration="1d") as key:
        assert call(*request, key).status == 200
        assert eventually(lambda: spend(key))
        assert "budget_exceeded" in call(*request, key).text
        assert call("/key/update", {"key": key, "budget_duration": "1s"}).status == 200
        assert eventually(lambda: call(*request, key).status == 200, seconds=60)


def test_metadata_is_stored_as_json():
    metadata = {"text": 'é "quoted" \\ \n', "nested": {"$type": "Json", "list": [1, None, 2.5]}}
    with virtual_key(metadata=metadata) as key:
        assert call(f"/key/info?key={key}").json["info"]["metadata"] == metadata


@pytest.mark.parametrize("name", ["master.key", "environment.json", "config.yaml"])
def test_other_accounts_cannot_read_the_configuration(name):
    assert as_account("nobody", "cat", f"/etc/keyless/proxy/{name}").returncode != 0
    assert as_account("root", "cat", f"/etc/keyless/proxy/{name}").stdout


def test_no_secret_is_in_the_configuration_a_log_or_a_command_line():
    paths = [Path("/etc/keyless/proxy/config.yaml"), *Path("/var/log/keyless").glob("keyless-p*")]
    texts = [path.read_text(errors="replace") for path in paths]
    texts.append(
        subprocess.check_output(["ps", "-ww", "-u", "keyless-proxy,keyless-postgres", "-o", "args"], text=True)
    )
    assert "serve.py" in texts[-1]
    for secret in ("provider-secret-", Path("/etc/keyless/proxy/master.key").read_text().strip(), engine_token()):
        assert not any(secret in text for text in texts)


def listening_ports(account):
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    mine = [row[1].split(":") for row in rows if row[3] == "0A" and int(row[7]) == pwd.getpwnam(account).pw_uid]
    assert {address for address, _ in mine} <= {"0100007F"}, "Something listens beyond 127.0.0.1."
    return {int(port, 16) for _, port in mine}


def test_only_the_proxy_reaches_the_database():
    query = ["psql", "--host=/var/lib/keyless/postgres", "--username=keyless-proxy", "-tAc", "SELECT 7", "litellm"]
    assert as_account("keyless-proxy", *query).stdout == "7\n"
    assert "Permission denied" in as_account("nobody", *query).stderr
    assert listening_ports("keyless-postgres") == set()


def engine_pid():
    return int(subprocess.check_output(["pgrep", "-u", "keyless-proxy", "-f", "engine.cjs"]))


def engine_token():
    return re.search("KEYLESS_ENGINE_TOKEN=([0-9a-f]{64})", Path(f"/proc/{engine_pid()}/environ").read_text())[1]


def count_keys_at_the_engine(*curl_words):
    (port,) = listening_ports("keyless-proxy") - {4000}
    query = json.dumps({"query": "query { result: aggregateLiteLLM_VerificationToken { _count { _all } } }"})
    options = ["--silent", "--noproxy", "*", "--write-out", " %{http_code}", "--data", query]
    return as_account("nobody", "curl", *options, *curl_words, f"http://127.0.0.1:{port}/").stdout


def test_the_engine_answers_only_to_the_token_that_the_proxy_holds():
    token = engine_token()
    assert re.fullmatch(r'.*"_all":\d+}+ 200', count_keys_at_the_engine("-H", f"authorization: Bearer {token}"))
    refusal = "Only the proxy may use this engine. 401"
    assert count_keys_at_the_engine() == refusal
    for wrong in ("", "undefined", token[:-1], token + "0", "é" * 32):
        assert count_keys_at_the_engine("-H", f"authorization: Bearer {wrong}") == refusal
    assert "Permission denied" in as_account("nobody", "cat", f"/proc/{engine_pid()}/environ").stderr


@pytest.fixture(scope="module", autouse=True)
def an_hour_has_passed():
    """LiteLLM looks once a minute, so the other tests run meanwhile."""
    sql("""UPDATE "LiteLLM_ProxyWorkerHeartbeat" SET newest_migration_stable_since = now() - interval '2 hours'""")


@pytest.fixture(scope="module")
def late_migrations():
    """Those that LiteLLM ships, and those that it has applied."""

    def applied():
        return set(sql('SELECT migration_name FROM "LiteLLM_DestructiveMigration"').split())

    shipped = {path.stem for path in site_packages().glob("litellm_proxy_extras/destructive_migrations/*.sql")}
    eventually(lambda: applied() == shipped, seconds=180 * len(shipped))
    return shipped, applied()


# A migration that meets the dead engine would be put off for another hour.
@pytest.mark.usefixtures("late_migrations")
def test_a_key_is_revoked_after_the_engine_was_killed():
    key, killed = new_key(), engine_pid()
    os.kill(killed, signal.SIGKILL)
    assert eventually(lambda: call("/key/delete", {"keys": [key]}).status == 200, seconds=120)
    assert engine_pid() != killed
    assert call(*FORMATS["chat"]("echo", "hello"), key).status == 401


def test_the_migration_that_litellm_puts_off_for_an_hour_passes_through_the_engine(late_migrations):
    shipped, applied = late_migrations
    assert shipped
    assert applied == shipped
    with virtual_key() as key:
        assert call(*FORMATS["chat"]("claude-test", "hello"), key).status == 200
        assert eventually(lambda: spend(key)) == pytest.approx(COST_OF_A_CALL)


def test_the_proxy_downloads_no_catalogue_and_no_tokenizer():
    """Such a download would fail in a test and succeed for users, who would then run what was never tested."""
    with cut_off("keyless-proxy") as names, virtual_key() as key:
        assert as_account("keyless-proxy", "getent", "hosts", "control.test").returncode == 0
        assert call("/v1/models?client_version=0.159.3", key=key).json["models"]
        for model in ("llama-2-7b", "llama-3-8b", "command-r", "claude-test"):
            assert call("/utils/token_counter", {"model": model, "prompt": "hello"}).json["total_tokens"] > 0
    assert names == {"control.test"}


def test_the_proxy_cannot_change_its_programs():
    roots = ["/opt/keyless/proxy", "/etc/keyless/proxy"]
    assert as_account("keyless-proxy", "find", *roots, "-writable", "-not", "-type", "l").stdout == ""
    assert as_account("keyless-proxy", "test", "-w", "/var/lib/keyless/proxy").returncode == 0


class TestMigrations:
    """migrate.py against a scratch database, with migrations of the test's own."""

    @pytest.fixture
    def migrate(self):
        (release,) = Path("/opt/keyless/proxy/releases").iterdir()
        directory = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())
        directory.chmod(0o755)
        self.sql("CREATE DATABASE scratch", "postgres")
        program = (
            f"import sys; sys.path.insert(0, '{release}'); import migrate, psycopg, pathlib\n"
            "database = psycopg.connect('host=/var/lib/keyless/postgres dbname=scratch', autocommit=True)\n"
            f"print(*migrate.migrate(database, pathlib.Path('{directory}'), 'check' in sys.argv))"
        )

        def run(*words, **migrations):
            for name, script in migrations.items():
                os.makedirs(directory / name, exist_ok=True)
                (directory / name / "migration.sql").write_text(script)
            return as_account("keyless-postgres", f"{release}/venv/bin/python", "-c", program, *words)

        yield run
        self.sql("DROP DATABASE scratch", "postgres")
        subprocess.run(["rm", "-r", directory], check=True)

    def sql(self, statement, database="scratch"):
        result = as_account("keyless-postgres", "psql", "--host=/var/lib/keyless/postgres", "-tAc", statement, database)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def test_an_upgrade_applies_only_what_is_new_and_a_failure_leaves_nothing_behind(self, migrate):
        assert migrate(a="CREATE TABLE one (x int); INSERT INTO one VALUES (1);").stdout == "a\n"
        assert "the migration b failed" in migrate(b="INSERT INTO one VALUES (2); SELECT 1/0;").stderr
        fixed = {"b": "INSERT INTO one VALUES (2);", "c": "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON one (x);"}
        assert migrate("check", **fixed).stdout == "b c\n"
        assert migrate().stdout == "b c\n"
        assert self.sql("SELECT sum(x) FROM one") == "3"
        self.sql("UPDATE _prisma_migrations SET migration_name = 'z' WHERE migration_name = 'c'")
        assert "a newer LiteLLM" in migrate().stderr

    def test_a_database_with_other_tables_is_left_alone(self, migrate):
        self.sql("CREATE TABLE theirs (x int)")
        assert "did not make" in migrate(a="CREATE TABLE one (x int);").stderr
        assert self.sql("SELECT string_agg(tablename, ',') FROM pg_tables WHERE schemaname = 'public'") == "theirs"
