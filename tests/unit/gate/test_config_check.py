"""What is said of a configuration that Squid does not accept."""

from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import squid, store

KEY = "sk-" + "z" * 48


def test_no_part_of_a_key_is_shown_where_squids_output_is_cut(tmp_path, monkeypatch):
    said = f'Processing: request_header_add Authorization "Bearer {KEY}" s1_model\n' + "." * 960 + "Killed"
    monkeypatch.setattr(store, "STATE", tmp_path)
    monkeypatch.setattr(squid, "run", lambda *_argv, **_options: SimpleNamespace(returncode=-9, stderr=said))
    with pytest.raises(KeylessError, match="Killed") as refusal:
        squid.check("", [KEY])
    assert "zz" not in str(refusal.value)
