"""`keyless export` between two directories, and the real git on the operator's side."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import (
    checkout,
    compare,
    merged,
    patch,
    selection,
)

GIT = {
    **{f"GIT_{who}_{what}": "a@keyless.invalid" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "file",
}


class Exported(NamedTuple):
    text: bytes
    files: int
    left_out: dict
    notes: list


def sh(directory, script, stdin=b""):
    done = subprocess.run(
        ["sh", "-ec", script], cwd=directory, env={**os.environ, **GIT}, input=stdin, capture_output=True, umask=0o022
    )
    assert done.returncode == 0, (script, done.stderr, stdin[:3000])
    return done.stdout.decode(errors="replace")


def export(before, now, source=None, secrets=None, baseline=None, pushed=(), **options):
    changes, target = compare.compare(before, now, "workspace"), checkout.of(source and str(source), before)
    merging = merged.since(baseline or before, before, now, pushed, raw=options.get("raw", False))
    with merging as own, tempfile.TemporaryFile() as output:
        made = selection.select(before, now, changes, target, merged=own, **options)
        files = patch.write(made, secrets or {}, output)
        output.seek(0)
        return Exported(output.read(), files, made.left_out, made.notes)


def read(top):
    """Each file and link by its path, apart from git's own."""

    def entry(path):
        if path.is_symlink():
            return "link", os.fsencode(os.readlink(path))
        return "program" if path.stat().st_mode & 0o100 else "file", path.read_bytes()

    paths = (path for path in top.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(top)): entry(path) for path in paths if ".git" not in path.relative_to(top).parts}


class Project:
    """The operator's repository, and a sandbox's copy of the directory `below` in it."""

    def __init__(self, place, script, below="."):
        self.top, self.before, self.now = (Path(place, name) for name in ("project", "before", "now"))
        self.source, self.baseline, self.pushed = self.top / below, self.before, []
        self.top.mkdir(exist_ok=True)
        sh(self.top, f"git init -qb main\n{script}\ngit add -A; git commit -q --allow-empty -m First")
        for copy in (self.before, self.now):
            shutil.copytree(self.source, copy, symlinks=True)

    def push(self, work):
        """The operator works, and pushes the present branch."""
        sh(self.top, f"{work}\ngit push -qf ../now HEAD:refs/remotes/host/$(git branch --show-current)")
        self.pushed.append(sh(self.top, "git rev-parse HEAD").strip())

    def export(self, work="", **options):
        sh(self.now, work)
        return export(self.before, self.now, self.source, baseline=self.baseline, pushed=self.pushed, **options)

    def apply(self, exported, directory=None, git="git"):
        sh(directory or self.source, f"{git} apply --whitespace=nowarn", exported.text)

    def differences(self):
        ours, theirs = read(self.source), read(self.now)
        return {path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)}
