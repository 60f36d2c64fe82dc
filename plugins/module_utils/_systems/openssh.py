"""Where OpenSSH's server is. Nothing of ours makes it listen."""

from __future__ import annotations

from .._base import system
from .runtimes import RUNTIMES

RUNTIME = RUNTIMES / "openssh"
#: Debian's openssh-server would open port 22 on the host. FreeBSD and macOS come with the programs.
ENVIRONMENTS = {RUNTIME.name: ["openssh ==10.5p1"]} if system.NAME == "linux" else {}
SSHD = str(RUNTIME / "bin/sshd") if system.NAME == "linux" else "/usr/sbin/sshd"
SFTP_SERVER = str(RUNTIME / "libexec/sftp-server") if system.NAME == "linux" else "/usr/libexec/sftp-server"
#: On a Mac, sshd puts a part of itself under Seatbelt, whose profiles do not nest.
CAN_BE_CONFINED = system.NAME != "macos"
