"""What a task does when something around it is damaged, unfinished or changing."""

import errno
import json
import os
from argparse import Namespace
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs.tasks import tasks
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs.wait import wait
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import brake, register
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.register import Copy
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import GateSettings, Host
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Sandbox
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import (
    lifecycle,
    playbook_run,
    preparation,
    templates,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.copying import making, places
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.reporting import gathering
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import (
    control,
    marks,
    notify,
    placing,
    record,
    recycling,
    runner,
)

from tests.support.declaration import host_with

ALPHA = Sandbox("alpha", copies=2, setup=("make",))
HOST = Host("host", "srt", (ALPHA,), GateSettings("", 21000, (), (), 10, 5))
RUN = Run(False, print)


@pytest.fixture(autouse=True)
def backend(tmp_path, monkeypatch):
    paths = {
        register: ["DIRECTORY"],
        templates: ["FILE"],
        preparation: ["DIRECTORY"],
        brake: ["DIRECTORY", "_UNTIL_REBOOT"],
        marks: ["RUN", "OPEN", "NEWS", "BELL", "RECORDS"],
        record: ["DIRECTORY"],
        roots: ["RUN"],
    }
    for module, names in paths.items():
        for name in names:
            monkeypatch.setattr(module, name, tmp_path / module.__name__.rpartition(".")[2] / name)
    for module in (lifecycle, making, placing, runner):
        monkeypatch.setattr(module, "ONE_RUN_AT_A_TIME", tmp_path / "playbook.lock")
    templates.keep(HOST, RUN)
    preparation.note("alpha", setup=ALPHA.setup)
    backend = MagicMock(**{"with_files.return_value": [], "settings.names.return_value": []})
    for reader in (backend.settings.load, backend.settings.find, backend.settings.ready):
        reader.side_effect = lambda name: MagicMock(sandbox=replace(ALPHA, name=name))
    return backend


def task(number, has_copy=False, **fields):
    name = f"alpha-{number}"
    record.save(record.Task(name, "alpha", "alpha", "shell", "true", os.getuid(), name, 1.0))
    marks.put_open(name)
    if has_copy:
        register.save(Copy(name, "alpha", "alpha", stage="made"))
    return record.update(name, **fields)


@pytest.fixture
def make(monkeypatch):
    """In the place of `making.make`, on a host that is up."""
    monkeypatch.setattr(placing, "_require_host_is_up", MagicMock())
    monkeypatch.setattr(placing.resets, "finish", MagicMock())
    monkeypatch.setattr(making, "make", MagicMock(return_value=[]))
    return making.make


def waits(backend, queued):
    """What it says that it waits for. Empty if it has got its copy."""

    def reason():
        detail = record.find(queued.name).detail
        return "" if "being made" in detail else detail

    assert placing.provide(backend, queued, print, reason) == (not reason())
    return reason()


def test_a_task_waits_while_its_origins_setup_has_not_succeeded(backend, make):
    preparation.note("alpha", setup=())
    assert "The setup of alpha has not succeeded" in waits(backend, task(1))
    preparation.note("alpha", setup=ALPHA.setup)
    preparation.note("alpha-1", setup=ALPHA.setup)
    assert waits(backend, task(1)) == ""


def test_no_agent_starts_on_half_a_setup(backend, make):
    with pytest.raises(KeylessError, match="The setup of alpha-1 has not succeeded"):
        waits(backend, task(1, has_copy=True))


def test_a_task_tries_again_when_a_neighbour_has_cleared_its_unfinished_copy_away(backend, make):
    make.side_effect = lambda _backend, name, _warn: (register.forget(name), making._claimed(name))
    assert waits(backend, task(1)) == "alpha-1 has been deleted."


def test_a_damaged_entry_keeps_no_orphaned_agent_running(backend, monkeypatch):
    orphan = task(1, has_copy=True, started=2.0)
    (register.DIRECTORY / "alpha-1.json").write_text("{")
    monkeypatch.setattr(runner.signal, "signal", MagicMock())
    monkeypatch.setattr(runner.harvest, "save", lambda *_copy: record.Result())
    monkeypatch.setattr(runner.billing, "of", lambda *_copy: record.Bill(0, 0, 0))
    runner.Runner(backend, orphan).run()
    backend.halt.assert_called_once_with("alpha-1")
    assert (record.find("alpha-1").outcome, register.names()) == ("interrupted", ["alpha-1"])


@pytest.fixture
def finished(monkeypatch):
    """Both places are taken by copies whose work is saved. Returns the stand-in for `making.remove`."""
    for number in (1, 2):
        task(number, has_copy=True, outcome="done", bill=record.Bill(0, 0, 0))
    monkeypatch.setattr(recycling.harvest, "is_all_saved", MagicMock(return_value=True))
    remove = MagicMock(side_effect=lambda _backend, name, _warn, confirm: (confirm(), register.forget(name)))
    monkeypatch.setattr(making, "remove", remove)
    return remove


def test_a_damaged_record_keeps_only_its_own_copy(backend, finished):
    (record.directory("alpha-1") / "task.json").write_text("{")
    recycling.claim(backend, Copy("alpha-3", "alpha"), print)
    assert register.names() == ["alpha-1", "alpha-3"]


@pytest.mark.parametrize("verb", [tasks, wait])
def test_a_damaged_record_hides_no_other_task_and_is_no_success(verb, capsys):
    options = Namespace(name=None, task=[], json=True)
    task(1, outcome="done"), task(2, outcome="done"), task(3, outcome="failed")
    (damaged := record.directory("alpha-3") / "task.json").write_text("{")
    with pytest.raises(KeylessError, match=r"alpha-3/task\.json is damaged"):
        verb(options)
    assert json.loads(shown := capsys.readouterr().out)["alpha-2"]["outcome"] == "done"
    damaged.unlink()
    assert (verb(options), capsys.readouterr().out) == (0, shown)


def test_a_damaged_record_is_named_in_a_report_of_the_others(backend, monkeypatch):
    monkeypatch.setattr(gathering, "budgets", MagicMock())
    monkeypatch.setattr(gathering, "refusals", MagicMock())
    task(1), task(2, outcome="done")
    (record.directory("alpha-1") / "task.json").write_text("{")
    figures = gathering.gather(backend, MagicMock(), {}, with_history=False)
    assert ([each.name for each in figures.tasks], figures.task_counts) == (["alpha-2"], {"alpha": {"done": 1}})
    assert "alpha-1/task.json is damaged" in figures.problems[-1]


def test_a_damaged_record_does_not_hold_up_a_teardown(monkeypatch):
    task(1), task(2, started=2.0)
    (record.directory("alpha-1") / "task.json").write_text("{")
    monkeypatch.setattr(control, "cancel_all", MagicMock())
    monkeypatch.setattr(control.lifecycle, "remove", MagicMock())
    control.uninstall(RUN, discard=False)
    control.cancel_all.assert_called_once_with(["alpha-2"])
    assert record.find("alpha-2").outcome == "interrupted" and record.find("alpha-2").ended


@pytest.mark.parametrize("reason", ["was stopped", "is what a queued task begins with", "holds work"])
def test_a_copy_stays_if_it_is_wanted_by_the_time_of_its_deletion(backend, finished, reason):
    def remove(_backend, name, _warn, confirm):
        if reason == "was stopped":
            brake.put_on(name, "now")
        elif reason == "holds work":
            recycling.harvest.is_all_saved.return_value = False
        else:
            task(name[-1] * 2, origin=name)
        making._OfOneCopy(backend, HOST, RUN, register.load(name))._confirm_at_rest(confirm)
        register.forget(name)

    backend.settings.names.return_value, finished.side_effect = register.names(), remove
    with pytest.raises(places.NoPlace, match=f"alpha-1 {reason}"):
        recycling.claim(backend, Copy("alpha-3", "alpha"), print)
    assert backend.resume.called == (reason != "was stopped")


def test_the_service_is_set_up_although_one_sandbox_has_failed(backend, monkeypatch):
    monkeypatch.setattr(control, "converge", MagicMock())
    for failure, calls in ((KeylessError("no library"), 0), (lifecycle.SomeFailed("beta"), 1)):
        monkeypatch.setattr(lifecycle.Lifecycle, "converge", MagicMock(side_effect=failure))
        with pytest.raises(KeylessError, match=str(failure)):
            playbook_run.bring_to(backend, HOST, RUN, "present", False, {})
        assert control.converge.call_count == calls


def test_a_withdrawal_holds_back_copies_although_no_sandbox_is_set_up(backend):
    backend.provisioner.return_value.presence.return_value = {}
    lifecycle.Lifecycle(backend, replace(HOST, sandboxes=()), RUN).close()
    assert templates.load().changing == ("alpha",)


def test_notify_starts_where_a_pipe_has_no_owner(monkeypatch, tmp_path):
    def as_on_bsd(descriptor, *_owner):
        if not os.path.isfile(descriptor):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    ended, warnings = task(1, outcome="done"), []
    monkeypatch.setattr(notify, "_declared", lambda _template: f"cat > {tmp_path}/told")
    monkeypatch.setattr(os, "initgroups", lambda *_account: None)
    monkeypatch.setattr(os, "fchown", as_on_bsd)
    telling = notify.Notifier(warnings.append)
    telling.ended(ended)
    telling.finish()
    assert warnings == [] and '"outcome": "done"' in (tmp_path / "told").read_text()


@pytest.mark.parametrize("fields", [{}, {"notify": "true"}])
def test_a_jail_host_gets_bash_only_for_notify(fields):
    read = host_with({"name": "alpha", "agent": "shell", "copies": 1, **fields}, backends=("jail",))
    assert (read.problems, "bash" in read.host.packages) == ([], bool(fields))
