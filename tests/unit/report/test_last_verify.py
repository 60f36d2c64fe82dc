import errno
import os
import time

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import last_verify


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (os.getuid(), os.getgid()))
    monkeypatch.setattr(last_verify, "DIRECTORY", tmp_path / "verified")


def rows(*results, check=None):
    return [{"check": check or str(n), "result": result, "detail": "private"} for n, result in enumerate(results)]


@pytest.mark.parametrize("check", [None, "all of one name"])
@pytest.mark.parametrize("worst", last_verify.RESULTS)
def test_the_worst_result_counts(worst, check):
    assert last_verify.note({"alpha": rows("pass", worst, "pass", check=check)}) == []
    assert last_verify.load("alpha").result == worst


def test_each_sandbox_has_its_own_record_without_details():
    assert last_verify.load("alpha") is None
    before = int(time.time())
    last_verify.note({"alpha": rows("fail"), "beta": rows("fail")})
    last_verify.note({"alpha": rows("pass")})
    assert [last_verify.load(name).result for name in ("alpha", "beta")] == ["pass", "fail"]
    assert before <= last_verify.load("alpha").time <= time.time()
    assert "private" not in (last_verify.DIRECTORY / "beta.json").read_text()


def test_a_failure_that_cannot_be_stored_leaves_no_older_pass(monkeypatch):
    def full(_entry):
        raise OSError(errno.ENOSPC, "No space left on device")

    last_verify.note({"alpha": rows("pass")})
    monkeypatch.setattr(files, "write", full)
    (problem,) = last_verify.note({"alpha": rows("fail")})
    assert "No space left" in problem
    assert last_verify.load("alpha") is None
