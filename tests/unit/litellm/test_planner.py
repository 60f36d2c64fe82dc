import copy
import itertools
from datetime import datetime, timezone

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import apply, planner
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.keys import (
    DEFAULT_ROUTES,
    MARK,
    NO_MODELS,
    Key,
    hash_secret,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.models import Models, is_unpriced
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.wanted import Wanted
from hypothesis import given, settings
from hypothesis import strategies as st

NOW = datetime(2030, 1, 15, 12, tzinfo=timezone.utc)
MODELS = Models(["claude", "local/*", "mystery"], unpriced=["mystery"], groups={"all": ["claude", "mystery"]})


def want(secret="one", alias="a", state="present", **options):
    return Wanted(alias, state, options, secret)


def stored(wanted, **row):
    """The key that the proxy holds once `wanted` is created."""
    return Key({**planner.plan_alias(wanted, []).creation(NOW), "token": wanted.hash, **row})


def foreign(secret, alias="a", **row):
    return Key({"token": hash_secret(secret), "key_alias": alias, "models": [], "metadata": {}, **row})


def problems(wanted, *keys):
    return "\n".join(planner.problems(planner.plan(wanted, keys), keys, MODELS))


def test_a_new_key_is_closed():
    row = stored(want()).row
    assert (row["models"], row["allowed_routes"]) == ([NO_MODELS], DEFAULT_ROUTES)


def test_the_same_task_changes_nothing_whatever_the_servers_order():
    wanted = want(models=["a", "b"], max_budget=0.0, budget_duration="1d", duration="1h", metadata={"x": [1]})
    key = stored(wanted, models=["b", "a"], blocked=None, expires="2020-01-01T00:00:00Z")
    assert planner.plan_alias(wanted, [key]).action == "unchanged"


@pytest.mark.parametrize(
    ("options", "update"),
    [
        ({}, {}),
        ({"max_budget": None}, {"max_budget": None}),
        ({"max_budget": 0, "rpm_limit": 0}, {"max_budget": 0, "rpm_limit": 0}),
        ({"models": []}, {"models": [NO_MODELS]}),
        ({"models": None}, {"models": [NO_MODELS]}),
        ({"state": "blocked"}, {"blocked": True}),
    ],
)
def test_only_what_is_given_and_differs_is_sent(options, update):
    key = stored(want(models=["claude"], max_budget=5, budget_duration="1d", rpm_limit=3))
    assert planner.plan_alias(want(**options), [key]).update() == update


def test_a_lifetime_is_sent_when_it_changes_or_has_gone():
    key = stored(want(duration="1h"), expires="2030-01-15T13:00:00Z")
    assert planner.plan_alias(want(duration="2h"), [key]).update()["duration"] == "2h"
    assert planner.plan_alias(want(duration=None), [key]).update()["duration"] is None
    assert planner.plan_alias(want(duration="1h"), [Key({**key.row, "expires": None})]).update() == {"duration": "1h"}


def test_default_routes_are_enforced_and_chosen_routes_kept():
    widened = stored(want(), allowed_routes=["/anthropic"])
    chosen = stored(want(allowed_routes=["/v1/embeddings"]))
    assert planner.plan_alias(want(), [widened]).update() == {"allowed_routes": DEFAULT_ROUTES}
    assert planner.plan_alias(want(), [chosen]).update() == {}
    assert planner.plan_alias(want(allowed_routes=None), [chosen]).update()["allowed_routes"] == DEFAULT_ROUTES
    assert planner.plan_alias(want(), [foreign("one")]).update()["allowed_routes"] == DEFAULT_ROUTES


def test_a_successor_keeps_a_foreign_keys_limits_team_and_expiry():
    old = foreign("old", models=["claude"], rpm_limit=3, team_id="t", expires="2030-01-15T12:01:00Z", spend=2.0)
    body = planner.plan_alias(want(), [old]).handover(NOW)
    expected = {"models": ["claude"], "rpm_limit": 3, "team_id": "t", "duration": "60s", "spend": 2.0}
    assert {name: body[name] for name in expected} == expected


@pytest.mark.parametrize(("period_end", "carried"), [("2030-01-16T00:00:00Z", 4.0), ("2030-01-15T00:00:00Z", 0.0)])
def test_only_the_current_periods_spend_is_carried(period_end, carried):
    old = foreign("old", spend=4.0, budget_duration="1d", budget_reset_at=period_end)
    assert planner.plan_alias(want(), [old]).handover(NOW)["spend"] == carried


def test_of_duplicates_the_given_secret_stays_or_else_the_oldest():
    keys = [foreign("new", created_at="2030-01-02"), foreign("old", created_at="2030-01-01")]
    assert planner.plan([want("new")], keys)[0].kept is keys[0]
    assert planner.plan([want(None)], keys)[0].kept is keys[1]


def test_purge_takes_only_unlisted_marked_keys_under_the_prefix():
    ours = [stored(want(alias, alias)) for alias in ("p/listed", "p/stale", "P/case", "px/other")]
    plans = planner.plan([want("p/listed", "p/listed")], [*ours, foreign("x", "p/stale"), foreign("y", "p/y")], "p/")
    assert [(plan.action, plan.found) for plan in plans] == [("unchanged", [ours[0]]), ("deleted", [ours[1]])]
    assert planner.plan([], ours) == []


def test_a_mark_from_a_later_release_is_refused():
    with pytest.raises(KeylessError, match="Upgrade"):
        planner.plan([want()], [foreign("one", metadata={MARK: {"format": 2}})])


def test_a_secret_in_use_elsewhere_is_refused_unless_that_key_goes():
    other = foreign("one", "b")
    assert "already belongs to the key 'b'" in problems([want()], other)
    assert problems([want(), want(None, "b", "absent")], other) == ""


def test_creation_needs_a_secret_and_an_update_does_not():
    assert "give key_file" in problems([want(None)])
    assert problems([want(None)], stored(want())) == ""


def test_an_unserved_model_is_refused_but_never_hinders_blocking():
    assert "nearest that it serves is 'claude'" in problems([want(models=["Claud"])])
    assert problems([want(models=["claude", "local/x", "local/*", "all", "all-proxy-models"])]) == ""
    assert problems([want(state="blocked", models=["Claud"])]) == ""


@pytest.mark.parametrize("name", ["mystery", "all", "all-proxy-models", "my*"])
def test_a_budget_is_refused_by_every_way_to_an_unpriced_model(name):
    assert "cannot limit mystery" in problems([want(models=[name], max_budget=1)])
    assert "cannot limit mystery" in problems([want(max_budget=1)], stored(want(models=[name])))
    assert problems([want(models=[name])]) == problems([want(models=["claude"], max_budget=1)]) == ""


@pytest.mark.parametrize(
    ("params", "info", "unpriced"),
    [
        ({"model": "openai/x"}, {"input_cost_per_token": 0}, True),
        ({"model": "openai/x"}, {"input_cost_per_token": 1e-6}, False),
        ({"model": "openai/x", "input_cost_per_token": 0}, {"input_cost_per_token": 0}, False),
        ({"model": "ollama_chat/x"}, {}, False),
    ],
)
def test_prices_without_the_hook(params, info, unpriced):
    assert is_unpriced({"litellm_params": params, "model_info": info}) is unpriced


class Interrupted(Exception):
    pass


class Table:
    """The proxy's key table, which goes away after a number of writes."""

    def __init__(self, keys):
        self.rows = {key.hash: dict(key.row) for key in keys}
        self.writes_left = 0
        self.clock = itertools.count(100)

    def list_keys(self):
        return copy.deepcopy(list(self.rows.values()))

    def post(self, path, body):
        if not self.writes_left:
            raise Interrupted
        self.writes_left -= 1
        assert body.get("key_alias", "") not in [row.get("key_alias") for row in self.rows.values()]
        if path == "/key/generate":
            token = hash_secret(body["key"])
            self.rows.setdefault(token, {**body, "token": token, "created_at": str(next(self.clock))})
        elif path == "/key/delete":
            self.rows = {token: row for token, row in self.rows.items() if token not in body["keys"]}
        else:
            self.rows[body["key"]].update({"blocked": True} if path == "/key/block" else body)

    def run(self, secret, writes):
        self.writes_left = writes
        apply.apply(self, planner.plan([want(secret)], apply.read_keys(self)), spend_delay=0)


@settings(max_examples=500, deadline=None)
@given(
    spends=st.lists(st.integers(0, 9), min_size=1, max_size=3),
    runs=st.lists(st.tuples(st.sampled_from("0123"), st.integers(0, 7), st.integers(0, 9)), max_size=6),
    last=st.sampled_from("0123"),
)
def test_any_series_of_interrupted_rotations_ends_in_one_key_with_the_exact_spend(spends, runs, last):
    table = Table(foreign(str(number), spend=spend, created_at=f"00{number}") for number, spend in enumerate(spends))
    total = sum(spends)
    for secret, writes, spent_after in runs:
        try:
            table.run(secret, writes)
        except Interrupted:
            assert table.writes_left == 0
        for row in table.rows.values():
            if not row.get("blocked"):
                row["spend"] += spent_after
                total += spent_after
    table.run(last, writes=99)
    (key,) = apply.read_keys(table)
    assert (key.hash, key.row["key_alias"], key.row["spend"]) == (hash_secret(last), "a", total)
    apply.confirm(planner.plan([want(last)], [key]))


def test_a_write_that_the_proxy_dropped_is_an_error():
    with pytest.raises(KeylessError, match=r"'a' \(rpm_limit\)"):
        apply.confirm(planner.plan([want(rpm_limit=1)], [stored(want())]))
