import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.records import to_json
from ansible_collections.keyless.sandbox.plugins.module_utils._model import fields
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Budget, Workspace
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import MAX_ON_A_WORKSTATION
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.declaration import declared, host_with, problem_with


def test_the_defaults_are_the_closed_ones():
    sandbox = declared()
    assert [getattr(sandbox, field) for field in ("egress", "models", "mounts", "ports", "provider_features")] == [
        ()
    ] * 5
    assert sandbox.workspace == Workspace(None, "clone", (".env*", ".npmrc"))
    assert sandbox.budget == Budget(5.0, "1d")


def test_an_empty_value_is_the_same_as_none():
    for empty in (None, "", " "):
        assert declared(**dict.fromkeys(set(fields.FIELDS) - {"name"}, empty)) == declared()


@pytest.mark.parametrize("typed", ["2G", "2GB", "2 GiB", "2g", " 2048 MB ", "2.0G", "2147483648B"])
def test_sizes(typed):
    assert declared(limits={"memory": typed}).limits.memory == 2 << 30


@pytest.mark.parametrize(
    ("fields", "field", "expected"),
    [
        ({"rpm": "60"}, "rpm", 60),
        ({"rpm": 0}, "rpm", 0),
        ({"models": "claude-sonnet"}, "models", ["claude-sonnet"]),
        ({"models": "claude-sonnet, claude-haiku"}, "models", ["claude-sonnet", "claude-haiku"]),
        ({"toolchains": ["Node", None, "node"]}, "toolchains", ["node"]),
        ({"agent": "Claude-Code"}, "agent", "claude-code"),
        ({"budget": 10}, "budget", {"usd": 10.0, "per": None}),
        ({"budget": {"usd": "$2.50", "per": "Day"}}, "budget", {"usd": 2.5, "per": "1d"}),
        ({"budget": {"usd": 0, "per": "12 h"}}, "budget", {"usd": 0.0, "per": "12h"}),
        ({"budget": "unlimited"}, "budget", {"usd": None, "per": None}),
        ({"mounts": "/srv/my docs/"}, "mounts", [{"src": "/srv/my docs", "dest": "/srv/my docs", "mode": "ro"}]),
        ({"env": {"A": 1, "B": True, "C": None, "D": " x\n"}}, "env", {"A": "1", "B": "true", "C": "", "D": " x\n"}),
        ({"discard": "no"}, "discard", False),
    ],
)
def test_what_people_type_works(fields, field, expected):
    assert to_json(declared(**fields))[field] == expected


@pytest.mark.parametrize(
    ("fields", "field", "remedy"),
    [
        ({"egres": []}, "egres", "Did you mean 'egress'?"),
        ({"limits": {"memroy": "2G"}}, "limits.memroy", "Did you mean 'memory'?"),
        ({"agent": "claude"}, "agent", "Did you mean 'claude-code'?"),
        ({"models": "claude-sonet"}, "models", "Did you mean 'claude-sonnet'?"),
        ({"models": "*"}, "models", "List each model"),
        ({"limits": {"memory": 2048}}, "limits.memory", "a number and a unit"),
        ({"limits": {"memory": "2,5G"}}, "limits.memory", "a number and a unit"),
        ({"rpm": True}, "rpm", "whole number"),
        ({"rpm": -1}, "rpm", "whole number"),
        ({"budget": {"usd": "1,000"}}, "budget.usd", "such as 10"),
        ({"budget": {"usd": float("inf")}}, "budget.usd", "such as 10"),
        ({"budget": {"per": "1d"}}, "budget.usd", "missing"),
        ({"budget": {"usd": 1, "per": "1h30m"}}, "budget.per", "Write 90m"),
        ({"workspace": "~bob/site"}, "workspace.src", "whole path"),
        ({"workspace": "/srv/../etc"}, "workspace.src", "whole path"),
        ({"workspace": "/srv/a\nb"}, "workspace.src", "control character"),
        ({"workspace": {"src": "https://example.org/a.git", "mode": "rw"}}, "workspace.mode", "mode: clone"),
        ({"workspace": {"src": "/srv/a", "mode": "ro", "exclude": ".env"}}, "workspace.exclude", "whole directory"),
        ({"mounts": {"src": "/srv/a", "dest": "/workspace/a"}}, "mounts.dest", "/mnt/docs"),
        ({"mounts": ["/srv/a", "/srv/a/b"]}, "mounts.dest", "overlaps the mount"),
        ({"packages": "--purge"}, "packages", "package name"),
        ({"env": {"VERSION": 3.10}}, "env.VERSION", "quotes"),
    ],
)
def test_a_problem_names_the_sandbox_the_field_and_the_remedy(fields, field, remedy):
    problem = problem_with(**fields)
    assert problem.startswith(f"sandbox 'alpha', {field}: ")
    assert remedy in problem


@pytest.mark.parametrize(
    "fields",
    [
        {"secrets": {"ANTHROPIC_API_KEY": "hunter2"}},
        {"secrets": ["GH_TOKEN=hunter2"]},
        {"secrets": "GH_TOKEN=hunter2"},
        {"secrets": {"GH_TOKEN:hunter2": None}},
        {"secrets": {"GH_TOKEN": ["hunter2"]}},
        {"workspace": "https://me:hunter2@example.org/a.git"},
        {"egress": "https://me:hunter2@example.org"},
        {"egress": "https://example.org/?token=hunter2"},
    ],
)
def test_a_problem_never_shows_a_secret(fields):
    assert "hunter2" not in problem_with(**fields)


