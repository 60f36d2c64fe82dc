"""The parts of the host's system that a sandbox on Linux sees, and the files of /etc that it has for itself."""

from __future__ import annotations

import fnmatch
import glob
import os
import re

from ..._base import roots
from ..._systems import openssh
from ..._systems.runtimes import NODE_BIN
from . import package_settings

ENVIRONMENT = {"SHELL": "/bin/bash", "TMPDIR": "/tmp"}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/sys/devices/system/cpu")
# Not all of /etc: files such as pip.conf and environment are world-readable, and can hold tokens.
_ETC = (
    *("alternatives", "fonts", "groff", "java-*", "ld.so.*", "localtime", "magic*", "maven/m2.conf", "maven/logging"),
    *("mime.types", "os-release", "debian_version", "perl", "protocols", "python3*", "services", "ssl/certs"),
    *("ssl/openssl.cnf", "terminfo", "timezone", "inputrc", "clojure*"),
    *("manpath.config", "papersize", "shells", "texmf", "xml"),
)
_AS_THEY_ARE = re.compile("|".join(map(fnmatch.translate, _ETC)))
# Not even as a package shipped them, since a company's own package may put its tokens there.
_MAY_HOLD_TOKENS = (
    *("apt", "*conda*", "default", "docker", "environment*", "git*", "gemrc", "maven/settings.xml", "*netrc", "*npmrc"),
    *("*pip.conf", "profile*", "ssh", "ssl/private", "uv", "wgetrc", "*yarnrc*"),
)
# No sandbox runs these, and each file adds to the time that a start takes.
_FOR_THE_HOST = ("apparmor*", "cron*", "grub.d", "init.d", "logcheck", "logrotate*", "pam*", "security", "systemd")


def etc_files(name: str, uid: int, gid: int, home: str) -> dict[str, str]:
    return {
        "passwd": f"root:x:0:0::/nonexistent:/bin/false\nagent:x:{uid}:{gid}::{home}:/bin/bash\n"
        "nobody:x:65534:65534::/nonexistent:/bin/false\n",
        "group": f"root:x:0:\nagent:x:{gid}:\nnogroup:x:65534:\n",
        "hosts": f"127.0.0.1 localhost {name}\n::1 ip6-localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "bash.bashrc": f"PS1='[{name} \\W]\\$ '\n",
    }


def host_paths() -> list[str]:
    """What every sandbox can read, each in its usual place."""
    settings = [path for name in _ETC for path in sorted(glob.glob(f"/etc/{name}"))]
    shipped = package_settings.names((*_ETC, *_MAY_HOLD_TOKENS, *_FOR_THE_HOST, *etc_files("", 0, 0, "")))
    own = (NODE_BIN.parent, openssh.RUNTIME, roots.TOOLS, roots.LIBRARY, package_settings.COPIES)
    return [*_SYSTEM, *map(str, own), *settings, *(f"/etc/{name}" for name in shipped)]


def in_place(path: str) -> tuple[str, str, str]:
    if path in _SYSTEM and os.path.islink(path):
        return "--symlink", os.readlink(path), path
    name = path.removeprefix("/etc/")
    if name != path and not _AS_THEY_ARE.match(name):
        # A link costs far less than a mount.
        return "--symlink", f"{package_settings.COPIES}/{name}", path
    return "--ro-bind-try", path, path
