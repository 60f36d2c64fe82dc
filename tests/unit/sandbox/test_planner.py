"""What a run does to a sandbox that lasts for one command, and to one that lives on."""

from dataclasses import fields, replace
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Limits, Mount, Sandbox, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.launch import Launch
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.plan import (
    Fit,
    Observed,
    Presence,
    loses_something,
    plan,
)

ALPHA = Sandbox("alpha")
FIT = Fit(Launch(ALPHA, (1, 1), (), {}), (), {})
RUNNING = Observed(Presence(exists=True, is_running=True, is_active=True, has_clone=True), FIT)
NEW = {
    **dict.fromkeys(("exists", "is_running", "is_active", "has_clone", "is_created"), False),
    **dict.fromkeys(("has_workspace", "has_settings", "is_seeded"), False),
}
#: As it is observed once `close` has retired it.
ABSENT = {"state": "absent", "fit": None, "is_running": False, "is_active": False}
both_kinds = pytest.mark.parametrize("lives_on", [False, True])


def situation(**facts):
    """A running sandbox with nothing to change, but for these facts. Each goes to the record that has its name."""

    def changed(record):
        return replace(record, **{each.name: facts.pop(each.name) for each in fields(record) if each.name in facts})

    seen = changed(replace(RUNNING, presence=changed(RUNNING.presence), fit=changed(FIT)))
    return replace(ALPHA, **facts), seen


def planned(lives_on, retired=(), **facts):
    sandbox, seen = situation(**facts)
    return plan([sandbox], {"alpha": seen}, retired, lives_on)


def actions(result):
    return " ".join(step.action.name.lower() for step in result.steps)


CASES = {
    "unchanged": ({}, "", ""),
    "new": (NEW, "create clone configure seed", "create clone configure start seed"),
    "new, with a mounted workspace": (
        {**NEW, "workspace": Workspace("/srv/a", "rw")},
        "create configure seed",
        "create configure start seed",
    ),
    "new and stopped": ({**NEW, "state": "stopped"}, "create clone configure seed", "create clone configure update"),
    "idle": ({"is_running": False}, "", "start"),
    "new settings": ({"has_settings": False}, "configure", "configure"),
    "another disk limit": ({"needs_disk": True}, "halt disk configure", "halt disk configure start"),
    "new, with a disk limit": (
        {**NEW, "needs_disk": True},
        "create disk clone configure seed",
        "create disk clone configure start seed",
    ),
    "new seeds": ({"is_seeded": False}, "seed", "seed"),
    "a change while it runs": ({"needs_update": True}, "", "update"),
    "a change that a process would keep": ({"needs_halt": True}, "halt", "halt start"),
    "another owner": ({"misowned": [Path("/home")]}, "halt give", "halt give start"),
    "another source": ({"has_workspace": False}, "halt clone", "halt clone start"),
    "another source, with work in the home": (
        {"has_workspace": False, "unsaved": ["home"]},
        "halt clone",
        "halt clone start",
    ),
    "braked": ({"is_braked": True, "is_running": False}, "", ""),
    "braked, yet running": ({"is_braked": True}, "halt", "halt"),
    "braked, with new seeds": ({"is_braked": True, "is_running": False, "is_seeded": False}, "seed", ""),
    "stopped": ({"state": "stopped", "is_running": False}, "", ""),
    "stopped, yet running": ({"state": "stopped"}, "halt", "halt"),
    "retired": ({"retired": ["alpha"], "needs_halt": True}, "configure", "configure start"),
    "retired to be stopped": ({"retired": ["alpha"], "state": "stopped"}, "configure", "configure update"),
    "absent": (ABSENT, "delete", "delete"),
    "absent and gone": ({**ABSENT, "exists": False}, "", ""),
}


@both_kinds
@pytest.mark.parametrize("case", CASES)
def test_the_steps(case, lives_on):
    facts, *expected = CASES[case]
    result = planned(lives_on, **facts)
    assert (actions(result), result.problems, result.warnings) == (expected[lives_on], {}, [])


