"""Cloning over SSH, from a real sshd on loopback whose key changes."""

import contextlib
import pwd
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import listeners
from ansible_collections.keyless.sandbox.plugins.module_utils._base.commands import wait_until
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone, host_keys

from tests.support.declaration import declared
from tests.support.exporting import sh
from tests.support.world import ACCOUNT, INTERNET

pytestmark = pytest.mark.without_proxy


class Server:
    def __init__(self, top):
        self.top = top
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @contextlib.contextmanager
    def with_key(self, name, kind="ed25519"):
        """Yields the key's fingerprint."""
        fingerprint = sh(self.top, f"test -e {name} || ssh-keygen -qN '' -t {kind} -f {name}; ssh-keygen -lf {name}")
        settings = [f"ListenAddress=127.0.0.1:{self.port}", f"HostKey={self.top / name}", "PidFile=none"]
        settings += [f"AuthorizedKeysFile={INTERNET}/ssh/id_ed25519.pub", "StrictModes=no", "AllowUsers=git"]
        with subprocess.Popen(["/usr/sbin/sshd", "-Df", "/dev/null", *(f"-o{each}" for each in settings)]) as daemon:
            try:
                assert wait_until(lambda: listeners.is_listening("127.0.0.1", self.port), 30)
                yield fingerprint.split()[1]
            finally:
                daemon.terminate()

    def clone(self, repository="project.git"):
        url, account = f"ssh://git@127.0.0.1:{self.port}{INTERNET}/git/{repository}", pwd.getpwnam(ACCOUNT)
        sandbox = declared(workspace=url, secrets={"GIT_SSH_KEY": (INTERNET / "ssh/id_ed25519").read_text()})
        target = Path(tempfile.mkdtemp(dir=self.top))
        warnings = clone.fill(target, url, sandbox, (account.pw_uid, account.pw_gid))
        assert (target / "package.json").exists()
        return "".join(each for each in warnings if "SHA256" in each)


@pytest.fixture
def server(monkeypatch):
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        monkeypatch.setattr(host_keys, "DIRECTORY", Path(top, "kept"))
        yield Server(Path(top))


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_the_first_key_is_remembered_and_another_is_refused_until_the_advice_is_followed(server, kind):
    with server.with_key("first") as first:
        assert first in server.clone()
        assert server.clone() == ""
    with server.with_key("second", kind) as second:
        for _attempt in range(2):
            with pytest.raises(KeylessError, match="nothing was cloned") as refusal:
                server.clone()
        assert second in str(refusal.value)
        sh("/", re.search(r"`sudo (.*)`", str(refusal.value))[1])
        assert second in server.clone()


def test_a_clone_that_fails_still_pins_the_key(server):
    with server.with_key("first") as first, pytest.raises(KeylessError, match=re.escape(first)):
        server.clone("misspelt.git")
    with server.with_key("second"), pytest.raises(KeylessError, match="nothing was cloned"):
        server.clone()


def test_the_systems_known_hosts_decide_the_first_time(server):
    known = Path("/etc/ssh/ssh_known_hosts")
    assert not known.exists()
    try:
        with server.with_key("published"):
            known.write_text(f"[127.0.0.1]:{server.port} {(server.top / 'published.pub').read_text()}")
            assert server.clone() == ""
        with server.with_key("other"), pytest.raises(KeylessError, match=f"ssh-keygen -f {known} -R"):
            server.clone()
    finally:
        known.unlink()
