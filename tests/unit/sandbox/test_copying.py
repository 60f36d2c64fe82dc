"""The register of copies, their places, and what is derived from them."""

import json
import os
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import background, locks, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs import rm
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import (
    brake,
    log_expiry,
    opening_log,
    register,
    store,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.register import Copy
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import GateSettings, Host
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Port, Sandbox, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import templates
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.copying import making, places
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import record

ALPHA = Sandbox("alpha", copies=2, workspace=Workspace("/src"), ports=(Port(3000),), secrets={"TOKEN": "t"})
RUN = Run(False, print)


def host(*sandboxes):
    return Host("host", "srt", sandboxes, GateSettings("", 21000, (), (), 10, 5))


def copy(number, **fields):
    return Copy(f"alpha-{number}", "alpha", **fields)


def made(*numbers):
    return [copy(number, stage="made") for number in numbers]


@pytest.fixture(autouse=True)
def backend(tmp_path, monkeypatch):
    paths = {
        register: ["DIRECTORY"],
        templates: ["FILE"],
        places: ["NUMBERS"],
        making: ["ONE_RUN_AT_A_TIME"],
        brake: ["DIRECTORY", "_UNTIL_REBOOT"],
        store: ["STATE", "DECISIONS", "FIREWALL_LOGS"],
        opening_log: ["DIRECTORY"],
        log_expiry: ["_FILE"],
        record: ["DIRECTORY"],
        roots: ["RUN"],
    }
    for module, names in paths.items():
        for name in names:
            monkeypatch.setattr(module, name, tmp_path / module.__name__.rpartition(".")[2] / name)
    templates.keep(host(ALPHA), RUN)
    return MagicMock(**{"with_files.return_value": [], "settings.names.return_value": []})


@pytest.mark.parametrize(
    ("declared", "states"),
    [
        ([ALPHA], {"alpha-9": "present", "alpha-10": "present"}),
        ([replace(ALPHA, copies=1)], {"alpha-9": "present", "alpha-10": "stopped"}),
        ([replace(ALPHA, copies=0)], {"alpha-9": "stopped", "alpha-10": "stopped"}),
        ([replace(ALPHA, state="stopped")], {"alpha-9": "stopped", "alpha-10": "stopped"}),
        ([replace(ALPHA, state="absent", discard=True)], {}),
        ([], {}),
        ([ALPHA, Sandbox("alpha-9", "absent", discard=True)], {"alpha-9": "present", "alpha-10": "present"}),
    ],
)
def test_the_gate_and_the_life_cycle_agree_and_neither_deletes_a_copy(declared, states):
    copies, inventory = (copy(1, stage="removing"), *made(9, 10)), host(*declared)
    derived = [each for each in templates.expanded(inventory, copies).sandboxes if each.name != "alpha"]
    callers = Wanted(tuple(inventory.kept), None, inventory.gate, copies=copies).callers
    assert {each.name: each.state for each in derived} == states
    assert {name: each.state for name, each in callers.items() if name != "alpha"} == states
    assert not any(each.discard or each.ports or each.copies for each in derived)


def test_a_run_names_the_copies_that_it_stops_unasked():
    assert list(templates.warnings(host(ALPHA), made(1, 2))) == []
    assert "kept: alpha-3." in next(templates.warnings(host(ALPHA), made(1, 2, 3)))
    assert "kept: alpha-1, alpha-2." in next(templates.warnings(host(), made(1, 2)))


def test_no_copy_is_made_from_a_template_that_a_run_has_begun_to_change():
    narrowed = host(replace(ALPHA, secrets={}))
    templates.note_changes(host(ALPHA, Sandbox("other")), RUN)
    assert templates.load().template("alpha") == ALPHA
    templates.note_changes(narrowed, RUN)
    with pytest.raises(templates.Changing):
        places.claim(copy(1))
    templates.keep(narrowed, RUN)
    assert templates.load().template("alpha").secrets == {}


@pytest.mark.parametrize(
    "damage",
    [
        *("", "{", "[]", '{"format": 1}', {"format": 9}, {"stage": "other"}, {"cap": "9"}, {"reader": "0"}),
        *({"template": "beta"}, {"name": "alpha-2"}, {"meter": 'x"\nhttp_access allow all'}, {"meter": None}),
    ],
    ids=repr,
)
def test_a_damaged_entry_concerns_only_its_own_copy(damage):
    for each in made(1, 2):
        register.save(each)
    path = register.DIRECTORY / "alpha-1.json"
    path.write_text(damage if isinstance(damage, str) else json.dumps({**json.loads(path.read_text()), **damage}))
    (register.DIRECTORY / "alpha.json").write_text("a stray file")
    assert (list(register.every()), list(register.damaged())) == (made(2), ["alpha-1"])
    assert ["is damaged" in register.obstacle(name) for name in ("alpha", "alpha-1", "alpha-2")] == [False, True, False]
    claiming = host(ALPHA, Sandbox("alpha-1", "absent", discard=True))
    assert templates.expanded(claiming, register.every(), register.damaged()).names == {"alpha", "alpha-2"}
    with pytest.raises(places.NoPlace, match="alpha-1, alpha-2"):
        places.claim(copy(3))


def test_a_name_is_never_one_that_is_or_was_in_use(backend):
    templates.keep(host(ALPHA, Sandbox("alpha-2", "absent")), RUN)
    backend.with_files.return_value = ["alpha-3"]
    store.DECISIONS.mkdir(parents=True)
    (store.DECISIONS / "alpha-4.log").touch()
    assert [places.new_name(backend, "alpha") for _ in range(3)] == ["alpha-1", "alpha-5", "alpha-6"]


@pytest.mark.parametrize("fields", [{"has_begun": True}, {"stage": "removing"}, {}], ids=str)
def test_an_unfinished_copy_holds_its_place_only_while_its_command_lives(fields):
    for each in (*made(1), copy(2, **fields)):
        register.save(each)
    if not fields:
        assert not register.is_abandoned(copy(2))
        os.utime(register.DIRECTORY / "alpha-2.json", (0, 0))
    with locks.copy_lock("alpha-2"), pytest.raises(places.NoPlace):
        places.claim(copy(3))
    assert "unfinished" in register.obstacle("alpha-2")
    places.claim(copy(3))
    assert register.has("alpha-3")


def test_a_sandbox_that_got_a_claimed_name_keeps_its_files(backend):
    places.claim(copy(1))
    templates.keep(host(ALPHA, Sandbox("alpha-1")), RUN)
    backend.with_files.return_value = ["alpha-1"]
    for attempt in (lambda: making.make(backend, "alpha-1", print), lambda: places.claim(copy(1))):
        with pytest.raises(KeylessError, match="has gone to a declared sandbox"):
            attempt()
    site = backend.provisioner.return_value
    assert (site.delete.called, site.retire.called, register.names()) == (False, False, [])


def test_a_claim_does_not_outlast_a_lower_limit(backend):
    register.save(*made(2))
    places.claim(copy(1))
    templates.keep(host(replace(ALPHA, copies=1)), RUN)
    with pytest.raises(places.NoPlace):
        making.make(backend, "alpha-1", print)
    assert register.names() == ["alpha-2"]


def test_a_templates_stop_holds_for_its_copies_and_not_for_a_namesake():
    register.save(*made(1))
    brake.put_on("alpha", "now")
    assert (brake.names(), brake.is_on("alpha-1"), brake.is_on("alpha-2")) == (["alpha", "alpha-1"], True, False)
    brake.release("alpha")
    assert not brake.is_on("alpha-1")


def test_only_the_oldest_logs_of_deleted_copies_go(monkeypatch):
    monkeypatch.setattr(log_expiry, "COPIES_KEPT", 2)
    for name in ("alpha-1", "alpha-10", "alpha-2", "alpha-3", "alpha-4"):
        (store.DECISIONS / "history" / name).mkdir(parents=True)
        for leaf in (f"{name}.log", f"{name}.log.1", f".{name}.index", f"history/{name}/2026-01-01T00.gz"):
            (store.DECISIONS / leaf).touch()
    for name in ("alpha-2", "alpha-1", "alpha-1"):
        log_expiry.note_deleted(name, ())
    for name in ("alpha-3", "alpha-4"):
        log_expiry.note_deleted(name, ["alpha-2"])
    assert log_expiry.names_with_logs() == ["alpha-10", "alpha-2", "alpha-3", "alpha-4"]
    assert not [*store.DECISIONS.rglob("*alpha-1.*"), *store.DECISIONS.rglob("alpha-1")]


@pytest.mark.parametrize("yes", [False, True])
def test_rm_forgets_a_record_only_when_told_to(backend, monkeypatch, capsys, yes):
    monkeypatch.setattr(rm, "for_this_host", lambda: backend)
    monkeypatch.setattr(rm.control.marks, "close", MagicMock())
    monkeypatch.setattr(rm.control.marks, "ring", MagicMock())
    record.save(record.Task("alpha-1", "alpha", "alpha", "codex", "Fix it", 0, "alpha-1", 0, outcome="done"))
    assert rm.rm(SimpleNamespace(name="alpha-1", yes=yes, json=False)) == int(not yes)
    assert ("its transcript" in capsys.readouterr().out, record.load("alpha-1") is None) == (True, yes)


def test_a_job_in_the_background_hands_back_its_warnings_and_its_failure():
    def failing(warn):
        warn("mind")
        raise OSError("no room")

    heard = []
    with background.meanwhile(lambda warn: warn(str(os.getpid())), heard.append):
        pass
    assert heard.pop() != str(os.getpid())
    for job, said in ((failing, "no room"), (lambda _warn: os.kill(os.getpid(), 9), "without an answer")):
        with pytest.raises(KeylessError, match=said), background.meanwhile(job, heard.append):
            pass
    assert heard == ["mind"]
