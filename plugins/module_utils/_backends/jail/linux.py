"""Linux builds in a jail, under FreeBSD's Linuxulator: their installation in an image, and what they need to run."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._base import state, trees
from ..._base.errors import KeylessError
from ..._model.sandbox import Sandbox
from ..._systems.bastille import inside
from . import store

#: A Linux program looks for each path here first.
ROOT = "/compat/linux"
#: Under store.TOOLS.
DIRECTORY = "linux"
NODE_BIN = f"{store.TOOLS}/{DIRECTORY}/.runtime/bin"
#: npm would ask /usr/bin/ldd, which is FreeBSD's, and then leave out every package that is built for glibc.
NPM_ENVIRONMENT = {"NPM_CONFIG_LIBC": "glibc"}
_LOADER = f"{ROOT}/lib64/ld-linux-x86-64.so.2"
_CHANNEL = "https://conda.anaconda.org/conda-forge"
# It lies in the image, so that a jail that keeps an older image is still described truly.
_RECEIPT = "/var/db/keyless-linux.json"
FORMAT: state.Format[frozenset[str]] = state.Format(
    lambda titles: {"components": sorted(titles)}, lambda stored: frozenset(map(str, stored["components"]))
)
# Its arguments are a URL, a checksum and options for tar. A .conda file is a zip around a compressed archive.
_UNPACK = """set -e -o pipefail
fetch -q -o /tmp/package.conda "$1"
sha256 -q -c "$2" /tmp/package.conda >/dev/null || { echo "$1 has another checksum than the pinned one."; exit 1; }
shift 2
tar -xOf /tmp/package.conda 'pkg-*.tar.zst' | tar -xof - "$@"
rm /tmp/package.conda
"""


def installed(root: Path) -> frozenset[str] | None:
    """The components that are Linux builds in this jail. None if it is not set up for any Linux program."""
    with contextlib.suppress(KeylessError):
        return FORMAT.parse(trees.read_file(root, _RECEIPT) or b"", _RECEIPT)
    return None


def note_installed(name: str, titles: Collection[str]) -> None:
    inside.write_file(name, _RECEIPT, FORMAT.text(frozenset(titles)).encode())


def as_installed(sandbox: Sandbox, titles: Collection[str] | None) -> Sandbox:
    """The sandbox with each component in the build that its jail has."""
    moved = {
        each.title: replace(
            each, node=NODE_BIN, npm=each.npm and f"{DIRECTORY}/{each.npm}", env={**NPM_ENVIRONMENT, **each.env}
        )
        for each in sandbox.linux_builds
        if each.title in (titles or ())
    }
    return replace(sandbox, components=tuple(moved.get(each.title, each) for each in sandbox.components))


def parameters(root: Path) -> dict[str, tuple[str, ...]]:
    """Programs find their own file through /proc, and the names of their open files through /dev/fd."""
    kinds = (("linprocfs", "proc", "ro"), ("fdescfs", "dev/fd", "rw,linrdlnk"))
    return {"mount": tuple(f"{kind} {root}{ROOT}/{path} {kind} {options} 0 0" for kind, path, options in kinds)}


def has_libraries(name: str) -> bool:
    """A package may have brought them."""
    return "present" in inside.run(name, ["sh", "-c", 'test ! -e "$1" || echo present', "sh", _LOADER])


def install_runtime(name: str, runtime: Mapping[str, Any], environment: Mapping[str, str], timeout: float) -> None:
    def unpack(packages: Sequence[Mapping[str, str]], target: str, *options: str) -> None:
        inside.run(name, ["mkdir", "-p", target])
        for each in packages:
            words = [f"{_CHANNEL}/{each['file']}", each["sha256"], "-C", target, *options]
            inside.run(name, ["sh", "-c", _UNPACK, "sh", *words], environment=environment, timeout=timeout)

    prefix = NODE_BIN.removesuffix("/bin")
    libraries = ("--strip-components", "1", "lib/*.so*")
    if not has_libraries(name):
        unpack(runtime["glibc"], f"{ROOT}/lib64", "--strip-components", "3", "x86_64-conda-linux-gnu/sysroot/lib64")
        unpack(runtime["compiler_libraries"], f"{ROOT}/lib64", *libraries)
    else:
        # Node needs newer ones than a package brings.
        unpack(runtime["compiler_libraries"], f"{prefix}/lib", *libraries)
    unpack(runtime["node"], prefix, "--exclude", "^share", "--exclude", "*.a")
    inside.run(name, ["mkdir", "-p", f"{ROOT}/proc", f"{ROOT}/dev/fd"])
