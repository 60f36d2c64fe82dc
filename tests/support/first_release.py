"""The collection as it was first released, taken from git's history."""

import subprocess

import pytest

from tests.support.deployment import CHECKOUT, playbook

COMMIT = "068026e"


def unpack(directory):
    git = ["git", "-c", "safe.directory=*", "archive", COMMIT]
    archive = subprocess.run(git, cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode != 0:
        pytest.skip(f"It needs the commit {COMMIT}: {archive.stderr.decode()}")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def play(root, name, *words, **options):
    """Runs a playbook of the collection at `root`, which is an unpacked release or the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANSIBLE_CONFIG", str(root / "ansible.cfg"))
        patch.setenv("ANSIBLE_COLLECTIONS_PATH", str(root / "collections"))
        return playbook(root / f"playbooks/{name}.yml", *words, **options)
