"""The system calls of FreeBSD that Python does not wrap."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import stat
import sys
from typing import Any

# Without fdescfs nothing lists them, and each new one takes the lowest free number.
_OWN_DESCRIPTORS = range(3, 128)
_LIBC = ctypes.CDLL(None, use_errno=True)
_P_PID = 0
_SPROTECT, _REAP_ACQUIRE, _REAP_KILL, _NO_NEW_PRIVS_CTL = 1, 2, 6, 19


def _checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _procctl(command: int, data: Any) -> None:
    _checked(_LIBC.procctl(_P_PID, ctypes.c_int64(os.getpid()), command, data))


def enter_jail(jid: int) -> None:
    """Only for a forked child. It can import nothing afterwards, since the files would be the jail's."""
    sys.meta_path.clear()
    # The kernel refuses a process that has a directory open, as its parent may for a lock.
    for descriptor in _OWN_DESCRIPTORS:
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                os.close(descriptor)
    _checked(_LIBC.jail_attach(jid))


def forbid_new_privileges() -> None:
    """Set-uid programs then run without their privileges, in this process and all below it."""
    _procctl(_NO_NEW_PRIVS_CTL, ctypes.byref(ctypes.c_int(1)))


def survive_a_shortage() -> None:
    """A host that runs out of memory then kills another process than this one."""
    _procctl(_SPROTECT, ctypes.byref(ctypes.c_int(1)))


def read_table(name: str, *numbers: int) -> bytes:
    """A sysctl that holds records. `numbers` go behind its name."""
    path, length = (ctypes.c_int * 24)(), ctypes.c_size_t(24)
    _checked(_LIBC.sysctlnametomib(name.encode(), path, ctypes.byref(length)))
    depth = length.value + len(numbers)
    path[length.value : depth] = list(numbers)
    # Asking for the size first would cost as much as the reading.
    room = 1 << 18
    while True:
        table, size = ctypes.create_string_buffer(room), ctypes.c_size_t(room)
        result = _LIBC.sysctl(path, depth, table, ctypes.byref(size), None, ctypes.c_size_t(0))
        # Some tables end early without an error.
        if (result == 0 and size.value < room - 4096) or (result != 0 and ctypes.get_errno() != errno.ENOMEM):
            _checked(result)
            return ctypes.string_at(table, size.value)
        room *= 4


def jail_name(jid: int) -> str:
    """Empty if the jail has ended."""
    name = ctypes.create_string_buffer(256)
    buffers = (ctypes.create_string_buffer(b"jid"), ctypes.c_int(jid), ctypes.create_string_buffer(b"name"), name)
    vectors = [number for each in buffers for number in (ctypes.addressof(each), ctypes.sizeof(each))]
    _LIBC.jail_get((ctypes.c_size_t * len(vectors))(*vectors), len(buffers), 0)
    return name.value.decode(errors="replace")


def rctl_rules(subject: str) -> str:
    """As rctl(8) prints them."""
    asked, rules = ctypes.create_string_buffer(subject.encode()), ctypes.create_string_buffer(4096)
    _checked(_LIBC.rctl_get_rules(asked, ctypes.c_size_t(len(asked)), rules, ctypes.c_size_t(len(rules))))
    return rules.value.decode().replace(",", "\n")


def adopt_orphans() -> None:
    # It fails only if this process does so already.
    with contextlib.suppress(OSError):
        _procctl(_REAP_ACQUIRE, None)


def kill_descendants() -> None:
    # struct procctl_reaper_kill: the signal, and nineteen fields that may be zero.
    request = (ctypes.c_int * 20)(signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        _procctl(_REAP_KILL, request)
    # Left to init, they would linger and count against the jail's processes.
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
