"""A linked worktree, or a submodule, as the source of a workspace."""

import os
import shutil

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import planning
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import binds
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Mount
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import sources

from tests.support.cloning import cloned, needs_root, project
from tests.support.declaration import declared
from tests.support.exporting import export, read, sh

pytestmark = needs_root
STATE = "git status --short --branch; git log --format=%H; git branch --format='%(refname)'; git stash list"


@pytest.fixture
def top(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "WRITABLE_RECORD", tmp_path / "record.json")
    main = project(tmp_path, "echo public > .npmrc", "main")
    sh(
        main,
        "git remote add origin https://me:SECRET@git.test/a; git worktree add -q ../next; git worktree add -q ../other",
    )
    return tmp_path.resolve()


def surveyed(source, mode="clone", **fields):
    sandbox = declared(workspace={"src": str(source), "mode": mode}, **fields)
    found = sources.survey([sandbox])
    return sources.problems(sandbox, found, cloned=False), found.shared(sandbox, "/workspace")


@pytest.mark.parametrize(
    "script",
    [
        "",
        "cd ../next; git checkout -q --detach",
        "cd ../next; git sparse-checkout set api",
        "git config core.bare true",
        "git worktree remove ../next; git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../next next",
    ],
)
def test_the_clone_of_a_worktree_stands_alone(top, script):
    sh(top / "main", f"echo SECRET > mine; git add mine\n{script}")
    sh(top / "next", "echo one > one; git add one; git commit -qm One; echo two | tee two one; git add two")
    state, copy = sh(top / "next", STATE), cloned(top / "next")[0]
    assert (surveyed(top / "next")[0], read(copy)) == ([], read(top / "next"))
    sh(top, "rm -rf main next b.git")
    assert sh(copy, STATE) == state
    assert sh(copy, "git rev-parse keyless/base") == sh(copy, "git rev-parse HEAD")
    assert "SECRET" not in sh(copy, "cat .git/config; git cat-file --batch-all-objects --batch")
    sh(copy, "git fsck; git commit -qam Two; git switch -q other")


def test_its_patch_applies_in_the_worktree(top):
    before = cloned(top / "next")[0]
    shutil.copytree(before, top / "now", symlinks=True)
    sh(top / "now", "echo more >> index.html; git commit -qam More")
    sh(top / "next", "git apply", export(before, top / "now", top / "next").text)
    assert read(top / "next") == read(top / "now")


def test_submodules_of_a_worktree_and_a_submodule_itself(top):
    project(top, name="inner")
    project(top, "git submodule -q add ../inner 'in ner'", "library")
    sh(top / "next", f"git submodule -q add {top}/library lib/sub; git submodule -q update --init --recursive")
    sh(top / "next", "git commit -qm Library")
    assert surveyed(top / "next/lib/sub")[0] == []
    whole, part = cloned(top / "next")[0], cloned(top / "next/lib/sub", top)[0]
    sh(top, "rm -rf main next")
    for copy, inner in ((whole, "lib/sub/in ner"), (part, "in ner")):
        assert sh(copy, "git status --short") == ""
        assert sh(copy / inner, "git rev-parse --show-toplevel") == f"{copy / inner}\n"


def test_the_clone_of_a_main_checkout_is_free_of_its_worktrees(top):
    sh(top / "main", "git worktree add -q .claude/worktrees/third")
    copy, warnings = cloned(top / "main")
    assert "left out: ['.claude/worktrees/third']" in warnings
    assert sh(copy, "git switch -q next; git switch -q third; git status --short") == ""


@pytest.mark.parametrize("mode", ["clone", "ro", "rw"])
def test_a_git_file_opens_only_a_repository_that_names_the_checkout(top, mode):
    sh(top, "cp -a next forged; chown -R 4321 .")
    assert surveyed(top / "next", mode)[0] == []
    problems, shared = surveyed(top / "forged", mode)
    assert "git worktree repair" in problems[0]
    assert f"{top}/main/.git" not in [each.src for each in shared]
    sh(top / "forged", f"mkdir -p a/worktrees/b; cd a/worktrees/b; echo {top}/main/.git > commondir")
    sh(top / "forged", "echo $PWD/.git > a/worktrees/b/gitdir; echo gitdir: a/worktrees/b > .git")
    assert "does not name it" in surveyed(top / "forged", mode)[0][0]
    os.chown(top / "main/.git", 4322, 0)
    assert "another user" in surveyed(top / "next", mode)[0][0]


def test_a_shared_clone_is_refused(top):
    sh(top, "git clone -q --shared main shared; git -C shared worktree add -q ../of-shared")
    assert all("shared clone" in surveyed(top / name)[0][0] for name in ("shared", "of-shared"))


def test_in_place_it_gets_the_repository_and_not_the_main_checkout(top):
    git, own = f"{top}/main/.git", f"{top}/next"
    assert surveyed(own, "ro")[1] == [Mount(own, "/workspace"), Mount(git, git), Mount(own, own)]
    assert surveyed(own, "ro", mounts=f"{top}/main")[1][1:] == [Mount(f"{top}/main", f"{top}/main"), Mount(own, own)]
    assert "cannot be mounted" in surveyed(own, "ro", mounts={"src": f"{top}/other", "dest": f"{top}/main"})[0][0]
    assert surveyed(top / "main", "ro")[1] == [Mount(f"{top}/main", "/workspace")]
    sh(top, "git clone -q --bare main b.git; git -C b.git worktree add -q within")
    assert "other worktrees too" in surveyed(top / "b.git/within", "ro")[0][0]


def test_what_stays_read_only_for_a_writable_worktree(top):
    given = binds.of("alpha", "/home/agent", None, surveyed(top / "next", "rw")[1])
    in_git = ("config", "hooks", "worktrees/other", "worktrees/next/commondir", "worktrees/next/gitdir")
    assert set(binds.guarded_paths(given)) == {
        *("/workspace/.git", f"{top}/next/.git"),
        *(f"{top}/main/.git/{name}" for name in in_git),
    }


def test_the_list_of_worktrees_is_guarded_while_it_has_one_of_the_operators(top):
    given = binds.of("alpha", "/home/agent", None, surveyed(top / "main", "rw")[1])
    (top / "main/.git/worktrees/next/gitdir").write_text("/home/agent/next/.git\n")
    assert "/workspace/.git/worktrees" in binds.guarded_paths(given)
    sh(top / "main", "git worktree remove ../other")
    assert "/workspace/.git/worktrees" not in binds.guarded_paths(given)


def test_a_jail_takes_a_worktree_read_only_and_says_why_not_writable(top):
    sandbox = declared(workspace={"src": f"{top}/next", "mode": "ro"})
    shared = planning._shared_mounts(sandbox, sources.survey([sandbox]))
    assert {(each.dest, each.mode) for each in shared} == {
        (path, "ro") for path in ("/workspace", f"{top}/next", f"{top}/main/.git")
    }
    with pytest.raises(KeylessError, match="cannot be kept read-only"):
        list(planning._guards(Mount(f"{top}/next", "/workspace", "rw"), top))
