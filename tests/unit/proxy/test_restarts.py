import os
import time
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services import lifecycle
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services.spec import Service

RESTART = ["start keyless-test"]


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """The one file of a service that has been started."""
    monkeypatch.setattr(roots, "STATE", tmp_path)
    monkeypatch.setattr(files.Entry, "ids", lambda entry: (os.getuid(), os.getgid()))
    monkeypatch.setattr(lifecycle, "_entries", lambda service: [])
    monkeypatch.setattr(lifecycle, "manager", lambda: SimpleNamespace(pid=id, is_enabled=bool, restart=id))
    path = tmp_path / "watched"
    path.write_text("declared")
    assert changes(path) == RESTART
    time.sleep(0.02)  # File times move in ticks.
    return path


def changes(path, pending=None):
    run = Run(pending is not None, print)
    lifecycle.ensure(run, Service("keyless-test", watch=[path]), pending and {path: pending})
    return run.changes


def test_an_untouched_service_keeps_running(watched):
    assert changes(watched) == changes(watched, "declared") == []


def test_a_dry_run_foresees_the_restart_for_a_file_that_it_has_not_written(watched):
    assert changes(watched, "new") == RESTART


def test_a_file_that_was_edited_and_restored_restarts_its_service_once(watched):
    watched.write_text("edited")
    assert changes(watched, "declared") == RESTART
    watched.write_text("declared")
    assert (changes(watched), changes(watched)) == (RESTART, [])


def test_a_file_from_the_future_restarts_its_service_once(watched):
    os.utime(watched, (time.time() + 3600,) * 2)
    assert (changes(watched), changes(watched)) == (RESTART, [])
