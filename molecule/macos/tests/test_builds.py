"""What runs here are Linux builds. These ask PyPI whether each pin has a wheel for a Mac."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from plugins.module_utils._systems.runtimes import INSTALLER_REQUIREMENTS

CHECKOUT = Path(__file__).parents[3]


def dry_install(lock, python, processor, directory):
    target = ["--python-version", python, "--python-platform", f"{processor}-apple-darwin", "--target", directory]
    strictly = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--requirement", CHECKOUT / lock]
    return subprocess.run(
        ["uv", "pip", "install", "--dry-run", "--python", sys.executable, *target, *strictly],
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0"},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("lock", "python", "processor"),
    [
        ("roles/keyless_proxy/files/litellm/requirements.txt", "3.12", "aarch64"),
        ("installer", "3.9", "aarch64"),
        ("installer", "3.9", "x86_64"),
        ("requirements.txt", "3.12", "aarch64"),
    ],
)
def test_each_locked_package_has_a_wheel(lock, python, processor, tmp_path):
    if lock == "installer":
        lock = tmp_path / "requirements.txt"
        lock.write_text(INSTALLER_REQUIREMENTS)
    result = dry_install(lock, python, processor, tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Would install" in result.stderr


def test_an_intel_mac_is_refused_the_proxy_for_the_reason_given(tmp_path):
    result = dry_install("roles/keyless_proxy/files/litellm/requirements.txt", "3.12", "x86_64", tmp_path)
    assert (result.returncode != 0, "cryptography" in result.stderr) == (True, True)
