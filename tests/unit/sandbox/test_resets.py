"""The mark of an unfinished reset, and how a jail's reset keeps it. tests/slow kills the real thing on Linux."""

import errno
import os
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import snapshots as jail
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import resets
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import Reset

REFRESH = Reset("baseline", True)


@pytest.fixture(autouse=True)
def marks(monkeypatch, tmp_path):
    monkeypatch.setattr(roots, "RUN", tmp_path)
    monkeypatch.setattr(resets, "DIRECTORY", tmp_path / "lasting")
    monkeypatch.setattr(resets, "_UNTIL_REBOOT", tmp_path / "passing")
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (os.getuid(), os.getgid()))


def interrupt(reset):
    with pytest.raises(KeyboardInterrupt), resets.marked("alpha", reset):
        raise KeyboardInterrupt


def backend(finish_reset):
    return SimpleNamespace(settings=SimpleNamespace(names=lambda: ["alpha"]), finish_reset=finish_reset)


def test_an_interrupted_reset_keeps_the_sandbox_from_starting_until_it_is_finished():
    def finish_reset(name, reset, _warn):
        with resets.marked(name, reset):
            said.append(reset)

    said = []
    interrupt(REFRESH)
    stored = '{\n  "format": 1,\n  "refresh": true,\n  "snapshot": "baseline"\n}\n'
    assert (resets.DIRECTORY / "alpha.json").read_text() == stored
    with pytest.raises(KeylessError, match="is not finished"):
        resets.require_finished("alpha")
    for _command in range(2):
        resets.finish(backend(finish_reset), "alpha", said.append)
    assert said == [REFRESH, "The reset of alpha to a new copy of its source was interrupted, and is now finished."]
    resets.require_finished("alpha")


def test_one_that_cannot_be_finished_says_why_and_another_can_take_its_place():
    interrupt(Reset("large", False))
    with pytest.raises(KeylessError, match=r"to large was interrupted, and cannot be finished\. No space"):
        resets.finish(backend(MagicMock(side_effect=KeylessError("No space"))), "alpha", pytest.fail)
    interrupt(Reset("small", False))
    assert resets.unfinished("alpha") == ("small", False)


def test_on_a_full_disk_the_mark_is_kept_in_memory(monkeypatch):
    def write(entry, real=files.write):
        if entry.path.parent == resets.DIRECTORY:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(entry)

    interrupt(Reset("older", False))
    monkeypatch.setattr(files, "write", write)
    interrupt(REFRESH)
    assert resets.unfinished("alpha") == REFRESH
    resets.forget("alpha")
    assert resets.unfinished("alpha") is None


@pytest.mark.parametrize(
    ("step", "failure", "is_marked"),
    [
        ("halt", KeyboardInterrupt, False),
        ("snapshots.converge", KeyboardInterrupt, True),
        ("snapshots.converge", KeylessError, True),
        ("clones.make", KeyboardInterrupt, True),
        ("home.start", KeyboardInterrupt, True),
        ("clones.make", KeylessError, False),
    ],
)
def test_a_jail_is_marked_from_when_nothing_runs_in_it_until_it_runs_again(monkeypatch, step, failure, is_marked):
    host = MagicMock()
    for name in ("bastille", "sources", "snapshots", "clones", "hosts", "home", "files", "may_run", "_to_roll_back"):
        monkeypatch.setattr(jail, name, getattr(host, name))
    host.configure_mock(**{f"{step}.side_effect": [failure("It failed."), None]})
    launch = SimpleNamespace(name="alpha", sandbox=SimpleNamespace(setup=()), owner=None)
    with pytest.raises(failure):
        jail.reset(launch, *REFRESH, host.halt, pytest.fail)
    assert resets.unfinished("alpha") == (REFRESH if is_marked else None)
    jail.reset(launch, *REFRESH, host.halt, pytest.fail)
    assert resets.unfinished("alpha") is None
