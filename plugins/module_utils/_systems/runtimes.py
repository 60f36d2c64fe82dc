"""Pinned programs in directories of their own: conda-forge environments and npm projects."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._base import files, roots, system
from .._base.commands import SYSTEM_PATH, SYSTEM_PYTHON, run
from .._base.errors import KeylessError
from .._base.files import Entry

RUNTIMES = roots.PROGRAMS / "runtimes"
# conda-forge has no Node for FreeBSD.
NODE_BIN = Path("/usr/local/bin") if system.NAME == "freebsd" else RUNTIMES / "node" / "bin"

INSTALLER_REQUIREMENTS = r"""
py-rattler==0.30.0 ; python_version >= "3.10" \
    --hash=sha256:01f325df4a174af9f7ebdc286f2c8dcda71f9719d2c3a96c8d6768aa76714a6d \
    --hash=sha256:08caa75f3c38b6b9bc589143aecec8f7e4d74ebd3efd2c327794db9b8ccdac16 \
    --hash=sha256:0d67d45b9aa1e2caf1ebd1ca7876edea0dca8a86fc881e84cecaea6ccfa391eb \
    --hash=sha256:172878376c10ad9db06422e7cdf63a102a9824e62c84fa56e1bedd7e3bdf6afc \
    --hash=sha256:29f22b43c3cfc7c28f6916109d3d7a528619183f21a9f97b46161fba7156dc5a \
    --hash=sha256:2f5377658a17acd0051a7b554bffd0eeac962604803ff21b2cf9e16d9a4f8d7e \
    --hash=sha256:30b3a85d4b722cf4337834ccc6d614484de10ae95cb84e00582531f09147ed0a \
    --hash=sha256:4a576b9dd8af36bd8fcd24805eef0634946ea65376117f917445eb70b81bf928 \
    --hash=sha256:5ac23e65948d6ecc4ec03592f295ce5e8d63995d631728a75277a81bfd837ec7 \
    --hash=sha256:61109958a5f0ae70bb4c94d71f7ebd72108661e35422b4bd4a823758aaaff138 \
    --hash=sha256:6712476adc6e31a9ea4324ca43c6b10f4ee82e57d164957653d20ed245edf93b \
    --hash=sha256:90452f749ae312a5f65f27c50d7c4515bc85dc8f7427ba64e8a1c8d33d83aca6 \
    --hash=sha256:b739deec5184c151b61c8cbe54da28c847c8b30377f3468b5658032353aeb629 \
    --hash=sha256:b919e1a47b54a2ddff0d89dbf98b98813f3b92571d6680a093d7bf52fb6e6319 \
    --hash=sha256:ccac06505f0d1bcfa75448e42171346912ca3a31ca9a97deebda0ce3dbb960cc \
    --hash=sha256:d2bc2953679665469bea5486b8d6a8802053b5fb5f64a025763ca2a01a71fac3 \
    --hash=sha256:f47c3deac6407234dc0be67b482560e62ed973c67a05f856f688507e71b6bfef \
    --hash=sha256:fd4d8a88d71077260d1eedfe1b23e6595ef1f27cbeae95f7999f549c1f704ebc
# The Python that comes with macOS is 3.9.
py-rattler==0.25.0 ; python_version < "3.10" \
    --hash=sha256:38c3d3c235c530589fdfbe114a5d00637591cfc42843329a3373976b6f358ccc \
    --hash=sha256:3d704df01d1fb90df54e7416329f90975fda36a5a22558f88fbdb05462e6e0d9 \
    --hash=sha256:4520a66fa8d27d07e544275f76a3eef04e58ba83c37e505f6c2a5511837480ff \
    --hash=sha256:473cc070b0e66d6940c43859657ce244636671b1980fa8fe15224139d4f6a8b9 \
    --hash=sha256:57ec195533e36f518f9676eee1de75ba474ac6076e92c6a8c0c00bba4708aead \
    --hash=sha256:58dfdfb6d9613979f66f261dc9081afc7e141c90f0f963bf7e2240cfe54727b2 \
    --hash=sha256:62d282870d08404898cec16da39f6085964117d19ee2f6d4a15f3ae19bd07860 \
    --hash=sha256:64aad8d658c3ccd4aa2a018c9f8057432ee4e833f42dbe9f0043b76a6bb850eb \
    --hash=sha256:6c93630393fbc49156e37e66a07c93c3776d1f93d00ba028a446bdc4195c96a2 \
    --hash=sha256:81a05608c0efe44652af7395fed9cf398506bd1a67fc5636fa5aaa94cf4f78ac \
    --hash=sha256:85e39effddec7c77c46ecaaec0bc186d871a74e6fbd62369517525c505526c97 \
    --hash=sha256:a8cf0da4bbfcafcf4c073eea8b9dd19592ff0e9917f34ed88aa8099f213cf31f \
    --hash=sha256:b642304155f492c7dd3eb772df5e8e97942bff445ab8e343dc7a173e3efbfcf1 \
    --hash=sha256:c5446c503738fc2c8db3532eaeae181b1858c88c1f822696246011b32a67b798 \
    --hash=sha256:ff6acae962a21f5f91b44fd31125967b23b152ab06dd9fb30d7c5076d1ed851d
"""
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


def conda_directory(title: str) -> str:
    """Where an agent or a toolchain has its conda-forge packages, among the tools that sandboxes see."""
    return "conda-" + re.sub(r"[^\w.]", "-", title)


def install_conda(prefix: Path, specs: Sequence[str]) -> None:
    unpack_conda(prefix, specs)
    files.write(receipt(prefix, specs))


def unpack_conda(prefix: Path, specs: Sequence[str]) -> None:
    files.make_parents(prefix)
    for of_a_killed_run in prefix.parent.glob(".install-*"):
        files.remove(of_a_killed_run)
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".install-") as scratch:
        python = f"{scratch}/venv/bin/python"
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(INSTALLER_REQUIREMENTS)
        run([SYSTEM_PYTHON, "-m", "venv", f"{scratch}/venv"])
        run([python, "-m", "pip", "install", "--require-hashes", "--only-binary=:all:", "-r", str(requirements)])
        files.remove(prefix)
        run([python, "-c", _INSTALL_WITH_RATTLER, f"{scratch}/cache", str(prefix), *specs])


def install_npm(prefix: Path, project: Mapping[str, str]) -> None:
    """Install the project from the text of its files. No package's install script runs."""
    files.remove(prefix)
    files.write_all(Entry(prefix / name, text) for name, text in project.items())
    verb = "ci" if "package-lock.json" in project else "install"
    try:
        run(
            [str(NODE_BIN / "npm"), verb, "--ignore-scripts", "--no-audit", "--no-fund"],
            env={"PATH": f"{NODE_BIN}:{SYSTEM_PATH}", **system_trust()},
            cwd=prefix,
        )
    except KeylessError as error:
        files.remove(prefix)
        if missing := re.search(r"No matching version found for (\S+)@(\S+)\.$", str(error), re.MULTILINE):
            raise KeylessError(
                f"npm has no release {missing[2]} of {missing[1]}. Correct agent_version, or the `npm` of your own "
                f"agent or toolchain. `npm view {missing[1]} versions` lists the releases."
            ) from error
        raise
    files.write(receipt(prefix, project))
