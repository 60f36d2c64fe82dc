"""`keyless sshd`, which is the ProxyCommand of `keyless ssh-config`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Collection

from ..._base import roots
from ..._base.errors import KeylessError
from ..._inside import ssh_server
from ..._systems import openssh
from .. import helper
from ..verb import NAME, Verb, argument

_SESSION = 'if [ -n "$SSH_ORIGINAL_COMMAND" ]; then set -- "$@" --norc -c "$SSH_ORIGINAL_COMMAND"; fi; exec "$@"'


def require_no_forwarding(host: str, settings: Collection[str]) -> None:
    """sshd refuses all three, but the agent can take the place of a server that runs as the agent."""
    has_no_agent = "forwardagent=no" in settings or {"forwardagent=yes", "identityagent=none"} <= set(settings)
    offers = {
        "ForwardAgent": not has_no_agent,
        "ForwardX11": "forwardx11=no" not in settings,
        "RemoteForward": "remoteforward" in settings,
    }
    if offered := [name for name, is_on in offers.items() if is_on]:
        raise KeylessError(
            f"Your ssh settings give {host} {' and '.join(offered)}, which the sandbox could use. "
            "Where they are set for `Host *`, write `Host * !*.keyless`."
        )


def sshd(options: argparse.Namespace) -> int:
    name = options.name.removesuffix(".keyless")
    if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[A-Za-z0-9+/]+=*", options.key):
        options.refuse("it takes a sandbox's name and an Ed25519 key. Use the lines of `keyless ssh-config`")
    require_no_forwarding(f"{name}.keyless", options.setting)
    words = openssh.SSHD, openssh.SFTP_SERVER, options.key
    if not os.path.exists(openssh.SSHD):
        raise KeylessError(f"{openssh.SSHD} is missing. Run site.yml.")
    if openssh.CAN_BE_CONFINED:
        with helper.started(name, ssh_server, words) as server:
            return server.wait()
    # It runs as the caller, and each session goes inside. A Mac's sandbox listens at the host's own loopback.
    helper.give_up_root()
    command = ["/bin/sh", "-c", _SESSION, "sh", str(roots.COMMAND), "run", name, "--", "bash"]
    return ssh_server.serve(*words, command, ["PermitOpen localhost:* 127.0.0.1:* [::1]:*"])


VERB = Verb(
    sshd,
    "serve one SSH connection on the standard streams, for `ssh-config`",
    [
        NAME,
        argument("key", metavar="KEY", help="the client's public Ed25519 key"),
        argument("setting", metavar="SETTING", nargs="*", help="what the client would forward"),
    ],
    ["alpha AAAAC3NzaC1lZDI1NTE5AAAA... forwardagent=no forwardx11=no"],
    "ssh runs it for you.",
    needs_root=False,
)
