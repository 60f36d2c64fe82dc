"""LiteLLM with its Prisma client and engine. An upgrade is built beside the running release, which it leaves alone."""

from __future__ import annotations

import hashlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base import commands, files, state
from .._base.changes import Run
from .._base.commands import SYSTEM_PATH, find_program
from .._base.files import Entry
from .._systems import runtimes
from . import layout

RECEIPT_FORMAT = state.of_keys()
# One Python for every host, so that one hash lock serves them all.
PYTHON = ["python ==3.12.15", "uv ==0.12.21"]
BYTECODE = layout.HOME / "bytecode"


@dataclass(frozen=True)
class Release:
    root: Path

    @property
    def python(self) -> Path:
        return self.root / "venv/bin/python"

    @property
    def npm_project(self) -> Path:
        return self.root / "engine"

    @property
    def engine(self) -> Path:
        return self.root / "wasm-engine"

    @property
    def receipt(self) -> Path:
        return self.root / "release.json"


def ensure(run: Run, sources: Mapping[str, str]) -> Release:
    """A release is named for all that goes into it."""
    requirements, engine_files = sources["requirements.txt"], {name: sources[name] for name in layout.ENGINE_FILES}
    inputs = [runtimes.receipt(layout.RUNTIME, PYTHON).text, requirements, engine_files]
    release = Release(layout.RELEASES / hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:12])
    run.write([files.directory(layout.HOME, 0o700, layout.PROXY, layout.PROXY)])
    if RECEIPT_FORMAT.load(release.receipt) is None and run.does(f"install {release.root}"):
        _install(release, requirements, engine_files)
    run.write([Entry(release.root / name, sources[name]) for name in layout.SCRIPTS])
    return release


def remove_others(run: Run, release: Release) -> None:
    for root in sorted(layout.RELEASES.glob("*")):
        if root != release.root and run.does(f"remove {root}"):
            files.remove(root)
            # Root follows no path in a directory that the proxy can write.
            commands.run(["rm", "-rf", f"{BYTECODE}{root}"], **layout.as_account(layout.PROXY))


def python_environment() -> dict[str, str]:
    # The programs belong to root, so bytecode goes elsewhere. Compiling all of it in advance would take a minute.
    return {"HOME": str(layout.HOME), "TMPDIR": "/tmp", "PYTHONPYCACHEPREFIX": str(BYTECODE)}


def _install(release: Release, requirements: str, engine_files: Mapping[str, str]) -> None:
    files.remove(release.root)
    files.write(Entry(release.root / "requirements.txt", requirements))
    uv = [str(layout.RUNTIME / "bin/uv"), "--no-config"]
    commands.run([*uv, "venv", "--python", str(layout.RUNTIME / "bin/python"), str(release.root / "venv")])
    strictly = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--link-mode=copy"]
    commands.run(
        [*uv, "pip", "install", "--python", str(release.python), *strictly, "-r", "requirements.txt"],
        env=runtimes.system_trust(),
        cwd=release.root,
    )
    files.remove(release.root / "venv/.lock")  # uv leaves it writable by all.
    runtimes.install_npm(release.npm_project, engine_files)
    node = shlex.join([str(runtimes.NODE_BIN / "node"), str(release.npm_project / "engine.cjs")])
    files.write(Entry(release.engine, f'#!/bin/sh\nexec {node} "$@"\n', 0o755))
    _generate_client(release)
    files.write(Entry(release.receipt, RECEIPT_FORMAT.text({})))


def _generate_client(release: Release) -> None:
    (packages,) = release.root.glob("venv/lib/python*/site-packages")
    lines = (packages / "litellm/proxy/schema.prisma").read_text(encoding="utf-8").splitlines(keepends=True)
    # With binaryTargets, Prisma would fetch engines for four other systems.
    schema = Entry(release.root / "schema.prisma", "".join(line for line in lines if "binaryTargets" not in line))
    files.write(schema)
    # The generator is downloaded code, so it does not run as root.
    outputs = [str(packages / "prisma"), str(release.npm_project)]
    commands.run(["chown", "-R", "-h", layout.PROXY, *outputs])
    try:
        command = [str(release.python), "-m", "prisma", "generate", "--schema", str(schema.path)]
        commands.run(command, env=_generator_environment(release), **layout.as_account(layout.PROXY))
    finally:
        commands.run(["chown", "-R", "-h", "0:0", *outputs])
        commands.run(["chmod", "-R", "go-w", *outputs])


def _generator_environment(release: Release) -> dict[str, str]:
    modules = release.npm_project / "node_modules"
    engines = json.loads((modules / "@prisma/engines-version/package.json").read_text(encoding="utf-8"))
    return {
        **python_environment(),
        "PATH": f"{release.python.parent}:{runtimes.NODE_BIN}:{SYSTEM_PATH}",
        "LC_ALL": "C.UTF-8",
        "CHECKPOINT_DISABLE": "1",
        "PRISMA_BINARY_CACHE_DIR": str(release.npm_project),
        "PRISMA_VERSION": json.loads((modules / "prisma/package.json").read_text(encoding="utf-8"))["version"],
        "PRISMA_EXPECTED_ENGINE_VERSION": engines["prisma"]["enginesVersion"],
        # Prisma downloads each native engine that is not named here. migrate.py does the schema engine's work.
        "PRISMA_QUERY_ENGINE_BINARY": str(release.engine),
        "PRISMA_SCHEMA_ENGINE_BINARY": find_program("false") or "false",
    }
