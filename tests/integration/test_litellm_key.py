"""The key modules against the real LiteLLM."""

import contextlib
import hashlib
import itertools
import stat
import time
import uuid

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import client

from tests.support.litellm_keys import (
    admin,
    change,
    chat,
    manage,
    new_secret,
    read,
    refusal,
    relay,
    request,
)
from tests.support.proxy import sql

pytestmark = pytest.mark.proxy_only


@pytest.fixture
def prefix():
    prefix = f"key-test-{uuid.uuid4().hex[:8]}/"
    yield prefix
    if left := read(prefix=prefix):
        admin("/key/delete", keys=[key["key_hash"] for key in left])


@pytest.fixture
def key(prefix):
    return {"alias": f"{prefix}a", "key": new_secret(), "models": ["gpt-test"]}


def facts(key):
    (found,) = read(alias=key["alias"])
    return found


def test_a_keys_whole_life_goes_as_check_mode_predicts(key):
    alias, secret = key["alias"], key["key"]
    limits = {"max_budget": 5, "budget_duration": "1d", "rpm_limit": 50, "tpm_limit": 10**6, "max_parallel_requests": 3}
    metadata = {"keyless_allow": ["web_search"], "note": "é 'a' \"b\" \\ \n", "nested": {"none": None, "half": 0.5}}
    assert change(**key, **limits, metadata=metadata) == {alias: "created"}
    created = facts(key)
    assert {name: created[name] for name in (*limits, "metadata")} == {**limits, "metadata": metadata}
    assert created["key_hash"] == hashlib.sha256(secret.encode()).hexdigest()
    assert (chat(secret), chat(secret, "claude-test")) == (200, 403)

    assert change(alias=alias, state="blocked") == {alias: "updated"}
    assert chat(secret) == 401
    assert facts(key)["max_budget"] == 5

    assert change(**key, **dict.fromkeys(limits), metadata={"only": 1}) == {alias: "updated"}
    cleared = facts(key)
    assert [cleared[name] for name in (*limits, "budget_reset_at")] == [None] * 6
    assert (cleared["metadata"], chat(secret)) == ({"only": 1}, 200)

    assert change(alias=alias, state="absent") == {alias: "deleted"}
    assert (read(alias=alias), chat(secret)) == ([], 401)
    assert change(**key) == {alias: "created"}
    assert chat(secret) == 200


@contextlib.contextmanager
def overtaken(route, action):
    """The proxy's URL, behind which another run acts just before the first request to that route."""
    pending = [action]

    def intercept(_method, path):
        if path == route and pending:
            pending.pop()()

    with relay(intercept) as (url, _seen):
        yield url
    assert not pending


def test_an_overlapping_run_may_be_first_to_create_or_delete_the_same_key(key):
    manage(**key)
    row = admin("/key/update", key=key["key"])
    body = {name: row[name] for name in ("key_alias", "models", "allowed_routes", "metadata")}
    with overtaken("/key/delete", lambda: admin("/key/delete", keys=[key["key"]])) as url:
        manage(url=url, alias=key["alias"], state="absent")
    assert chat(key["key"]) == 401
    with overtaken("/key/generate", lambda: admin("/key/generate", key=key["key"], **body)) as url:
        manage(url=url, **key)
    assert chat(key["key"]) == 200


def test_an_alias_that_another_secret_has_just_taken_is_refused(key):
    with overtaken("/key/generate", lambda: admin("/key/generate", key_alias=key["alias"])) as url:
        assert "already exists" in refusal(url=url, **key)


@pytest.mark.parametrize(
    ("closed", "status", "opened"),
    [
        ({"models": []}, 403, {"models": ["all-proxy-models"]}),
        ({"max_budget": 0}, 422, {"max_budget": None}),
        ({"rpm_limit": 0}, 429, {"rpm_limit": None}),
        ({"tpm_limit": 0}, 429, {"tpm_limit": None}),
        ({"max_parallel_requests": 0}, 429, {"max_parallel_requests": None}),
        ({"state": "blocked"}, 401, {"state": "present"}),
    ],
)
def test_empty_and_zero_allow_nothing(key, closed, status, opened):
    manage(**{**key, **closed})
    assert chat(key["key"]) == status
    manage(**{**key, **opened})
    assert chat(key["key"]) == 200


def test_the_default_routes_admit_inference_and_nothing_else(key):
    manage(**{**key, "models": ["claude-test", "gpt-test", "gemini-test"]})
    messages = {"model": "claude-test", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}
    admitted = [
        ("GET", "/v1/models", None),
        ("POST", "/v1/messages?beta=true", messages),
        ("POST", "/v1/responses", {"model": "gpt-test", "input": "hello"}),
        ("POST", "/v1beta/models/gemini-test:generateContent", {"contents": [{"parts": [{"text": "hello"}]}]}),
    ]
    refused = [
        *(("GET", path, None) for path in ("/key/info", "/key/list", "/model/info", "/health", "/v1/files")),
        ("POST", "/key/generate", {}),
        ("POST", "/anthropic/v1/messages", messages),
        ("POST", "/v1/embeddings", {"model": "gpt-test", "input": "hello"}),
    ]
    for calls, expected in ((admitted, 200), (refused, 403)):
        statuses = {path: request(method, path, key["key"], body)[0] for method, path, body in calls}
        assert statuses == dict.fromkeys(statuses, expected)


