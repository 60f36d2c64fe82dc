"""Which files in a home and a clone are the agent's work."""

import os
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import store
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import work as workstation
from ansible_collections.keyless.sandbox.plugins.module_utils._base import trees
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import brake
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Sandbox, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup, observe, plan
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import Change, Snapshot
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import history
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.work import Origin, Work

MAVEN = ".m2/settings.xml"


def seeds(port, gate="10.213.0.1"):
    return agent_setup.prepare(Sandbox("alpha"), store.places(gate, (port, port + 1))).home_files


OLD = seeds(21002)
moves = pytest.mark.parametrize("new", [seeds(23002), seeds(21002, "10.9.0.1")], ids=["port", "address"])


def put(work, texts):
    for name, text in texts.items():
        (work.top / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (work.top / "home" / name).write_text(text)


@pytest.fixture
def work(tmp_path):
    work = Work(tmp_path, "home", tmp_path / "workspace", tmp_path / "origin.json")
    work.workspace.mkdir()
    (work.workspace / "README").write_text("cloned")
    work.save(Origin("/srv/site", (), trees.fingerprint(work.workspace), OLD))
    put(work, OLD)
    return work


def test_as_it_began(work):
    assert work.is_seeded_with(OLD)
    assert not (work.home_changed() or work.workspace_changed() or work.stale_seeds(OLD) or work.missing_seeds(OLD))
    assert work.is_clone_of(Workspace("/srv/site")) and not work.is_clone_of(Workspace("/srv/other"))


@moves
def test_when_the_gate_moves_the_old_seed_is_stale_and_never_counts_as_work(work, new):
    def state():
        return work.stale_seeds(new), work.is_seeded_with(new), work.home_changed()

    stale = ({MAVEN: new[MAVEN]}, False, False)
    assert state() == stale
    work.save(work.origin().seeded_with(new))
    assert state() == stale, "a run that is cut short here"
    put(work, new)
    assert state() == ({}, True, False)
    put(work, OLD)
    assert state() == stale, "a snapshot brings the old one back"


def test_the_first_release_recorded_the_new_port_and_left_the_old_file(work):
    new = seeds(23002)
    work.save(Origin(home_files=new))
    assert (work.stale_seeds(new), work.home_changed()) == ({MAVEN: new[MAVEN]}, False)


@moves
def test_a_seed_that_the_agent_edited_stays(work, new):
    put(work, {MAVEN: OLD[MAVEN].replace("<proxies>", "<offline/><proxies>")})
    work.save(work.origin().seeded_with(new))
    assert work.stale_seeds(new) == work.missing_seeds(new) == {}
    assert work.is_seeded_with(new) and work.home_changed()


def test_a_deleted_seed_is_missing_and_no_work(work):
    (work.top / "home" / MAVEN).unlink()
    assert (work.missing_seeds(OLD), work.home_changed()) == (OLD, False)


def test_a_link_in_place_of_a_seed_is_work_whatever_it_leads_to(work):
    seed = work.top / "home" / MAVEN
    seed.symlink_to(seed.rename(work.top / "elsewhere"))
    assert work.home_changed() and work.stale_seeds(seeds(23002)) == {}


@pytest.mark.parametrize("lives_on", [False, True])
@pytest.mark.parametrize("discard", [False, True])
@pytest.mark.parametrize("part", [None, "home", "workspace"])
def test_an_absent_sandbox_with_work_is_deleted_only_with_discard(monkeypatch, work, part, discard, lives_on):
    monkeypatch.setattr(brake, "is_on", lambda _name: False)
    if part:
        (work.top / part / "notes").write_text("work")
    backend, site = SimpleNamespace(work=lambda _name: work), SimpleNamespace(unsaved=lambda _name: [])
    sandbox = Sandbox("alpha", "absent", discard=discard)
    seen = observe.observe(backend, site, sandbox, plan.Presence(exists=True), None)
    result = plan.plan([sandbox], {"alpha": seen}, (), lives_on)
    if part and not discard:
        assert result.steps == [] and f"there are changes in its {part} " in result.problems["alpha"]
    else:
        assert (result.steps, result.problems) == ([plan.Step("alpha", plan.Action.DELETE)], {})


@pytest.mark.parametrize("linked", [MAVEN, ".m2"])
def test_a_seed_that_the_agent_has_replaced_by_a_link_is_not_missing(work, linked):
    path = work.top / "home" / linked
    path.rename(work.top / "home/dotfile")
    assert work.missing_seeds(OLD).keys() == {MAVEN}
    path.symlink_to("/home/agent/dotfile")
    assert (work.missing_seeds(OLD), work.stale_seeds(OLD)) == ({}, {})


def test_a_workstation_renews_an_untouched_seed_in_place(work, monkeypatch):
    monkeypatch.setattr(workstation, "of", lambda _name: work)
    monkeypatch.setattr(workstation.store, "home", lambda _name: work.top / "home")
    workstation.renew_seeds(SimpleNamespace(name="alpha", owner=(os.getuid(), os.getgid())), seeds(23002))
    assert {path.name: path.read_text() for path in (work.top / "home/.m2").iterdir()} == {
        "settings.xml": seeds(23002)[MAVEN]
    }


@pytest.mark.parametrize(("saved", "is_listed"), [(seeds(23002)[MAVEN], False), ("the agent's own", True)])
def test_a_diff_hides_a_renewed_seed_but_not_the_loss_of_the_agents_version(work, tmp_path, saved, is_listed):
    put(replace(work, top=tmp_path / "saved"), {MAVEN: saved})
    change, backend = Change("home", "modified", "file", MAVEN), MagicMock(work=lambda _name: work)
    backend.snapshots = SimpleNamespace(
        listing=lambda _name: [Snapshot("one", 0)],
        workspaces=lambda *_: None,
        other_changes=lambda *_: [change],
        saved=lambda *_: tmp_path / "saved",
    )
    assert history.since(backend, "alpha", "one").changes == [change] * is_listed
