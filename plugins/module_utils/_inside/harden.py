"""On Linux: what keeps a sandbox from the host's Unix sockets. It binds this process and all that it starts.

To allow any Unix socket, srt must leave out its whole system call filter. The rest of that is put back here.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

#: No Unix socket can be made.
BANNED = "banned"
#: Landlock refuses each one that a process outside the sandbox has made.
OWN_ONLY = "own only"
#: Any one that the sandbox can see is open to it.
VISIBLE = "visible"

_LIBC = ctypes.CDLL(None, use_errno=True)
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_REFER, _RESOLVE_UNIX = 1 << 13, 1 << 16
_SCOPE_SIGNAL = 1 << 1
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x50000
_MASKED_EQUAL = 7
_CLONE_NEWUSER, _AF_UNIX, _SOCK_DGRAM = 0x10000000, 1, 2


class _Comparison(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("how", ctypes.c_int), ("mask", ctypes.c_uint64), ("value", ctypes.c_uint64))


def kernel_tells_sockets_apart() -> bool:
    """From Linux 7.1, if Landlock is switched on."""
    return bool(_LIBC.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1) >= 9)


def apply(sockets: str) -> None:
    if sockets == BANNED:
        # srt's filter is in force. It lets a pair of datagram sockets through, which can send to any path.
        # The mask covers SOCK_RAW too, which the kernel takes for the same.
        pair = ((0, 0xFFFFFFFF, _AF_UNIX), (1, 0xE, _SOCK_DGRAM))
        _filter([("socketpair", errno.EPERM, pair)])
        return
    # In a user namespace of its own, a process could shed the read-only mounts.
    new_user = ((0, _CLONE_NEWUSER, _CLONE_NEWUSER),)
    _filter(
        [
            *((call, errno.EPERM, new_user) for call in ("unshare", "clone")),
            # Its flags are out of a filter's sight. With this error, programs fall back on `clone`.
            ("clone3", errno.ENOSYS, ()),
            *((call, errno.EPERM, ()) for call in ("setns", "io_uring_setup", "io_uring_enter", "io_uring_register")),
        ]
    )
    if sockets == OWN_ONLY:
        _refuse_outside_sockets()


def _filter(refusals: list[tuple[str, int, tuple[tuple[int, int, int], ...]]]) -> None:
    """Each is a call, its error, and the arguments that must match, as (index, mask, value)."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    results = []
    for call, error, arguments in refusals:
        each = (_Comparison(index, _MASKED_EQUAL, mask, value) for index, mask, value in arguments)
        tests = (_Comparison * len(arguments))(*each)
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        results.append(seccomp.seccomp_rule_add_array(rules, _FAIL_WITH | error, number, len(arguments), tests))
    if failure := -min(*results, seccomp.seccomp_load(rules)):
        raise OSError(failure, f"The system call filter was not loaded: {os.strerror(failure)}")


def _refuse_outside_sockets() -> None:
    def call(number: int, *arguments: object) -> int:
        if (result := _LIBC.syscall(number, *arguments)) < 0:
            raise OSError(ctypes.get_errno(), f"Landlock was not put in force: {os.strerror(ctypes.get_errno())}")
        return int(result)

    # The scope keeps a careless `pkill` from srt's relays to the gate.
    handled = struct.pack("=3Q", _REFER | _RESOLVE_UNIX, 0, _SCOPE_SIGNAL)
    ruleset, top = call(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0), os.open("/", os.O_PATH)
    # Any ruleset forbids moving a file to another directory, unless it says otherwise.
    call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", _REFER, top), 0)
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    os.close(top)