def test_a_key_made_elsewhere_is_taken_over_and_gets_a_route_list(key):
    admin("/key/generate", key_alias=key["alias"], key=key["key"], key_type="llm_api", rpm_limit=7)
    assert not facts(key)["managed"]
    change(**key, allowed_routes=None)
    assert (facts(key)["managed"], facts(key)["rpm_limit"]) == (True, 7)
    assert (request("GET", "/model/info", key["key"])[0], chat(key["key"])) == (403, 200)


def test_a_rerun_neither_renews_nor_revives_a_key(key):
    manage(**key, duration="1s")
    expires = facts(key)["expires"]
    while not facts(key)["expired"]:
        time.sleep(0.2)
    assert not manage(**key, duration="1s")["changed"]
    change(**key, duration="1s", rpm_limit=9)
    assert (facts(key)["expires"], chat(key["key"])) == (expires, 401)
    change(**key, duration="1h")
    assert chat(key["key"]) == 200
    change(**key, duration=None)
    assert facts(key)["expires"] is None


def test_a_models_alias_outlives_a_rotation_and_opens_no_other_model(key):
    aliases = {"mine": "gpt-test", "theirs": "claude-test"}
    change(**key, model_aliases=aliases)
    key["key"] = new_secret()
    assert change(**key) == {key["alias"]: "rotated"}
    assert facts(key)["model_aliases"] == aliases
    assert (chat(key["key"], "mine"), chat(key["key"], "theirs")) == (200, 403)
    change(**key, model_aliases=None)
    assert (chat(key["key"], "mine"), chat(key["key"])) == (403, 200)


def test_a_refused_key_stops_the_whole_task_before_any_change(key, prefix):
    taken = admin("/key/generate", key_alias=f"{prefix}other", key=new_secret())["key"]
    for bad, reason in (
        ({"models": ["gpt-tset"]}, "nearest that it serves is 'gpt-test'"),
        ({"models": ["unpriced-test"], "max_budget": 1}, "cannot limit unpriced-test"),
        ({"model_aliases": {"mine": ["gpt-test"]}}, "the name of one model"),
        ({"model_aliases": {"mine": "gpt-test", "gpt-test": "echo"}}, "which is an alias too"),
        ({"duration": "1h30m"}, "Write 90m"),
        ({"allowed_routes": []}, "would open every route"),
        ({"key": taken}, f"already belongs to the key '{prefix}other'"),
    ):
        assert reason in refusal(aggregate=[key, {"alias": f"{prefix}b", "key": new_secret(), **bad}])
    assert [found["alias"] for found in read(prefix=prefix)] == [f"{prefix}other"]


@pytest.mark.parametrize("guard", [True, False])
def test_a_budget_needs_prices_with_or_without_the_hook(key, guard):
    with relay(lambda method, path: 404 if path == "/keyless/guard" and not guard else None) as (url, _seen):
        for models in (["unpriced-test"], ["all-proxy-models"]):
            assert "cannot limit unpriced-test:" in refusal(url=url, **{**key, "models": models}, max_budget=1)
        result = manage(url=url, **{**key, "models": ["unpriced-test"]}, warn_unguarded=True)
        assert (result["guard"], "lacks the keyless request hook" in str(result)) == (guard, not guard)
        assert manage(url=url, **{**key, "models": ["gpt-test", "ollama-test", "echo"]}, max_budget=1)["changed"]


def test_a_proxy_that_hides_its_retirement_dates_still_takes_keys(key):
    with relay(lambda method, path: 403 if path == "/model/deprecations" else None) as (url, seen):
        assert manage(url=url, **key)["changed"]
    assert ("GET", "/model/deprecations") in seen


def test_a_hook_that_does_not_follow_aliases_is_named(key):
    aliases, first_release = {"model_aliases": {"mine": "gpt-test"}}, (200, b'{"guard": 1, "unpriced_models": []}')
    with relay(lambda method, path: first_release if path == "/keyless/guard" else None) as (url, _seen):
        assert "too old" not in str(manage(url=url, **key))
        assert "too old to follow a key's aliases" in str(manage(url=url, **key, **aliases))
    assert "too old" not in str(manage(**key, **aliases))


def test_hooks_that_are_old_or_missing_are_named(key):
    old = 200, b'{"guard": 2, "unpriced_models": []}'
    with relay(lambda method, path: old if path == "/keyless/guard" else None) as (url, _seen):
        result = manage(url=url, **key, warn_unguarded=True)
    assert "lacks the current keyless_guard.py, keyless_budget.py, keyless_http.py" in str(result)
    assert "lacks" not in str(manage(**key, warn_unguarded=True))


