"""One deployment for these files, since each costs an image. A file's `sandboxes` prepares and declares its own."""

from pathlib import Path

import pytest

from tests.freebsd.deployment import Site
from tests.support import day


def shell_on(host):
    return day.Host(lambda script: host.run("sh", f"PATH=$PATH:/usr/local/bin\n{script}"))


@pytest.fixture(scope="session")
def site(host, request):
    if not Path("/run/keyless-test-host").exists():
        pytest.skip("it installs the proxy, so it runs only in a test host: use `make test-freebsd`")
    site, operator = Site(host), shell_on(host)
    site.make_world()
    operator.sh("command -v git || env ASSUME_ALWAYS_YES=yes pkg install -y git")
    files = dict.fromkeys(item.module for item in request.session.items if item.path.parent == Path(__file__).parent)
    site.sandboxes = [sandbox for file in files for sandbox in file.sandboxes(operator)]
    site.play("site.yml", "--skip-tags", "verify")
    site.open_tunnel()
    yield site
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)
    site.close()
    left = "pgrep -f 'keyless --hol[d]'; ls /usr/local/bin /usr/local/etc/rc.d | grep keyless"
    assert operator.run(left).stdout == ""


@pytest.fixture
def operator(site):
    return shell_on(site.host)
