"""A tracked file that the default exclusions match, which a clone has as committed."""

import pytest

from tests.support.exporting import Project, sh


@pytest.mark.parametrize(("uncommitted", "left_out"), [("", set()), ("echo token >> .npmrc", {".npmrc"})])
def test_the_operators_uncommitted_lines_do_not_make_the_patch_fail(tmp_path, uncommitted, left_out):
    project = Project(tmp_path, "echo one | tee .npmrc file")
    sh(project.top, uncommitted)
    exported = project.export("echo two | tee -a .npmrc file", exclude=[".npmrc"])
    project.apply(exported)
    assert project.differences() == set(exported.left_out) == left_out
