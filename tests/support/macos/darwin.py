"""Makes a Python of the simulated Mac look like a Mac's: the system's, and LiteLLM's.

The probe of `keyless verify`, and no other program, also gets the refusals that the model of Seatbelt predicts.
"""

import _socket
import errno
import json
import os
import resource
import select
import signal
import sys
import types

from .commands import PROCESSES, STATE

# While this exists, the model refuses nothing.
SEATBELT_OFF = STATE / "seatbelt-off"
CLONED = STATE / "cloned"
# The beginnings of names that these modules lack on a Mac.
ONLY_ON_LINUX = {
    os: (
        *("O_PATH", "O_TMPFILE", "O_NOATIME", "P_PIDFD", "pidfd_", "memfd_", "eventfd", "pipe2", "splice", "waitid"),
        *("getxattr", "setxattr", "listxattr", "removexattr", "getres", "setres", "fdatasync", "copy_file_range"),
        *("sched_getaffinity", "sched_setaffinity", "posix_fa", "unshare", "setns", "getrandom"),
    ),
    resource: ("prlimit",),
    select: ("epoll", "EPOLL"),
    signal: ("pidfd_", "sigwaitinfo", "sigtimedwait", "SIGRT"),
    _socket: ("SO_PEERCRED", "SO_PASSCRED", "SO_BINDTODEVICE", "TCP_KEEPIDLE", "TCP_USER_TIMEOUT", "SOCK_CLOEXEC"),
}


def pretend():
    # The installers must choose builds that run here.
    if "/.install-" in sys.executable or "get_interpreter_info" in str(getattr(sys, "orig_argv", "")):
        return
    sys.platform = "darwin"
    uname = os.uname_result(("Darwin", os.uname().nodename, "24.5.0", "Darwin Kernel Version 24.5.0", "arm64"))
    os.uname = lambda: uname
    for module, beginnings in ONLY_ON_LINUX.items():
        for name in [name for name in vars(module) if name.startswith(beginnings)]:
            delattr(module, name)
    os.__all__[:] = [name for name in os.__all__ if hasattr(os, name)]
    proxies = sys.modules["_scproxy"] = types.ModuleType("_scproxy")
    proxies._get_proxies, proxies._get_proxy_settings = dict, lambda: {"exclude_simple": False}
    sys.addaudithook(hide_proc)


def hide_proc(event, arguments):
    """What is left of it, /proc/self, is only for the loader and for native programs."""
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(arguments[0]))


def profile_in_force():
    record = STATE / f"profile-{os.getgid()}.json"
    if not sys.argv[0].endswith("probe_macos.py") or not record.exists() or SEATBELT_OFF.exists():
        return None
    from sbpl import Profile

    profile = Profile(*json.loads(record.read_text()))

    def audit(event, arguments):
        for operation, request in requests(event, arguments):
            if not profile.allows(operation, **request):
                raise PermissionError(errno.EPERM, "Operation not permitted")

    def stat(path, real=os.stat, **options):
        audit("stat", (path,))
        return real(path, **options)

    sys.addaudithook(audit)
    os.stat = stat
    return profile


def requests(event, arguments):
    if event == "open" and isinstance(arguments[0], str):
        path = os.path.realpath(arguments[0]).replace("/dev/pts/", "/dev/ttys")
        if not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            yield "file-read-data", {"path": path}
        elif not os.path.lexists(path):
            yield "file-write-create", {"path": path}
        # A directory gets EISDIR before Seatbelt is asked.
        elif not os.path.lexists(f"{path}/."):
            yield "file-write-data", {"path": path}
    elif event == "stat" and isinstance(arguments[0], str):
        yield "file-read-metadata", {"path": os.path.realpath(arguments[0])}
    elif event in ("socket.connect", "socket.sendto", "socket.bind"):
        operation, side = ("network-inbound", "local") if event == "socket.bind" else ("network-outbound", "remote")
        address, protocol = arguments[1], "udp" if event == "socket.sendto" else "tcp"
        is_path = isinstance(address, str)
        yield operation, {"path": address} if is_path else {side: f"{protocol}:{address[0]}:{address[1]}"}
    elif event == "os.kill":
        yield "signal", {"target": "same-sandbox" if arguments[0] == os.getpid() else "others"}


def patch_ctypes(ctypes):
    profile = profile_in_force()

    def allows(operation, **request):
        return profile is None or profile.allows(operation, **request)

    class System:
        def bootstrap_look_up(self, _port, name, _result):
            return 0 if allows("mach-lookup", name=name.decode()) else 1100

        def sysctl(self, name, _count, buffer, size, _new, _new_size):
            if list(name) == [1, 1] and allows("sysctl-read", name="kern.ostype"):
                data = b"Darwin"
            elif name[1] == 49 and (
                allows("sysctl-read", name="kern.procargs2") or allows("process-info-pidinfo", target="others")
            ):
                data = (PROCESSES / f"{name[2]}/environ").read_bytes() if os.getuid() == 0 else self.decoy(name[2])
                if os.getuid() == 0:
                    (STATE / f"environment-{name[2]}").write_bytes(data)
            else:
                ctypes.set_errno(errno.EPERM)
                return -1
            buffer[: len(data)], size._obj.value = data, len(data)
            return 0

        def decoy(self, pid):
            # Linux would also want the same group, so this is what root read.
            return (STATE / f"environment-{pid}").read_bytes()

        def fclonefileat(self, descriptor, _directory, target, _flags):
            source = PROCESSES / f"self/fd/{descriptor}"
            with open(target, "xb") as file, CLONED.open("a") as log:
                file.write(source.read_bytes())
                print(os.readlink(source), file=log)
            return 0

    class Port(ctypes.c_uint):
        @classmethod
        def in_dll(cls, _library, _name):
            return cls()

    real = ctypes.CDLL
    ctypes.CDLL = lambda name, *words, **options: real(name, *words, **options) if name else System()
    ctypes.c_uint = Port