@pytest.mark.parametrize("name", ["Alpha", "all", "12", "a b", "../x", "-x", "x" * 25, None, True])
def test_bad_names_are_refused(name):
    assert ", name: " in host_with({"name": name}).problems[0]


def test_duplicate_names_are_refused():
    assert host_with("alpha", "alpha-2").problems == []
    assert "two sandboxes" in host_with("alpha", {"name": "alpha ", "state": "absent"}).problems[0]


def test_the_gates_capacity_is_checked_beforehand():
    names = [f"box{number}" for number in range(MAX_ON_A_WORKSTATION)]
    assert host_with(*names, {"name": "spare", "state": "stopped"}).problems == []
    assert "Stop or move some" in host_with(*names, "spare").problems[0]


def test_json_text_from_an_ini_inventory_works():
    assert host_with(sandboxes='[{"name": "alpha", "discard": false}]').host.sandboxes == (declared(),)
    assert "not valid JSON" in host_with(sandboxes="[{name: alpha}]").problems[0]


def test_defaults_merge_under_each_entry():
    defaults = {"limits": {"memory": "1G", "processes": 50}, "egress": "a.example", "budget": {"usd": 3, "per": "1w"}}
    sandbox = declared(defaults, limits={"memory": "2G"}, egress="b.example:22", budget=7)
    assert (sandbox.limits.memory, sandbox.limits.processes) == (2 << 30, 50)
    assert (sandbox.egress, sandbox.budget) == ((("b.example", 22),), Budget(7.0, "1w"))


def test_an_empty_value_drops_a_default_grant_but_keeps_a_default_limit():
    defaults = {"egress": "a.example", "secrets": {"GH_TOKEN": "x"}, "rpm": 5, "limits": {"memory": "1G"}}
    sandbox = declared(defaults, egress=None, secrets={}, rpm=None, limits={"memory": None})
    assert (sandbox.egress, sandbox.secrets, sandbox.rpm, sandbox.limits.memory) == ((), {}, 5, 1 << 30)
    assert declared(defaults, rpm="unlimited").rpm is None
    shared = {"workspace": {"src": "/srv/x", "mode": "rw"}}
    given = ({}, {"workspace": None}, {"workspace": {}})
    assert [declared(shared, **own).workspace.src for own in given] == ["/srv/x", None, None]


def test_the_proxys_models_are_held_against_budgets_and_secrets():
    model = {"name": "hosted", "provider": "openai_compatible", "api_base": "https://a.example", "api_key": "k" * 20}

    def problems(model, **fields):
        return host_with({"name": "alpha", "models": "hosted", **fields}, keyless_proxy_models=[model]).problems

    assert "free: true" in problems(model)[0]
    assert problems(model, budget="unlimited") == problems({**model, "free": True}, secrets={"TOKEN": "other"}) == []
    assert "provider keys" in problems({**model, "free": True}, secrets={"TOKEN": "k" * 20})[0]


@pytest.mark.parametrize("fields", [{"direct": "192.0.2.5:53"}, {"ports": {"port": 7888, "from": "192.168.86.0/24"}}])
def test_a_field_that_the_back_end_cannot_enforce_is_an_error_there(fields):
    assert "srt on Linux cannot enforce it" in problem_with(**fields)
    assert declared(backends=("jail",), **fields) != declared(backends=("jail",))


def test_a_disk_on_linux_has_no_default_and_a_smallest_size():
    assert (declared().limits.disk, declared(limits={"disk": "32M"}).limits.disk) == (None, 32 << 20)
    assert "32M or more" in problem_with(limits={"disk": "31M"})


def test_users_add_agents_toolchains_and_presets():
    read = host_with(
        {"name": "alpha", "agent": "mine", "egress": "@docs"},
        sandbox_presets={"docs": ["@npm", "docs.example:443"]},
        sandbox_toolchains={"go": {"linux": {"packages": "golang"}}},
        sandbox_agents={"mine": {"toolchains": "go", "npm": "@me/agent@1.2.3", "commands": {"mine": "$npm/.bin/mine"}}},
    )
    assert read.problems == []
    (sandbox,) = read.host.sandboxes
    toolchain, agent = sandbox.components
    assert (toolchain.packages, agent.commands) == (("golang",), {"mine": ("$npm/.bin/mine",)})
    assert len(sandbox.egress) == 2
    assert "relative file name" in host_with(sandbox_agents={"mine": {"files": {"../x": ""}}}).problems[0]


WORDS = [*fields.FIELDS, "src", "dest", "mode", "usd", "per", "memory", "port", "from", "exclude", "/srv/a", "rw"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=9) | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS) | st.integers(), inner, max_size=4)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(list(fields.FIELDS)), ANYTHING, max_size=4), ANYTHING)
def test_any_input_gives_printable_problems_and_never_a_crash(entry, defaults):
    problems = host_with({"name": "alpha", **entry}, sandbox_defaults=defaults).problems
    assert all(problem.isprintable() for problem in problems)
