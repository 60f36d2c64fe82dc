import hashlib
import os
import time
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services import lifecycle
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services.spec import Service


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """The one file of a service that has been started."""
    monkeypatch.setattr(roots, "STATE", tmp_path)
    monkeypatch.setattr(files.Entry, "ids", lambda entry: (os.getuid(), os.getgid()))
    monkeypatch.setattr(lifecycle, "_entries", lambda service: [])
    monkeypatch.setattr(lifecycle, "manager", lambda: SimpleNamespace(pid=id, is_enabled=bool, restart=id))
    path = tmp_path / "watched"
    assert restarts(path)
    return path


def restarts(path, text="declared", check_mode=False):
    time.sleep(0.02)  # File times move in ticks.
    run = Run(check_mode, print)
    run.write([files.Entry(path, text)])
    lifecycle.ensure(run, Service("keyless-test", watch=[path]))
    return "start keyless-test" in run.changes


def test_an_untouched_service_keeps_running(watched):
    assert not restarts(watched, check_mode=True)
    assert not restarts(watched)


def test_a_dry_run_foresees_the_restart_for_a_file_that_it_has_not_written(watched):
    assert restarts(watched, "new", check_mode=True)


def edit(path):
    path.write_text("edited")


def open_to_all(path):
    path.chmod(0o666)


def restore_and_be_interrupted(path):
    time.sleep(0.02)
    files.write(files.Entry(path, "declared"))


@pytest.mark.parametrize("damage", [edit, open_to_all, restore_and_be_interrupted])
@pytest.mark.parametrize("seconds_ahead", [0, 3600])
def test_a_restored_file_restarts_its_service_once(watched, damage, seconds_ahead):
    os.utime(watched, (time.time() + seconds_ahead,) * 2)
    restarts(watched)
    damage(watched)
    assert [restarts(watched, check_mode=True), restarts(watched), restarts(watched)] == [True, True, False]


def test_a_receipt_of_the_first_release_costs_one_restart(watched):
    digest = hashlib.sha256(hashlib.sha256(b"declared").digest()).hexdigest()
    (roots.STATE / "services/keyless-test").write_text(digest + "\n")
    assert [restarts(watched), restarts(watched)] == [True, False]
