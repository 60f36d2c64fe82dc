import pytest


@pytest.mark.parametrize(
    "path",
    [
        "/etc/keyless",
        "/opt/keyless",
        "/var/log/keyless",
        "/run/keyless",
        "/usr/local/bin/keyless",
        "/usr/local/bin/git-remote-keyless",
        "/var/lib/keyless/gate",
    ],
)
def test_programs_settings_and_keys_are_gone(host, path):
    assert not host.file(path).exists


def test_accounts_and_processes_are_gone(host):
    assert "keyless.sandbox" not in host.file("/etc/passwd").content_string
    assert not {"squid", "postgres", "supervisord"} & set(host.check_output("ps -eo comm").split())


def test_work_and_the_database_stay(host):
    assert host.file("/var/lib/keyless/sandboxes/claude/workspace/index.html").exists
    assert host.file("/home/operator/live [1] */index.html").content_string == "hello\n"
    assert host.check_output("find /var/lib/keyless -name PG_VERSION")
