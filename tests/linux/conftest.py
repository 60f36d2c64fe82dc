"""Tests on a real Linux with systemd. They add an account and reboot, so use a disposable host."""

import os
from pathlib import Path

import pytest

from tests.freebsd.remote import Remote
from tests.linux.workstation import Workstation


@pytest.fixture(scope="session")
def host():
    if not (os.environ.get("KEYLESS_LINUX_HOST") and Path("/run/keyless-test-host").exists()):
        pytest.skip("it needs a disposable Linux host, and a test host for the proxy: use `make test-linux`")
    return Remote(os.environ["KEYLESS_LINUX_HOST"], os.environ.get("KEYLESS_LINUX_SSH_KEY"))


@pytest.fixture(scope="session")
def site(host):
    site = Workstation(host, os.environ.get("KEYLESS_LINUX_SSH_KEY"))
    site.make_world()
    site.open_tunnel()
    yield site
    site.close()


@pytest.fixture(scope="session")
def needs(host):
    """A host of your own may lack a feature. The guest that the tests make may not."""

    def check(what, script):
        if not host.succeeds(script):
            (pytest.fail if host.sh("hostname") == "keyless-guest" else pytest.skip)(f"the host lacks {what}")

    return check
