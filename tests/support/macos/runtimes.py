"""The real installers run. What they install is then made to run here, and to take this for a Mac."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .commands import STAND_INS, program, run

# It outlives the test host.
CACHE = "/root/.cache/simulated-mac"
_IMPORT = f"""
def _as_on_a_mac():
    import sys
    sys.path.append("{STAND_INS}")
    from macos import darwin
    return darwin
"""
_VENV = """
import pathlib, sys, venv
from macos import commands
venv.main()
if "/.install-" in sys.argv[1]:
    commands.program(pathlib.Path(sys.argv[1], "bin/python"), "installer", "runtimes")
"""
# A Mac's program in an npm project, and the Linux build that takes its place.
TWINS = {
    "claude-code": ("@anthropic-ai/claude-code-darwin-arm64/claude", "@anthropic-ai/claude-code-linux-x64/claude"),
    "deno": ("@deno/darwin-arm64/deno", "@deno/linux-x64-glibc/deno"),
}
_MACH_O_FOR_ARM64 = bytes.fromhex("cffaedfe0c000001")


def with_rattler(requirements, script, *words):
    """Runs a script beside the product's own installer, and returns its output."""
    uv = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", sys.executable, "--with-requirements"]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as lock:
        print(requirements, file=lock, flush=True)
        return run(*uv, lock.name, "python", "-c", script, *words, stdout=subprocess.PIPE, text=True).stdout


def _append(path, text):
    with path.open("a") as file:
        file.write(text)


def _pretend(library, first_module):
    for settings in library.glob("_sysconfigdata__linux_*.py"):
        settings.with_name(settings.name.replace("__linux_", "__darwin_")).symlink_to(settings.name)
    _append(library / first_module, f"{_IMPORT}_as_on_a_mac().pretend()\n")


def make_system_python(prefix):
    library = prefix / "lib/python3.9"
    # Not sitecustomize, since the product passes -S.
    _pretend(library, "os.py")
    _append(library / "ctypes/__init__.py", f"{_IMPORT}_as_on_a_mac().patch_ctypes(_sys.modules[__name__])\n")
    (library / "venv/__main__.py").write_text(_VENV)
    run(prefix / "bin/python", "-m", "compileall", "-q", STAND_INS / "macos", STAND_INS / "sbpl")


def installer(option, *words):
    python = f"{sys.argv[0]}3"
    if option == "-m":
        os.execv(python, [python, option, *words])
    script, _cache, prefix, *specs = words
    run(python, option, script, CACHE, prefix, *specs)
    for library in Path(prefix).glob("lib/python3.??"):
        _pretend(library, "sitecustomize.py")
    if Path(prefix, "bin/node").exists():
        Path(prefix, "bin/node").rename(Path(prefix, "bin/linux-node"))
        program(Path(prefix, "bin/node"), "node", "runtimes")


def node(*words):
    real = Path(sys.argv[0]).with_name("linux-node")
    command = [real, "--require", STAND_INS / "macos/darwin.cjs", *words]
    if words[1:2] != ("ci",) or Path.cwd().name not in TWINS:
        os.execv(real, command)
    run(*command)
    for_a_mac, for_linux = (Path("node_modules", name) for name in TWINS[Path.cwd().name])
    with for_a_mac.open("rb") as file:
        assert file.read(8) == _MACH_O_FOR_ARM64
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(name, scratch)
        run(real, *words, cwd=scratch)
        shutil.copyfile(scratch / for_linux, for_a_mac)
