"""What the life cycle does when something happens between the plan and its steps."""

import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, locks, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import brake
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import GateSettings, Host
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Sandbox
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import lifecycle, observe, sources
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.plan import Fit, Presence
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.work import Work

NAMES = ("alpha", "beta")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Two running sandboxes, each due a new image."""
    site, backend = MagicMock(), MagicMock(lives_on=True)
    backend.provisioner.return_value, backend.settings.root = site, tmp_path / "settings"
    backend.work = lambda name: Work(tmp_path / name, "home", tmp_path / name / "workspace", tmp_path / name / "origin")
    site.presence.return_value = dict.fromkeys(NAMES, Presence(True, True, True, True))
    site.unsaved.return_value, site.has_snapshots_of_clone.return_value = [], False
    site.fit.return_value, site.braked = Fit(MagicMock(), [], {}, has_old_image=True), set()
    monkeypatch.setattr(brake, "is_on", site.braked.__contains__)
    monkeypatch.setattr(brake, "release", site.braked.discard)
    monkeypatch.setattr(observe, "settings_changes", lambda *_: ([], set()))
    monkeypatch.setattr(lifecycle.Lifecycle, "_diffs", lambda *_: [])
    monkeypatch.setattr(roots, "RUN", tmp_path / "run")
    monkeypatch.setattr(lifecycle, "ONE_RUN_AT_A_TIME", tmp_path / "run/playbook.lock")
    monkeypatch.setattr(Work, "save", lambda *_: None)

    host = Host("host", "jail", tuple(map(Sandbox, NAMES)), GateSettings("", 21000, (), (), 10, 5))
    cycle = lifecycle.Lifecycle(backend, host, Run(False, site.warn))

    def run():
        cycle.bring_up(sources.Survey({}, [], []), set())
        return cycle.problems

    site.run, site.close, site.settings = run, cycle.close, backend.settings
    site.converge = lambda check_mode: lifecycle.Lifecycle(backend, host, Run(check_mode, site.warn)).converge({})
    return site


def deleted(site):
    return [call.args[0] for call in site.delete.call_args_list]


def test_untouched_sandboxes_take_the_new_image(site):
    assert (site.run(), deleted(site)) == ({}, ["alpha", "beta"])


def test_a_stop_during_the_build_keeps_the_jail_and_the_mark(site):
    site.build.side_effect = lambda _sandbox: site.braked.add("alpha")
    assert (site.run(), deleted(site), site.braked) == ({}, ["beta"], {"alpha"})


def test_a_sandbox_that_fails_and_cannot_be_stopped_does_not_hold_up_the_next(site):
    site.create.side_effect, site.retire.side_effect = [KeylessError("no room"), None], KeylessError("busy")
    assert site.run() == {"alpha": "sandbox 'alpha': no room\nsandbox 'alpha' could not be stopped: busy"}
    assert [call.args[0].name for call in site.activate.call_args_list] == ["beta"]


@pytest.mark.parametrize(("check_mode", "said"), [(False, "are stopped"), (True, "would be stopped")])
def test_only_a_real_run_says_that_it_has_stopped_a_sandbox(site, monkeypatch, check_mode, said):
    monkeypatch.setattr(sources, "survey", lambda _sandboxes: MagicMock(record=list))
    site.presence.return_value, site.fit.side_effect = {}, KeylessError("no such workspace")
    with pytest.raises(KeylessError, match=f"These sandboxes {said}, "):
        site.converge(check_mode)


def test_files_where_a_clone_is_to_be_made_are_kept(site, tmp_path):
    site.presence.return_value = dict.fromkeys(NAMES, Presence(exists=True))
    site.fit.return_value = Fit(MagicMock(), [], {})
    (tmp_path / "alpha/workspace").mkdir(parents=True)
    (tmp_path / "alpha/workspace/restored").touch()
    assert "the present clone has changes" in site.run()["alpha"]
    assert [call.args[0].name for call in site.clone.call_args_list] == ["beta"]


def test_a_missing_clone_is_made_again_although_there_are_snapshots(site):
    site.presence.return_value = dict.fromkeys(NAMES, Presence(exists=True))
    site.fit.return_value, site.has_snapshots_of_clone.return_value = Fit(MagicMock(), [], {}), True
    assert (site.run(), site.clone.call_count, deleted(site)) == ({}, 2, [])


def test_settings_that_cannot_be_read_stop_that_sandbox_and_keep_no_other_open(site, monkeypatch):
    def load(name):
        if name == "alpha":
            raise KeylessError("launch.json is damaged")
        return SimpleNamespace(sandbox=Sandbox(name))

    monkeypatch.setattr(sources, "survey", lambda _sandboxes: None)
    site.settings.names.return_value, site.settings.load = [*NAMES, "unlisted"], load
    site.withdraws.return_value, site.tighten.return_value = False, ()
    site.close()
    assert [call.args[0] for call in site.retire.call_args_list] == ["alpha", "unlisted"]
    site.warn.assert_called_once_with("sandbox 'alpha' is stopped and set up anew: launch.json is damaged")


def locked_now():
    return [name for name in NAMES if files.is_locked(roots.RUN / "locks" / name)]


@pytest.mark.parametrize(("due", "expected"), [(NAMES, [["alpha", "beta"], ["beta"]]), (["alpha"], [["alpha"]])])
def test_a_long_copy_holds_only_the_sandboxes_that_still_have_steps(site, monkeypatch, due, expected):
    monkeypatch.setattr(sources, "survey", lambda _sandboxes: MagicMock(record=list))
    monkeypatch.setattr(Work, "is_seeded_with", lambda *_: True)
    site.presence.return_value = {name: Presence(True, True, False, name not in due) for name in NAMES}
    site.fit.return_value, seen = Fit(MagicMock(), [], {}), []
    site.clone.side_effect = lambda *_: seen.append(locked_now())
    site.finish.side_effect = lambda _plan: seen.append(locked_now())
    site.converge(False)
    assert seen == [*expected, []]


def test_a_run_that_waits_for_one_sandbox_holds_no_other(site, monkeypatch):
    waiting, seen, lock = threading.Event(), [], files.locked

    def noting(path, **options):
        if options.get("wait"):
            seen.append(locked_now())
            waiting.set()
        return lock(path, **options)

    def play():
        with locks.SandboxLocks().holding(NAMES):
            seen.append(locked_now())

    monkeypatch.setattr(files, "locked", noting)
    thread = threading.Thread(target=play)
    with lock(roots.RUN / "locks/beta"):
        thread.start()
        assert waiting.wait(30)
    thread.join()
    assert (seen, locked_now()) == ([["beta"], ["alpha", "beta"]], [])
