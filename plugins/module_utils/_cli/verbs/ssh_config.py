"""`keyless ssh-config`."""

from __future__ import annotations

import argparse
import os
import pwd
import re

from ..._base import files, roots
from ..._base.errors import KeylessError
from ..._gate import store
from ..._systems import openssh
from .. import helper
from ..output import say
from ..verb import Verb, argument

# sshd takes no login without a key. This one opens nothing else, so it needs no passphrase.
_KEY = ".ssh/keyless_ed25519"
# Any login shell can read it between single quotes. It hands on what `keyless sshd` needs to know of the client.
_CONNECT = (
    f'k="$HOME/{_KEY}"; [ -f "$k" ] || {{ mkdir -pm 700 "$HOME/.ssh"; '
    'ssh-keygen -q -t ed25519 -N "" -f "$k" </dev/null >/dev/null; }; '
    'exec {through}{keyless} sshd %n $(cut -d" " -f2 "$k.pub") '
    '$(ssh -GT %n | grep -oE "^(forwardagent (yes|no)|identityagent none|forwardx11 no)$|^remoteforward" | tr " " =)'
)
# Every name is listed. With a pattern, a hostile git URL could put its own words in the place of %n.
_LINES = f"""\
# From `keyless ssh-config`. Keep it above any `Host *`, since ssh takes the first value that it finds.
Host {{hosts}}
  User {{user}}
  ProxyCommand /bin/sh -c '{{connect}}'
  IdentityFile "${{{{HOME}}}}/{_KEY}"
  IdentitiesOnly yes
  PreferredAuthentications publickey
  IdentityAgent none
  ForwardAgent no
  ForwardX11 no
  StrictHostKeyChecking accept-new
  UserKnownHostsFile /dev/null
  LogLevel ERROR
Host *"""


def ssh_config(options: argparse.Namespace) -> int:
    if options.via is not None and not re.fullmatch(r"\w[\w.@:/-]*", options.via, re.ASCII):
        options.refuse("--via takes one word, such as me@host. Put a port or a key in that host's own lines")
    helper.give_up_root()
    known = (files.read_text(store.NAMES) or "").split()
    listing = f"There are: {', '.join(known)}." if known else "Declare one and run site.yml."
    for name in (name for name in options.name if name not in known):
        raise KeylessError(f"There is no sandbox {name!r} on this host. {listing}")
    if not known:
        raise KeylessError(f"There is no sandbox on this host. {listing}")
    through = f"ssh -T -a -x -o ClearAllForwardings=yes -o RemoteCommand=none {options.via} " if options.via else ""
    connect = _CONNECT.replace("{through}", through).replace("{keyless}", str(roots.COMMAND))
    user = "agent" if openssh.CAN_BE_CONFINED else pwd.getpwuid(os.getuid()).pw_name
    say(_LINES.format(hosts=" ".join(f"{name}.keyless" for name in options.name or known), user=user, connect=connect))
    return 0


VERB = Verb(
    ssh_config,
    "print the lines that make `ssh NAME.keyless` work",
    [
        argument("name", metavar="NAME", nargs="*", help="every sandbox, if left out"),
        argument("--via", metavar="HOST", help="for another machine, which reaches this one with `ssh HOST`"),
    ],
    ["> ~/.ssh/keyless.conf", "alpha --via me@hydra"],
    "Make `Include keyless.conf` the first line of ~/.ssh/config. Print the lines again after you add a sandbox.",
    needs_root=False,
)
