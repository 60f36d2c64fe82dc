"""Each stand-in by the name of its program."""

import os
import sys

from . import history, jails, pf, system, zfs
from .state import Exit

PROGRAMS = {
    **{each.__name__: each for each in (history.zfs, zfs.zpool, pf.pfctl, jails.jail, jails.jls, jails.jexec)},
    **{each.__name__: each for each in (jails.mount, jails.umount, system.ifconfig, system.route, system.sysctl)},
    **{each.__name__: each for each in (system.sysrc, system.devfs, system.kldload, system.bastille, system.pw)},
    "rctl": jails.rctl,
    "daemon": system.daemon,
    "rm": system.rm,
    "freebsd-version": system.freebsd_version,
    **dict.fromkeys(("sockstat", "chflags", "pkill", "tmux"), system.nothing),
}


def call(argv, stdin):
    """The status, the output and the errors. `stdin` is called if the program reads it."""
    try:
        return 0, PROGRAMS[argv[0]](argv[1:], stdin), ""
    except Exit as end:
        return end.status, end.stdout, end.stderr


def main():
    if os.path.basename(sys.argv[0]) == "pfctl" and not os.path.exists("/dev/pf"):
        sys.exit("pfctl: /dev/pf: No such file or directory")
    status, output, errors = call([os.path.basename(sys.argv[0]), *sys.argv[1:]], sys.stdin.read)
    sys.stdout.write(output)
    sys.stderr.write(errors)
    return status
