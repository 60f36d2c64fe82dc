"""Keeping a provider key, against the files that the role has written."""

import pytest

from tests.support.in_process import call_module

pytestmark = pytest.mark.proxy_only

STORED = {"name": "claude-test", "provider": "anthropic", "api_base": "http://127.0.0.1:9100", "keep_key": True}


def test_the_host_has_a_key_to_keep_only_for_a_model_that_it_serves():
    assert call_module("_proxy_kept_keys", models=[STORED]) == {"failed": False, "changed": False, "warnings": []}
    refused = call_module("_proxy_kept_keys", models=[STORED, {**STORED, "name": "new"}])
    assert refused["failed"]
    assert "api_key is empty for new, and this host has no key to keep" in refused["msg"]
    assert "provider-secret" not in str(refused)
