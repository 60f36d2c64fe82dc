"""Work that lies only in git's data is named, and nothing else there raises an alarm."""

import pytest

from tests.support.exporting import Project

COMMIT = "date +%N > file; git add file; git commit -qm Work"
SUBMODULE = f"git init -qb main ../library; (cd ../library; {COMMIT}; {COMMIT}); git submodule add ../library sub"


@pytest.mark.parametrize("packing", ["true", "git gc"])
@pytest.mark.parametrize(
    ("work", "named"),
    [
        (f"git checkout -b side/one; {COMMIT}; git checkout main; {COMMIT}", ["refs/heads/side/one"]),
        (f"{COMMIT}; echo more >> file; git stash", ["refs/stash"]),
        (f"git checkout -b side; {COMMIT}; git checkout main; git merge side; {COMMIT}; {COMMIT}", []),
        (f"git worktree add --detach ../w; (cd ../w; {COMMIT})", ["worktrees/w/HEAD"]),
        (f"git worktree add --detach ../w; (cd ../w; {COMMIT}); git merge $(git -C ../w rev-parse HEAD)", []),
        ("echo .w > .gitignore; git worktree add .w/one; echo edit > .w/one/file", [".w/one"]),
        ("echo .w > .gitignore; git worktree add .w/one; git worktree remove .w/one; echo built > .w/file", []),
        (f"git branch before; {COMMIT}; git checkout --detach; {COMMIT}", []),
    ],
)
def test_work_that_is_not_checked_out_is_named(tmp_path, packing, work, named):
    assert list(Project(tmp_path, "").export(f"{work}; {packing}").left_out) == named


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("cd sub; echo edit > file", []),
        (f"cd sub; {COMMIT}", ["sub"]),
        ("git -C sub checkout HEAD~; git commit -am Back", ["sub"]),
        (f"git update-index --cacheinfo 160000,{'1' * 40},sub", ["sub"]),
        ("git rm sub", ["sub"]),
        ("git submodule add ../library other", ["other"]),
        (f"cd sub; git checkout -b side; {COMMIT}; git checkout main", ["modules/sub/refs/heads/side"]),
    ],
)
def test_a_submodules_files_are_carried_and_its_pointer_is_named(tmp_path, work, named):
    project = Project(tmp_path, SUBMODULE)
    exported = project.export(work)
    assert list(exported.left_out) == named
    assert "logs" not in str(exported.notes)
    if exported.text:
        project.apply(exported)
    assert not project.differences()


def test_a_new_repository_comes_as_its_files(tmp_path):
    project = Project(tmp_path, "")
    exported = project.export(f"git init -q inner; cd inner; {COMMIT}")
    project.apply(exported)
    assert (project.differences(), exported.left_out) == (set(), {})
    assert "'inner' is a new repository" in exported.notes[0]
