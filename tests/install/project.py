"""Someone else's repository, outside this checkout, as docs/guides/install.md describes it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.manual.pages import CHECKOUT, DOCS

# The directory of the ansible-core under test.
ANSIBLE = Path(os.environ.get("KEYLESS_TEST_ANSIBLE") or Path(sys.executable).parent)
INSTALLED = "collections/ansible_collections/keyless/sandbox"


class Project:
    def __init__(self, directory, user=None):
        self.directory, self.user = directory, user
        shutil.copytree(DOCS / "examples/project", directory, dirs_exist_ok=True)

    def __truediv__(self, name):
        return self.directory / name

    def run(self, *words, succeeds=True, **variables):
        env = {name: value for name, value in os.environ.items() if "CERT" in name or "CA_BUNDLE" in name}
        env |= {"HOME": str(self.directory), "PATH": f"{ANSIBLE}:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        # The addresses in the examples are never dialled.
        env |= {"ANSIBLE_SSH_EXECUTABLE": "/bin/false", **variables}
        streams = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        account = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        # ansible-core 2.19 can hang for good, after a race in its results thread.
        options = {"cwd": self.directory, "env": env, "timeout": 1800, **streams, **account}
        done = subprocess.run(list(map(str, words)), check=False, **options)
        assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
        return done.stdout

    def play(self, *words, **options):
        output = self.run("ansible-playbook", *words, **options)
        assert "DEPRECATION" not in output, output
        return output


def make_repository(directory):
    """The working tree as a git repository of its own, so that uncommitted changes count."""
    git = ["git", "-c", "safe.directory=*", "-c", "user.name=Test", "-c", "user.email=test@keyless.invalid"]
    listing = subprocess.check_output([*git, "ls-files", "-zco", "--exclude-standard"], cwd=CHECKOUT, text=True)
    for name in (name for name in listing.split("\0") if name and os.path.lexists(CHECKOUT / name)):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, directory / name, follow_symlinks=False)
    for words in (["init", "--quiet", "--initial-branch=main"], ["add", "--all"], ["commit", "--quiet", "-m", "All"]):
        subprocess.run([*git, *words], cwd=directory, check=True)
    return directory
