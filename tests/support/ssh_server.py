"""A real sshd on the test host's loopback, for what a user does from another machine."""

import contextlib
import socket
import subprocess
from pathlib import Path

from tests.support.deployment import eventually
from tests.support.world import ACCOUNT, as_operator


@contextlib.contextmanager
def ssh_to_this_host(laptop, scratch):
    """It makes the directory `laptop`, with the operator's key, and gives the ssh command for a shell."""
    as_operator("sh", "-ec", f"rm -rf {laptop}; mkdir -p {laptop}/bin; ssh-keygen -qN '' -t ed25519 -f {laptop}/key")
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", scratch / "key"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = (f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={laptop}/key.pub", "UsePAM=yes", "PidFile=none")
    Path("/run/sshd").mkdir(exist_ok=True)
    server = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", scratch / "key", *(f"-o{each}" for each in settings)]
    ssh = f"ssh -F none -p {port} -i {laptop}/key -o UserKnownHostsFile={laptop}/known -o StrictHostKeyChecking=no"
    with subprocess.Popen(server) as process:
        try:
            eventually(
                lambda: subprocess.run(f"{ssh} {ACCOUNT}@127.0.0.1 true", shell=True, user=ACCOUNT).returncode == 0
            )
            yield ssh
        finally:
            process.terminate()
