"""Scratch repositories hold a project's files, so none may outlast its use for long."""

import os
import signal

from ansible_collections.keyless.sandbox.plugins.module_utils._base import commands, forks
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import scratch_git

from tests.support.cloning import needs_root

pytestmark = needs_root


def test_what_a_kill_has_left_goes_with_the_next_use_and_nothing_else_does(tmp_path):
    def is_killed():
        with scratch_git.repository() as scratch:
            (tmp_path / "left").symlink_to(scratch.top)
            os.kill(os.getpid(), signal.SIGKILL)

    with scratch_git.repository() as in_use:
        strangers, link = (in_use.top.with_name(f"{in_use.top.name}-{end}") for end in ("directory", "link"))
        strangers.mkdir()
        link.symlink_to(tmp_path)
        try:
            assert forks.side_by_side([is_killed], 1) == [None]
            with scratch_git.repository():
                # Another process may be the one that is deleting it.
                assert commands.wait_until(lambda: not (tmp_path / "left").exists(), 10)
            assert [path.exists() for path in (in_use.top / ".git", strangers, link)] == [True] * 3
            assert (tmp_path / "left").is_symlink()
        finally:
            strangers.rmdir()
            link.unlink()
    assert not in_use.top.exists()
