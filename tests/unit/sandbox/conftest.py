import os

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files


@pytest.fixture(autouse=True)
def _without_root(monkeypatch):
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (os.getuid(), os.getgid()))
