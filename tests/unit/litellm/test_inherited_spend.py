from datetime import datetime, timezone

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.keys import MARK, Key
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.planner import spend_left_behind

NOW = datetime(2030, 1, 15, 12, tzinfo=timezone.utc)


def deleted(spend, at="2030-01-15T11:00:00Z", **row):
    usual = {"token": f"hash-{spend}", "key_alias": "a", "metadata": {MARK: {"format": 1}}, "budget_duration": "1d"}
    return Key({**usual, "budget_reset_at": "2030-01-16T00:00:00Z", "deleted_at": at, "spend": spend, **row})


@pytest.mark.parametrize(
    ("keys", "spend"),
    [
        ([], 0),
        ([deleted(3)], 3),
        ([deleted(3, budget_reset_at="2030-01-15T00:00:00Z")], 0),
        ([deleted(3, at="2020-01-01T00:00:00Z", budget_duration=None, budget_reset_at=None)], 3),
        ([deleted(5, at="2030-01-15T09:00:00Z"), deleted(2), deleted(4, at="2030-01-15T10:00:00Z")], 2),
        ([deleted(1), deleted(2)], 3),
        ([deleted(3, key_alias="ab"), deleted(4, metadata={}), deleted(5, at=None)], 0),
    ],
    ids=["none", "today's", "yesterday's", "a total", "the last", "twins", "not this alias's, not ours, not deleted"],
)
def test_what_a_new_key_inherits(keys, spend):
    assert spend_left_behind("a", keys, NOW) == spend
