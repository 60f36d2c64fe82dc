"""The ref that marks where a clone began."""

import pytest

from tests.support.cloning import cloned, needs_root, project
from tests.support.exporting import sh

pytestmark = needs_root


@pytest.mark.parametrize("script", ["", "git checkout -q --detach", "git update-ref refs/keyless/base HEAD^"])
def test_it_names_the_commit_that_was_checked_out(tmp_path, script):
    source = project(tmp_path)
    sh(source, f"git commit -q --allow-empty -m Second\n{script}")
    refs = sh(source, "git for-each-ref")
    assert sh(cloned(source)[0], "git rev-parse refs/keyless/base") == sh(source, "git rev-parse HEAD")
    assert sh(source, "git for-each-ref") == refs


@pytest.mark.parametrize("script", ["git init -q", "touch file"])
def test_there_is_none_without_a_commit(tmp_path, script):
    (source := project(tmp_path) / "part").mkdir()
    sh(source, script)
    assert not list(cloned(source)[0].rglob("keyless"))
    assert not sh(source.parent, "git for-each-ref refs/keyless")
