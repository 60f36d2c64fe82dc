"""A patch of files in Git LFS, judged by the real git-lfs."""

import pytest

from tests.support.exporting import Project, sh

pytestmark = pytest.mark.without_proxy

LFS = """
git lfs install --local; git lfs track '*.bin'; mkdir -p app; cd app
for name in changed moved gone program; do head -c 300000 /dev/urandom > $name.bin; done
echo text > text.bin; : > empty.bin; echo plain > plain
"""
WORK = """
head -c 300000 /dev/urandom | tee changed.bin > new.bin; mv moved.bin there.bin; rm gone.bin; chmod +x program.bin
echo more | tee -a text.bin empty.bin plain
"""


@pytest.mark.parametrize(("below", "directory"), [(".", "app"), ("app", ".")])
def test_the_patch_applies_and_the_next_commit_holds_pointers(tmp_path, below, directory):
    project = Project(tmp_path, LFS, below)
    exported = project.export(f"cd {directory}{WORK}")
    project.apply(exported)
    assert (project.differences(), exported.left_out) == (set(), {})
    assert sh(project.top, "git add -A; git commit -qm Work; git lfs fsck; git show HEAD:app/new.bin").endswith(
        "size 300000\n"
    )


def test_a_checkout_that_has_only_pointers_takes_the_patch(tmp_path):
    project = Project(tmp_path, LFS)
    only_pointers = "git lfs install --local --force --skip-smudge; rm app/*; git checkout app"
    for top in (project.top, project.before, project.now):
        sh(top, only_pointers)
    project.apply(project.export(f"cd app{WORK}"))
    assert not project.differences()


def test_a_submodule_alone_uses_lfs(tmp_path):
    library = f"git init -q ../library; (cd ../library{LFS}git add -A ..; git commit -qm First)"
    project = Project(
        tmp_path, f"{library}; git submodule add ../library sub; cd sub; git lfs install --local; git lfs pull"
    )
    exported = project.export(f"cd sub/app{WORK}")
    project.apply(exported, git="git -c 'filter.lfs.clean=git-lfs clean' -c 'filter.lfs.smudge=git-lfs smudge'")
    assert not project.differences()
