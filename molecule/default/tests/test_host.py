import pytest

from tests.support.deployment import usual_sandboxes


@pytest.mark.parametrize(
    ("account", "program"),
    [("keyless-gate", "squid"), ("keyless-proxy", "litellm|serve.py"), ("keyless-postgres", "postgres")],
)
def test_each_service_runs_under_its_own_account(host, account, program):
    assert host.run("pgrep -u %s -f %s", account, program).succeeded
    assert host.user(account).shell == "/usr/sbin/nologin"


def test_the_services_listen_on_loopback_only(host):
    listening = [line for line in host.check_output("ss -Hltnp").splitlines() if "squid" in line or ":4000 " in line]
    assert len(listening) == 1 + 1 + 2 * len(usual_sandboxes())
    assert {line.split()[3].rpartition(":")[0] for line in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("path", "reader"),
    [
        ("/etc/keyless/proxy/master.key", "root"),
        ("/etc/keyless/gate/squid.conf", "keyless-gate"),
        ("/var/lib/keyless/gate/keys/claude.json", "root"),
        ("/etc/keyless/sandboxes/builder/launch.json", "root"),
        ("/var/lib/keyless/sandboxes/claude/workspace/index.html", "root"),
    ],
)
def test_other_accounts_cannot_read_secrets_or_work(host, path, reader):
    accounts = ["keyless-operator", "keyless-gate", "keyless-postgres", "sandbox-deno", "root"]
    readers = {account for account in accounts if host.run("runuser -u %s -- cat %s", account, path).succeeded}
    assert readers == {"root", reader}


def test_the_operators_projects_keep_their_owner(host):
    assert host.check_output("find /home/operator ! -user keyless-operator") == ""