@both_kinds
@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (
            {**ABSENT, "unsaved": ["workspace", "home"], "place": "/there"},
            "changes in its workspace and home (/there). To review and save them, set state: stopped.",
        ),
        ({"has_workspace": False, "unsaved": ["workspace"], "source": "/srv/old"}, "Put src back to '/srv/old'"),
        ({"fit": None, "problems": ["one", "two"]}, "one\ntwo"),
    ],
    ids=["absent with work", "another source with work", "problems"],
)
def test_a_problem_stops_the_sandbox_and_deletes_nothing(facts, message, lives_on):
    for is_active, retired, steps in ((True, [], "retire"), (True, ["alpha"], ""), (False, [], "")):
        result = planned(lives_on, retired, **{**facts, "is_active": is_active})
        assert actions(result) == steps
        assert message in result.problems["alpha"]


@pytest.mark.parametrize(
    ("facts", "steps", "warning"),
    [
        ({}, "delete create clone configure start seed", None),
        ({"missing_image": "it"}, "build delete create clone configure start seed", None),
        ({"misowned": [Path("/home")]}, "delete create clone configure start seed", None),
        ({"state": "stopped"}, "delete create clone configure update", None),
        ({"missing_image": "it", "unsaved": ["home"]}, "", "there are changes in its home"),
        ({"source_problems": ["it is gone"]}, "", "its clone cannot be made again: it is gone"),
        ({"is_braked": True, "is_running": False}, "", None),
    ],
)
def test_a_new_image_is_taken_only_if_nothing_is_lost(facts, steps, warning):
    result = planned(True, has_old_image=True, warnings=["about the old one"], **facts)
    assert (actions(result), result.problems) == (steps, {})
    expected = [f"sandbox 'alpha' keeps its old image, because {warning}"] if warning else []
    assert [each.partition(". To take")[0] for each in result.warnings] == expected + ["about the old one"] * (
        not steps
    )


def test_a_tasks_copy_keeps_its_image_although_its_agent_has_changed_nothing_yet():
    result = planned(True, has_old_image=True, keeps_image=True)
    assert (actions(result), result.warnings) == ("", [])


def test_deletions_come_first_an_image_is_built_once_and_a_problem_holds_up_no_other():
    new = {**NEW, "missing_image": "the image", "workspace": Workspace("/srv/a", "ro")}
    facts = {"bad": {"fit": None, "problems": ["no"]}, "one": new, "two": new, "old": ABSENT}
    situations = {name: situation(name=name, **facts[name]) for name in facts}
    result = plan([one for one, _ in situations.values()], {name: situations[name][1] for name in facts}, (), True)
    made = ("create", "write its settings", "start", "set up home")
    assert list(map(str, result.steps)) == [
        *("old: delete", "bad: stop, and remove its settings", "one: build the image"),
        *(f"{name}: {step}" for name in ("one", "two") for step in made),
    ]
    assert result.problems == {"bad": "no"}


MOUNTED = replace(ALPHA, mounts=(Mount("/srv/a", "/srv/a"),))
LIMITED = replace(ALPHA, limits=Limits(memory=1))


@pytest.mark.parametrize(
    ("before", "now", "tightened", "stops"),
    [
        (ALPHA, ALPHA, (), False),
        (ALPHA, None, (), True),
        (None, ALPHA, (), False),
        (None, replace(ALPHA, state="absent"), (), True),
        (ALPHA, replace(ALPHA, state="stopped"), (), True),
        (ALPHA, MOUNTED, (), False),
        (MOUNTED, ALPHA, (), True),
        (replace(MOUNTED, state="stopped"), ALPHA, (), False),
        (ALPHA, LIMITED, (), True),
        (ALPHA, LIMITED, ["limits.memory"], False),
        (MOUNTED, LIMITED, ["limits.memory"], True),
    ],
)
def test_which_sandbox_stops_before_anything_else(before, now, tightened, stops):
    assert loses_something(before, now, tightened) is stops
