"""Commits both ways, with a jail on a real FreeBSD kernel."""

import pytest

from tests.support import day, exchange

NAME, SOURCE = "klt-commits", "/klt/commits"


@pytest.fixture(scope="module")
def host(site):
    host = day.Host(lambda script: site.host.run("sh", f"PATH=$PATH:/usr/local/bin\n{script}"))
    host.sh("command -v git || env ASSUME_ALWAYS_YES=yes pkg install -y git")
    host.sh(exchange.SOURCE.format(path=SOURCE))
    site.sandboxes = [{"name": NAME, "workspace": SOURCE}]
    site.play("site.yml", "--skip-tags", "verify")
    site.open_tunnel()
    yield host
    site.sandboxes[0].update(state="absent", discard=True)
    site.apply("firewall,gate,sandboxes")
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)
    host.sh("test ! -e /usr/local/bin/git-remote-keyless")


def test_commits_go_both_ways(host):
    exchange.walk(host, NAME, lambda script: host.sh(f"exec 2>&1; cd {SOURCE}\n{script}"))
