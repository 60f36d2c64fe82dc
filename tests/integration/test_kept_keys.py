"""Keeping a provider key, against the files that the role has written."""

from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import kept_keys
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy.settings import Model

pytestmark = pytest.mark.proxy_only

STORED = Model("claude-test", "anthropic", "claude-test", api_base="http://127.0.0.1:9100", keep_key=True)


def test_the_host_has_a_key_to_keep_only_for_a_model_that_it_serves():
    assert "provider-secret" in kept_keys.filled_in([STORED])[0].api_key
    with pytest.raises(KeylessError, match="api_key is empty for new, and this host has no key to keep") as refused:
        kept_keys.filled_in([STORED, replace(STORED, name="new")])
    assert "provider-secret" not in str(refused.value)
