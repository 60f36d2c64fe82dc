"""Pinned programs in directories of their own: conda-forge environments and npm projects."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._base import files, roots
from .._base.commands import SYSTEM_PATH, SYSTEM_PYTHON, run
from .._base.files import Entry

RUNTIMES = roots.PROGRAMS / "runtimes"
NODE_BIN = RUNTIMES / "node" / "bin"

_INSTALL_WITH_RATTLER = """
import asyncio, os, sys
from pathlib import Path
from rattler import Gateway, VirtualPackage, install, solve

async def main(cache, prefix, *specs):
    packages = await solve(
        ["conda-forge"], specs, gateway=Gateway(cache_dir=cache), virtual_packages=VirtualPackage.detect()
    )
    await install(packages, prefix, cache_dir=Path(cache), show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash a normal exit
"""


def system_trust() -> dict[str, str]:
    """npm and uv bring their own list of authorities, which lacks one that the host's owner has added."""
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    names = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS") if os.path.exists(bundle) else ()
    return {name: os.environ.get(name, bundle) for name in names}


def receipt(prefix: Path, inputs: object) -> Entry:
    """Written last, so that it marks a complete installation of `inputs`."""
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    return Entry(prefix / ".keyless-receipt", digest + "\n")


def incomplete(root: Path, wanted: Mapping[str, Any]) -> dict[Path, Any]:
    """Those of the wanted installations under `root` that have no matching receipt."""
    prefixes = {root / name: inputs for name, inputs in wanted.items()}
    return {prefix: inputs for prefix, inputs in prefixes.items() if not files.is_current(receipt(prefix, inputs))}


def install_conda(prefix: Path, specs: Sequence[str], installer_requirements: str) -> None:
    unpack_conda(prefix, specs, installer_requirements)
    files.write(receipt(prefix, specs))


def unpack_conda(prefix: Path, specs: Sequence[str], installer_requirements: str) -> None:
    files.make_parents(prefix)
    for of_a_killed_run in prefix.parent.glob(".install-*"):
        files.remove(of_a_killed_run)
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".install-") as scratch:
        python = f"{scratch}/venv/bin/python"
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(installer_requirements)
        run([SYSTEM_PYTHON, "-m", "venv", f"{scratch}/venv"])
        run([python, "-m", "pip", "install", "--require-hashes", "--only-binary=:all:", "-r", str(requirements)])
        files.remove(prefix)
        run([python, "-c", _INSTALL_WITH_RATTLER, f"{scratch}/cache", str(prefix), *specs])


def install_npm(prefix: Path, project: Mapping[str, str], node_bin: Path = NODE_BIN) -> None:
    """Install the project that `files` describe. No package's install script runs."""
    files.remove(prefix)
    files.write_all(Entry(prefix / name, text) for name, text in project.items())
    verb = "ci" if "package-lock.json" in project else "install"
    run(
        [str(node_bin / "npm"), verb, "--ignore-scripts", "--no-audit", "--no-fund"],
        env={"PATH": f"{node_bin}:{SYSTEM_PATH}", **system_trust()},
        cwd=prefix,
    )
    files.write(receipt(prefix, project))
