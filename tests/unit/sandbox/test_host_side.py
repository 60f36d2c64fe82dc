"""What the `keyless` command does on the host before it is root: the paths of `cp`, and the call of sudo."""

import os
import pty
import subprocess
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import main
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs import cp

from tests.support.cloning import needs_root


@needs_root
@pytest.mark.parametrize(
    "typed", ["data", "data/", "data/.", "data/id", "data/new", "data/../x", "./data//id", "gone/../data/", "roots/id"]
)
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_path_of_cp_leads_only_through_roots_links(tmp_path, monkeypatch, typed, is_absolute):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home/private").mkdir(parents=True)
    (tmp_path / "home/private/id").touch()
    (tmp_path / "data").symlink_to("home/private")
    (tmp_path / "roots").symlink_to(tmp_path / "data")
    typed = f"{tmp_path}/{typed}" if is_absolute else typed
    real = os.path.realpath(typed) + "/" * typed.endswith("/")
    assert cp._on_host(typed) == real
    os.lchown("data", 1234, 1234)
    with pytest.raises(KeylessError, match=f"/data is a link.*If you mean {real}, name that"):
        cp._on_host(typed)
    assert cp._on_host(real) == real


@pytest.mark.parametrize(
    ("has_terminal", "askpass", "first"), [(False, "", "-n"), (True, "", "--"), (False, "/bin/ask", "--")]
)
def test_sudo_asks_for_no_password_where_it_has_nowhere_to_ask(tmp_path, has_terminal, askpass, first):
    (tmp_path / "sudo").write_text('#!/bin/sh\nprintf "%s\\n" "$1"\n')
    (tmp_path / "sudo").chmod(0o755)
    script = f"import os, {main.__name__} as main; os.geteuid = lambda: 1; os.environ['PATH'] = {str(tmp_path)!r}"
    words = ["setsid", "-cw" if has_terminal else "-w", sys.executable, "-c", f"{script}; main.main(['run', 'a', 'b'])"]
    env = {**os.environ, "PYTHONPATH": main.__file__.partition("/ansible_collections/")[0], "SUDO_ASKPASS": askpass}
    master, slave = pty.openpty()
    with open(master, "rb"), open(slave, "rb") as terminal:
        assert subprocess.check_output(words, stdin=terminal, env=env, text=True) == f"{first}\n"
