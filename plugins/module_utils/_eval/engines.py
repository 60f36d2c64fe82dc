"""The command that starts each engine, inside whatever the system offers around it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._base import system
from .._base.commands import find_program
from .._base.errors import KeylessError
from .._base.roots import OWN_BUBBLEWRAP, TOOLS
from .request import VARIABLE, Limits

_HERE = Path(__file__).resolve().parent
_PYODIDE = TOOLS / "pyodide/node_modules/pyodide"
_DENO_OPTIONS = (
    *("--no-prompt", "--no-config", "--no-lock", "--no-code-cache", "--no-remote", "--no-npm", "--cached-only"),
    *("--deny-write", "--deny-net", "--deny-env", "--deny-sys", "--deny-run", "--deny-ffi", "--deny-import"),
)
# Nothing can be made below /dev/null, so Deno keeps its caches in memory.
_DENO_ENVIRONMENT = {
    "HOME": "/nonexistent",
    **dict.fromkeys(("DENO_DIR", "TMPDIR"), "/dev/null/none"),
    **dict.fromkeys(("NO_COLOR", "DENO_NO_UPDATE_CHECK", "DENO_NO_PACKAGE_JSON"), "1"),
}
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")


@dataclass(frozen=True)
class Engine:
    name: str
    argv: Sequence[str]
    env: Mapping[str, str]
    #: What its guest program needs, besides the snippet.
    job: Mapping[str, object]
    #: Whether the kernel holds it to the memory limit, so that it need not be watched.
    limits_own_memory: bool = False


def prepare(name: str, limits: Limits) -> Engine:
    if name == "capsicum":
        return _capsicum(limits)
    engine = under_deno(name, limits)
    readable = [engine.argv[0], engine.argv[-1], *([str(_PYODIDE)] if name == "pyodide" else [])]
    return Engine(name, [*confinement(readable), *engine.argv], engine.env, engine.job)


def _capsicum(limits: Limits) -> Engine:
    if system.NAME != "freebsd":
        raise KeylessError("The engine capsicum needs FreeBSD. Here, --engine pyodide runs Python.")
    argv = [sys.executable, "-I", "-S", "-B", "-u", "-X", "utf8", str(_HERE / "guest.py")]
    return Engine("capsicum", argv, {}, {"memory": limits.memory}, limits_own_memory=True)


def under_deno(name: str, limits: Limits) -> Engine:
    """With Deno's own permissions, and nothing around them."""
    deno, pyodide = _deno(), Path(os.path.realpath(_PYODIDE))
    if not deno.exists() or (name == "pyodide" and not (pyodide / "pyodide.mjs").exists()):
        raise KeylessError(
            f"The engine {name} is not installed. Add {name} to {VARIABLE} for this host, and run site.yml."
        )
    job = {"pyodide": str(pyodide), "guest": (_HERE / "guest.py").read_text("utf-8")} if name == "pyodide" else {}
    reading = f"--allow-read={pyodide}" if job else "--deny-read"
    # V8's own ceiling must not be the lower one.
    heap = f"--v8-flags=--max-old-space-size={max(limits.memory >> 20, 64)}"
    argv = [os.path.realpath(deno), "run", *_DENO_OPTIONS, reading, heap, str(_HERE / "guest.js")]
    return Engine(name, argv, _DENO_ENVIRONMENT, job)


def _deno() -> Path:
    if system.NAME == "freebsd":
        return Path("/usr/local/bin/deno")
    arch = system.node_arch()
    build = f"darwin-{arch}" if system.NAME == "macos" else f"linux-{arch}-glibc"
    return TOOLS / "deno/node_modules/@deno" / build / "deno"


def confinement(readable: Sequence[str]) -> list[str]:
    """The words before a command that leave it only these files and the system's, and no network."""
    paths = [os.path.realpath(path) for path in readable]
    if system.NAME == "macos":
        return _seatbelt(paths)
    return _bubblewrap(paths) if system.NAME == "linux" else []


def _bubblewrap(readable: Sequence[str]) -> list[str]:
    program = str(OWN_BUBBLEWRAP) if OWN_BUBBLEWRAP.exists() else find_program("bwrap")
    if program is None:
        raise KeylessError("bubblewrap is not installed, and no engine runs without it. Run site.yml.")
    return [
        *(program, "--unshare-all", "--die-with-parent", "--hostname", "keyless", "--proc", "/proc", "--dev", "/dev"),
        *(word for path in _LIBRARIES for word in ("--ro-bind-try", path, path)),
        *(word for path in readable for word in ("--ro-bind", path, path)),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--"),
    ]


def _seatbelt(readable: Sequence[str]) -> list[str]:
    from .._systems.seatbelt import policy, render
    from .._systems.seatbelt.host import SANDBOX_EXEC

    return [SANDBOX_EXEC, "-p", render.render(policy.parse({"read": list(readable)}, tag="keyless:eval")).text]
