"""What a clone takes of the files that `exclude` matches, and of Python's environments."""

import shutil
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone

from tests.support.cloning import cloned, needs_root, project
from tests.support.declaration import declared
from tests.support.exporting import export, read, sh

pytestmark = needs_root
TRACKED = "mkdir -p api .envs/local; echo public | tee .npmrc api/.env.example .envs/local/web '.env é\"'"
VENV = f"{sys.executable} -m venv --without-pip"


def holds_secret(tree):
    in_files = any(b"SECRET" in path.read_bytes() for path in tree.rglob("*") if path.is_file())
    return in_files or "SECRET" in sh(tree, "git cat-file --batch-all-objects --batch")


@pytest.mark.parametrize(
    "then",
    ["", "git add -A", "git add -A; git reset -q", "git update-index --skip-worktree .npmrc", "git add -N .env"],
)
def test_tracked_files_come_as_committed_and_nothing_else_does(tmp_path, then):
    source = project(tmp_path, TRACKED)
    committed = read(source)
    sh(source, f"echo SECRET | tee -a .npmrc .env api/.env.example .envs/local/web .envs/new\n{then}")
    copy, warnings = cloned(source)
    assert read(copy) == committed
    assert not holds_secret(copy)
    assert holds_secret(source)
    assert "as committed" in warnings
    assert "still hold" not in warnings
    assert sh(copy, "git status --short; git fsck") == ""
    assert sh(copy, "echo edit >> .npmrc; git status --short") == " M .npmrc\n"


def test_any_name_and_any_line_ending(tmp_path):
    names = r"""printf 'a\r\n' | tee "$(printf '.env\377')" "$(printf '.env\r\nx')" '.env*'; ln -s index.html .envrc"""
    source = project(tmp_path, f"git config core.autocrlf true; {names}; rm index.html; chmod +x '.env*'")
    copy = cloned(source)[0]
    assert (read(copy), sh(copy, "git status --short")) == (read(source), "")


@pytest.mark.parametrize("exclude", [[".env*", ".npmrc"], [".npmrc", ".env*"], [".env*", ".npmrc", "dist/"]])
def test_the_users_own_list_keeps_tracked_files_out(tmp_path, exclude):
    source = project(tmp_path, TRACKED)
    sh(source, "echo SECRET | tee -a .npmrc .env; git add -A")
    copy, warnings = cloned(source, exclude=exclude)
    assert list(read(copy)) == ["index.html"]
    assert not holds_secret(copy)
    assert sh(copy, "git add -A; git status --short") == ""
    assert "history still holds" in warnings


@pytest.mark.parametrize(
    ("script", "warning"),
    [("git stash -q", "history still holds"), ("git add -A; git gc -q", "what was staged")],
)
def test_what_git_still_holds_is_named(tmp_path, script, warning):
    source = project(tmp_path, TRACKED)
    sh(source, f"echo SECRET >> .npmrc; {script}")
    assert cloned(source)[1].partition(warning)[2].endswith("['.npmrc']")


def test_in_a_submodule(tmp_path):
    project(tmp_path, TRACKED, "library")
    source = project(tmp_path, "git submodule -q add ../library sub")
    sh(source, "echo SECRET >> sub/.npmrc")
    copy = cloned(source)[0]
    assert ((copy / "sub/.npmrc").read_text(), sh(copy, "git status --short")) == ("public\n", "")


def test_before_the_first_commit(tmp_path):
    sh(tmp_path, "git init -q new; cd new; echo SECRET > .env; touch file; git add -A")
    copy = cloned(tmp_path / "new")[0]
    assert (sh(copy, "git status --short"), holds_secret(copy)) == ("A  file\n", False)


def test_no_program_of_the_repository_runs(tmp_path):
    source = project(tmp_path, f"{TRACKED}; echo '* filter=own' > .gitattributes")
    program = f"touch {tmp_path}/ran; cat"
    sh(source, f"git config filter.own.smudge '{program}'; git config filter.own.clean '{program}'")
    copy = cloned(source)[0]
    assert ((copy / ".npmrc").exists(), (tmp_path / "ran").exists()) == (True, False)
    sh(copy, "rm .npmrc; git checkout .npmrc")
    assert (tmp_path / "ran").exists()


def test_a_repository_elsewhere_is_not_written_through_a_link(tmp_path):
    other, source = project(tmp_path, name="other"), tmp_path / "source"
    sh(tmp_path, f"mkdir source; ln -s {other}/.git source/.git")
    assert "leads out of the source" in cloned(source)[1]
    assert "keyless" not in sh(other, "git for-each-ref")


def test_export_takes_an_edit_of_a_tracked_file_and_nothing_unasked(tmp_path):
    source = project(tmp_path, TRACKED)
    before, now = cloned(source)[0], tmp_path / "now"
    shutil.copytree(before, now, symlinks=True)
    assert export(before, now, source, exclude=[".env*", ".npmrc"]).files == 0
    sh(now, "echo PORT= >> api/.env.example")
    sh(source, "git apply", export(before, now, source, exclude=[".env*", ".npmrc"]).text)
    assert read(source) == read(now)


@pytest.mark.parametrize(
    ("script", "name"),
    [
        (f"{VENV} .venv", ".venv"),
        (f"{VENV} .tox/py3", ".tox/py3"),
        (f"{VENV} ../elsewhere; ln -s ../elsewhere .venv", ".venv"),
        ("mkdir -p envs/conda-meta; touch envs/conda-meta/history", "envs"),
    ],
)
def test_an_environment_is_left_out_with_a_note(tmp_path, script, name):
    source = project(tmp_path, "printf '.venv\n.tox\nenvs\nbuild\n' > .gitignore; mkdir build; touch build/out")
    assert clone.can_be_adopted(source, declared())
    sh(source, script)
    copy, warnings = cloned(source)
    assert sorted(read(copy)) == [".gitignore", "build/out", "index.html"]
    assert warnings.endswith(f"can make new ones: ['{name}']")
    assert not clone.can_be_adopted(source, declared())


def test_an_environment_with_tracked_files_stays(tmp_path):
    source = project(tmp_path, "mkdir api; touch api/main.py")
    sh(source, f"{VENV} api; echo edit > api/main.py; echo SECRET > api/.env")
    copy, warnings = cloned(source)
    assert (read(source).keys() - read(copy).keys(), warnings) == ({"api/.env"}, "")
    assert (copy / "api/main.py").read_text() == "edit\n"
