"""When a run starts a sandbox's programs and its setup, and how those fields are read."""

from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Component, Sandbox
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.launch import Launch
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.live import control
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.plan import Action, Fit, Observed, Presence, plan
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import read_host

AGENT = Component("agent", None, (), {}, {"agent": ("--version",)}, {}, {}, {})
SANDBOX = Sandbox("alpha", setup=("npm ci",), components=(AGENT,))
FIT = Fit(Launch(SANDBOX, (1, 1), (), {}), (), {})


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({}, []),
        ({"fit": replace(FIT, is_created=False)}, [Action.CHECK, Action.SETUP]),
        ({"is_checked": False}, [Action.CHECK]),
        ({"is_checked": False, "fit": replace(FIT, has_old_image=True), "unsaved": ["home"]}, []),
        ({"is_set_up": False}, [Action.SETUP]),
        ({"has_workspace": False}, [Action.SETUP]),
        ({"is_set_up": False, "in_the_way_of_setup": ["workspace"]}, []),
        ({"is_set_up": False, "is_checked": False, "is_braked": True}, []),
    ],
)
def test_what_is_due(seen, expected):
    planned = plan([SANDBOX], {"alpha": Observed(**{"presence": Presence(True), "fit": FIT, **seen})}, (), False)
    assert [step.action for step in planned.steps if step.action in (Action.CHECK, Action.SETUP)] == expected
    assert any("setup was not run" in each for each in planned.warnings) == ("in_the_way_of_setup" in seen)


def declared(defaults=None, **fields):
    variables = {"sandbox_defaults": defaults, "sandboxes": [{"name": "alpha", **fields}]}
    return read_host("laptop", ("srt",), [], lambda _host: variables)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("npm ci", ("npm ci",)),
        ("cut -d, -f1 a,b", ("cut -d, -f1 a,b",)),
        (["make", "make"], ("make", "make")),
        ("cd api\r\nnpm ci\r\n", ("cd api\nnpm ci",)),
    ],
)
def test_setup_as_people_write_it(written, read):
    assert declared(setup=written).host.sandboxes[0].setup == read


def test_an_empty_service_takes_a_default_one_away():
    defaults = {"services": {"db": "redis-server", "web": ["serve", "my site", 80]}}
    assert declared(defaults, services={"db": None}).host.sandboxes[0].services == {"web": "serve 'my site' 80"}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"setup": [{"echo a": "b"}]}, "Put the command in quotes"),
        ({"services": ["redis-server"]}, "Write it as name: value"),
        ({"services": {"../db": "redis-server"}}, "a name of up to 40 letters"),
        ({"services": {"db": True}}, "Put the command in quotes"),
    ],
)
def test_mistakes_are_named(fields, complaint):
    assert complaint in "\n".join(declared(**fields).problems)


def test_no_two_sandboxes_share_a_service_under_rc():
    names = ("a-b", "a_b", "a--b", "a__b", "a_ub", "a-ub")
    assert len({control.service(name).name.replace("-", "_") for name in names}) == len(names)
