"""Tests on a real FreeBSD kernel. They replace the host's pf ruleset for a while, so use a disposable host."""

import os
from pathlib import Path

import pytest

from tests.freebsd.deployment import Site
from tests.freebsd.remote import PREFIX, Remote


@pytest.fixture(scope="session")
def host():
    address = os.environ.get("KEYLESS_FREEBSD_HOST")
    if not address:
        pytest.skip("needs a disposable FreeBSD host: set KEYLESS_FREEBSD_HOST to user@host:port")
    return Remote(address, os.environ.get("KEYLESS_FREEBSD_SSH_KEY"))


@pytest.fixture(scope="module")
def site(host):
    if not Path("/run/keyless-test-host").exists():
        pytest.skip("it installs the proxy, so it runs only in a test host: use `make test-freebsd`")
    site = Site(host)
    site.make_world()
    yield site
    site.close()


@pytest.fixture(scope="session")
def bastille(host):
    info = host.module("bastille_jail_info")
    assert info["releases"], "the host needs `bastille bootstrap RELEASE`"
    assert info["jails_dataset"], "the host needs Bastille on ZFS"
    assert info["accounting"], "the host needs kern.racct.enable=1"
    return {**info, "release": max(info["releases"])}


@pytest.fixture(scope="session")
def image(host, bastille):
    """The options for a quick clone of a prepared jail."""
    name, owner = f"{PREFIX}-image", f"{PREFIX}-image"
    host.module("bastille_jail", name=name, owner=owner, release=bastille["release"], state="stopped", boot=False)
    host.module("zfs_snapshot", dataset=f"{bastille['jails_dataset']}/{name}/root", name="ready")
    yield {"clone_from": f"{name}@ready", "owner": PREFIX, "run_rc": False, "boot": False}
    host.module("bastille_jail", name=name, owner=owner, state="absent", force=True)


@pytest.fixture
def clone(host, image):
    """As `image`. The test's jails are destroyed after it."""
    yield image
    host.stop_background()
    host.module("bastille_jail", aggregate=[], owner=PREFIX, purge=True, purge_state="absent")


@pytest.fixture
def directory(host):
    path = host.sh(f"realpath $(mktemp -d /var/tmp/{PREFIX}.XXXXXX)")
    yield path
    host.sh(f"rm -rfx {path}")


@pytest.fixture
def dataset(host):
    """A dataset mounted at /klt-data."""
    name = f"{host.sh('zpool list -H -o name').split()[0]}/{PREFIX}"
    host.sh(f"zfs create -o mountpoint=/{PREFIX}-data -o atime=on {name}")
    yield name
    host.stop_background()
    host.sh(f"zfs destroy -R {name}")


@pytest.fixture
def pf(host):
    """pf enabled, with a main ruleset that only calls the tests' anchors."""
    host.sh("kldload -n pf")
    was_enabled = host.succeeds("pfctl -s Running")
    host.sh("pfctl -f -; pfctl -s Running || pfctl -e", f'nat-anchor "{PREFIX}/*"\nanchor "{PREFIX}/*"\n')
    yield
    host.module("pf_anchor", aggregate=[], owner=PREFIX, purge=True)
    # Restoring a strict ruleset can cut this connection, so it is closed first.
    restore = "[ ! -f /etc/pf.conf ] || pfctl -f /etc/pf.conf" if was_enabled else "pfctl -d"
    pending = f"/var/run/{PREFIX}-restoring"
    host.sh(f"touch {pending}; daemon -f sh -c 'sleep 2; {restore}; rm {pending}'")
    for _attempt in range(10):
        host.reconnect(pause=6)
        if host.run(f"test ! -e {pending}").returncode == 0:
            host.reconnect(pause=0)
            return
    pytest.fail("pf's ruleset was not restored, and would change under the next test")
