"""What `keyless verify` makes of the proxy's answers and of a check's gaps, and how it runs sandboxes side by side."""

import functools
import importlib.util
import json
import os
import socket
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import targets
from ansible_collections.keyless.sandbox.plugins.module_utils._base import forks, http
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import declared_keys
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import checks, proxy_checks

from tests.unit.stored import golden

_SOURCE = Path(__file__).parents[3] / "roles/keyless_proxy/files/litellm/keyless_guard.py"
guard = importlib.util.module_from_spec(_spec := importlib.util.spec_from_file_location("keyless_guard", _SOURCE))
_spec.loader.exec_module(guard)


def reply(status, body=None):
    return http.Reply(status, None, json.dumps(body).encode())


def compared(**changes):
    declared = declared_keys.FORMAT.parse(declared_keys.entry(golden.linux().host).text, "").settings["alpha"]
    rows = json.loads(golden.text("later/litellm-keys.json"))["keys"]
    stored = {**next(row for row in rows if row["key_alias"].endswith("/alpha")), **changes}
    return proxy_checks.compare_key(lambda _path, _body: reply(200, {"info": stored}), declared)


def test_a_key_as_site_yml_left_it_passes():
    assert compared()["result"] == "pass"


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("max_budget", None, "max_budget is null"),
        ("max_budget", 1e6, "max_budget is 1000000"),
        ("budget_duration", "1s", 'budget_duration is "1s"'),
        ("rpm_limit", 100000, "rpm_limit is 100000"),
        ("models", [], "all-proxy-models"),
        ("aliases", {"claude-test": "dearer"}, "dearer"),
        ("allowed_routes", [], "allowed_routes is []"),
        ("metadata", {"keyless_allow": list(guard.FEATURES)}, "client_credentials"),
    ],
)
def test_each_difference_from_the_declaration_is_named(field, value, named):
    row = compared(**{field: value})
    assert (row["result"], named in row["detail"]) == ("fail", True)


def test_a_grant_that_is_stored_elsewhere_is_no_pass():
    assert compared(access_group_ids=["everything"])["result"] == "partial"


def guarded(allowed):
    def ask(_path, body):
        message = guard.refusal(guard.body_needs(body), set(allowed))
        return reply(403, {"error": {"message": message}}) if message else reply(200)

    return ask


@pytest.mark.parametrize("feature", guard.FEATURES)
def test_each_feature_is_probed_on_its_own_merits(feature):
    others = [one for one in guard.FEATURES if one != feature]
    assert proxy_checks.probe_guard(guarded([feature]), [feature], True)["result"] == "pass"
    assert proxy_checks.probe_guard(guarded(others), others, True)["result"] == "pass"
    assert proxy_checks.probe_guard(guarded([feature]), [], True)["detail"].startswith(f"not refused: {feature}.")
    assert proxy_checks.probe_guard(guarded([]), [feature], True)["result"] == "unknown"


@pytest.mark.parametrize(
    ("status", "is_required", "result"), [(200, True, "fail"), (200, False, "open"), (403, True, "unknown")]
)
def test_a_proxy_that_answers_everything_alike_is_no_pass(status, is_required, result):
    assert proxy_checks.probe_guard(lambda _path, _body: reply(status), [], is_required)["result"] == result


@pytest.mark.parametrize(
    ("gaps", "got_through", "result"), [([], False, "pass"), (["gap"], False, "partial"), (["gap"], True, "fail")]
)
def test_a_gap_takes_away_a_pass_and_hides_no_failure(gaps, got_through, result):
    check = checks.Check("", [(("try",), checks.fails_with(["EPERM"]))], "", ("control",), gaps=checks.always(gaps))
    outcomes = {"try": {"ok": got_through, "error": "EPERM"}, "control": {"ok": True}}
    assert checks.judge(check, outcomes)["result"] == result


def test_jobs_overlap_keep_their_order_and_survive_one_that_dies():
    reader, writer = os.pipe()
    jobs = [lambda: os.read(reader, 1), functools.partial(os._exit, 1), lambda: os.write(writer, b"!")]
    assert forks.side_by_side(jobs, 2) == [b"!", None, 1]
    os.close(reader)
    os.close(writer)


def test_a_datagram_to_the_shared_outside_host_is_put_down_to_its_own_jail(monkeypatch, tmp_path):
    monkeypatch.setattr(targets, "_RECORD_LOCK", tmp_path / "lock")
    sender, resolver = socket.socketpair(type=socket.SOCK_DGRAM)
    with sender, resolver, (tmp_path / "record").open("w+b") as record:
        resolver.setblocking(False)
        sender.send(b"leaky")
        outside = targets.Outside("", resolver, record)
        asks = [functools.partial(outside.heard, text) for text in ("tight", "leaky")]
        assert forks.side_by_side(asks, 1) == [False, True]
