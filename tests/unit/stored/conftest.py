import os
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import sources

from tests.support import first_release


@pytest.fixture(autouse=True)
def _without_root(monkeypatch):
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (os.getuid(), os.getgid()))


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """For the pinned files that went into a digest, and may have moved on since."""
    return first_release.unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture
def survey():
    """What a host would find of a sandbox's paths, if they lay under `top` and belonged to `uid`."""

    def found(sandbox, uid, top=""):
        status = SimpleNamespace(st_uid=uid, st_gid=uid)
        paths = (path for _field, path, _mode in sources.named_paths(sandbox))
        return sources.Survey({path: sources.Source(f"{top}{path}", status, []) for path in paths}, [], [])

    return found
