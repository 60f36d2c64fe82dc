"""The parts of the host's system that a sandbox on Linux sees, and the files of /etc that it has for itself."""

from __future__ import annotations

import glob
import os

from ..._base import roots
from ..._systems.runtimes import NODE_BIN

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
ENVIRONMENT = {
    "SHELL": "/bin/bash",
    "TMPDIR": "/tmp",
    # Trust what the host trusts.
    **dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "PIP_CERT"), _CERTIFICATES),
}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/sys/devices/system/cpu")
# Not all of /etc: files such as pip.conf and environment are world-readable, and can hold tokens.
_ETC = (
    *("alternatives", "fonts", "groff", "java-*", "ld.so.*", "localtime", "magic*", "maven/m2.conf", "maven/logging"),
    *("mime.types", "os-release", "debian_version", "perl", "protocols", "python3*", "services", "ssl/certs"),
    *("ssl/openssl.cnf", "terminfo", "timezone", "inputrc", "clojure*"),
)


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
    return [*_SYSTEM, str(NODE_BIN.parent), str(roots.TOOLS), str(roots.LIBRARY), *settings]


def in_place(path: str) -> tuple[str, str, str]:
    if path in _SYSTEM and os.path.islink(path):
        return "--symlink", os.readlink(path), path
    return "--ro-bind-try", path, path