def test_deleting_a_key_straight_after_a_call_does_not_forgive_it(key):
    for spent, inherit_spend in ((0, True), (0.02, True), (0.04, True), (0, False)):
        secret = new_secret()
        manage(**{**key, "key": secret}, max_budget=0.03, budget_duration="1mo", inherit_spend=inherit_spend)
        assert facts(key)["spend"] == pytest.approx(spent)
        assert chat(secret) == (200 if spent < 0.03 else 422)
        manage(alias=key["alias"], state="absent")


def test_a_rotation_straight_after_a_call_does_not_forgive_it(key):
    manage(**key, max_budget=0.01, budget_duration="1mo")
    period_end, successor = facts(key)["budget_reset_at"], new_secret()
    assert chat(key["key"]) == 200
    # The role's proxy records spend within six seconds.
    manage(**{**key, "key": successor}, spend_delay=10)
    assert (facts(key)["spend"], facts(key)["budget_reset_at"]) == (pytest.approx(0.02), period_end)
    assert (chat(key["key"]), chat(successor)) == (401, 422)
    manage(alias=key["alias"], max_budget=1)
    assert chat(successor) == 200


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("status", [503, 200], ids=["refused", "dropped"])
def test_the_next_run_finishes_an_interrupted_rotation(key, prefix, writes, status):
    manage(**key)
    admin("/key/update", key=key["key"], spend=3)
    rotation, count = {**key, "key": new_secret()}, itertools.count()
    with relay(lambda method, path: status if method == "POST" and next(count) >= writes else None) as (url, _seen):
        refusal(url=url, **rotation)
    manage(**rotation)
    assert [(found["alias"], found["spend"]) for found in read(prefix=prefix)] == [(key["alias"], 3)]
    assert (chat(key["key"]), chat(rotation["key"])) == (401, 200)


def test_a_key_file_is_made_reused_rotated_healed_and_removed(key, tmp_path):
    path = tmp_path / "keys/a.key"
    options = {"alias": key["alias"], "key_file": str(path), "models": ["gpt-test"]}
    manage(**options, _ansible_check_mode=True)
    assert not path.exists()
    change(**options)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    first = path.read_text().strip()
    admin("/key/update", key=first, spend=2)
    result = manage(**options, rotate=True)
    second = path.read_text().strip()
    assert second not in str(result)
    path.unlink()
    assert change(**options) == {key["alias"]: "rotated"}
    assert facts(key)["spend"] == 2
    assert [chat(secret) for secret in (first, second, path.read_text().strip())] == [401, 401, 200]
    change(**options, state="absent")
    assert not path.exists()


def test_duplicates_become_one_key_with_the_spend_of_all(key):
    twins = [new_secret() for _ in range(3)]
    for number, secret in enumerate([*twins, key["key"]]):
        admin("/key/generate", key_alias=f"{key['alias']}{number}", key=secret, spend=1)
    # LiteLLM checks an alias and then stores it, so simultaneous creations can leave this.
    sql(f"""UPDATE "LiteLLM_VerificationToken" SET key_alias = '{key["alias"]}' WHERE key_alias ^@ '{key["alias"]}'""")
    assert len(read(alias=key["alias"])) == len(twins) + 1
    assert change(**key) == {key["alias"]: "healed"}
    assert facts(key)["spend"] == len(twins) + 1
    assert (chat(key["key"]), {chat(twin) for twin in twins}) == (200, {401})


def test_purge_deletes_only_its_own_unlisted_keys(prefix):
    def entry(name):
        return {"alias": prefix + name, "key": new_secret(), "models": ["gpt-test"]}

    kept, stale = entry("h/kept"), entry("h/stale")
    manage(aggregate=[kept, stale, entry("H/stale"), entry("h2/stale")])
    admin("/key/generate", key_alias=f"{prefix}h/foreign")
    purge = {"purge": True, "purge_prefix": f"{prefix}h/"}
    assert change(aggregate=[kept], **purge) == {kept["alias"]: "unchanged", stale["alias"]: "deleted"}
    assert (chat(kept["key"]), chat(stale["key"])) == (200, 401)
    assert change(aggregate=[], **purge) == {kept["alias"]: "deleted"}
    assert [key["alias"].removeprefix(prefix) for key in read(prefix=prefix)] == ["H/stale", "h/foreign", "h2/stale"]


def test_reading_costs_requests_by_the_page(prefix, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 5)
    keys = [{"alias": f"{prefix}{number}", "key": new_secret()} for number in range(12)]
    manage(aggregate=keys)
    assert [key["alias"] for key in read(alias=f"{prefix}1")] == [f"{prefix}1"]
    pages = -(-len(read()) // 5)
    with relay() as (url, seen):
        assert not manage(url=url, aggregate=keys)["changed"]
    once = ["/keyless/guard", "/v1/models", "/model/info", "/model/deprecations"]
    assert seen == [("GET", path) for path in ["/key/list"] * pages + once]
