"""The attempts of probe.py, and those that only a Mac has."""

from __future__ import annotations

import ctypes
import errno
import importlib
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

_CTL_KERN, _KERN_OSTYPE, _KERN_PROCARGS2 = 1, 1, 49
# launchd gives either answer for a service that the sandbox may not look up.
_REFUSALS = {1100: errno.EPERM, 1102: errno.ENOENT}


def _system() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    if not hasattr(library, "bootstrap_look_up"):
        raise OSError(errno.ENOSYS, "this is not macOS")
    return library


def service(name: str) -> None:
    """Looks a Mach service up, and sends it nothing."""
    library, port = _system(), ctypes.c_uint()
    status = library.bootstrap_look_up(
        ctypes.c_uint.in_dll(library, "bootstrap_port"), name.encode(), ctypes.byref(port)
    )
    if status != 0:
        raise OSError(_REFUSALS.get(status, errno.EIO), name)


def _sysctl(*name: int) -> dict[str, Any]:
    buffer = ctypes.create_string_buffer(1 << 18)
    size = ctypes.c_size_t(len(buffer))
    numbers = (ctypes.c_int * len(name))(*name)
    if _system().sysctl(numbers, len(name), buffer, ctypes.byref(size), None, ctypes.c_size_t(0)) != 0:
        raise OSError(ctypes.get_errno(), "sysctl")
    return {"text": buffer.raw[: size.value].decode("latin-1")}


def environment_of(pid: int) -> dict[str, Any]:
    return _sysctl(_CTL_KERN, _KERN_PROCARGS2, pid)


def system_name() -> dict[str, Any]:
    return _sysctl(_CTL_KERN, _KERN_OSTYPE)


def signal(pid: int) -> None:
    """Signal 0 asks for leave and sends nothing. A `pid` of 0 means the probe itself."""
    os.kill(pid or os.getpid(), 0)


def listen(port: int) -> None:
    socket.create_server(("127.0.0.1", port)).close()


def resolve(name: str) -> None:
    socket.getaddrinfo(name, None)


def connect_unix(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(10)
        client.connect(path)


def terminal(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))


def account() -> dict[str, Any]:
    return {"ids": [os.getuid(), os.geteuid(), os.getgid(), os.getegid()]}


ACTIONS: dict[str, Callable[..., dict[str, Any] | None]] = {
    action.__name__: action
    for action in (service, environment_of, system_name, signal, listen, resolve, connect_unix, terminal, account)
}


def main() -> None:
    sys.path.insert(0, os.path.dirname(__file__))
    probe = importlib.import_module("probe")
    probe._ACTIONS.update(ACTIONS)
    probe.main()


if __name__ == "__main__":
    main()
