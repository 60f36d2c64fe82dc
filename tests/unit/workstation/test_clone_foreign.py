"""What a clone must not obey or carry: a repository's settings, and what its other worktrees have staged."""

import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone_git

from tests.support.cloning import cloned, needs_root, project
from tests.support.exporting import read, sh

pytestmark = needs_root
VENV = f"{sys.executable} -m venv --without-pip"
OBJECTS = "git cat-file --batch-all-objects --batch"


@pytest.mark.parametrize("place", ["", "--worktree", "--file .git/included"])
@pytest.mark.parametrize("directory", ["", "nested"])
def test_the_hosts_git_sees_none_of_a_repositorys_settings(tmp_path, place, directory):
    source = project(tmp_path, "touch .npmrc")
    project(source, "touch .npmrc", "nested")
    settings = {"gc.recentObjectsHook": f"touch {tmp_path}/ran", "hook.a.command": f"touch {tmp_path}/ran #"}
    script = "git config extensions.worktreeConfig true; git config include.path included; git config core.eol crlf"
    sh(source / directory, f"{script}; echo SECRET > .env; git add .env")
    for key, value in {**settings, "hook.a.event": "reference-transaction"}.items():
        sh(source / directory, f"git config {place} {key} '{value}'")
    copy = cloned(source)[0]
    assert not (tmp_path / "ran").exists()
    # An older git has no such settings, so it is also asked what it sees.
    seen = clone_git.at(copy, directory, (0, 0))("config", "--list").splitlines()
    assert {line for line in seen if not line.startswith(("core.fsmonitor", "core.hookspath", "core.quotepath"))} == {
        "core.repositoryformatversion=0",
        "core.eol=crlf",
    }
    assert sh(copy / directory, "git config --list; ls -A .git") == sh(
        source / directory, "git config --list; ls -A .git"
    )
    assert "SECRET" not in sh(copy / directory, OBJECTS)
    assert sh(copy, "git rev-parse keyless/base") == sh(source, "git rev-parse HEAD")


@pytest.mark.parametrize(
    "script",
    [
        "git init -q --object-format=sha256 new; cd new; touch a; git add a; git commit -qm A",
        "git -C project config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD/project new",
    ],
)
def test_a_repository_of_another_format_is_still_understood(tmp_path, script):
    sh(project(tmp_path), "echo more > index.html; git commit -qam More")
    sh(tmp_path, script)
    sh(tmp_path / "new", "echo SECRET > .env; git add .env")
    copy, warnings = cloned(tmp_path / "new")
    assert (warnings, "SECRET" in sh(copy, OBJECTS)) == ("", False)
    assert sh(copy, "git rev-parse keyless/base") == sh(copy, "git rev-parse HEAD")


@pytest.mark.parametrize(("staged_in", "source"), [("project", "next"), ("next", "project"), ("other", "next")])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_secret_staged_in_another_worktree_is_removed_or_named(tmp_path, staged_in, source, is_packed):
    sh(project(tmp_path), "git worktree add -q ../next; git worktree add -q ../other")
    sh(tmp_path / staged_in, "echo public > .npmrc; git add .npmrc; git commit -qm Public")
    sh(tmp_path / staged_in, "echo SECRET > .env; echo plain > plain; git add -A" + "; git gc -q" * is_packed)
    copy, warnings = cloned(tmp_path.resolve() / source)
    assert ("SECRET" in sh(copy, f"git fsck; {OBJECTS}")) == is_packed
    assert warnings.partition("staged for these excluded files: ")[2].partition("\n")[0] == "['.env']" * is_packed
    assert "SECRET" in sh(tmp_path / source, OBJECTS)


def test_a_secret_staged_in_a_worktree_of_a_nested_repository_is_named(tmp_path):
    source = project(tmp_path)
    sh(project(source, name="nested"), f"git worktree add -q {tmp_path}/next")
    assert cloned(source)[1] == ""
    sh(tmp_path / "next", "echo SECRET > .env; git add .env")
    assert cloned(source)[1].endswith("staged for these excluded files: ['nested/.env']")


def test_without_git_only_an_environments_own_entries_are_left_out(tmp_path):
    files = "main.py bin/deploy lib/util.py include/a.h .gitignore"
    top = project(tmp_path, f"mkdir -p part/api; (cd part/api; mkdir bin lib include; touch {files})")
    sh(top / "part", "echo '*.pyc' > api/.gitignore")
    committed = read(top / "part")
    sh(top / "part", f"{VENV} api .venv .tox/py3; touch .venv/bin/ruff; echo SECRET > api/.env")
    sh(top / "part", "echo '*.pyc' > api/.gitignore; echo \"#!$PWD/api/bin/python3\" > api/bin/pip")
    sh(
        top / "part",
        """mkdir -p c/conda-meta; cd c; touch z conda-meta/history; echo '{"files": ["z"]}' > conda-meta/z.json""",
    )
    copy, warnings = cloned(top / "part", tmp_path)
    assert read(copy) == committed
    assert "new ones: ['.tox/py3', '.venv', 'c']" in warnings
    assert warnings.endswith("only those were copied: ['api']")
