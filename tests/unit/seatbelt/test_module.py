import os
import sys
from functools import partial
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt import host

from tests.support.in_process import call_module
from tests.support.sbpl import Profile

run = partial(call_module, "seatbelt_profile")
not_on_a_mac = pytest.mark.skipif(sys.platform == "darwin", reason="it tests rendering away from a Mac")


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "profiles" / "a.sb"


@pytest.fixture
def sandbox_exec(tmp_path, monkeypatch):
    """A stand-in that keeps the profile that it was given, and rejects one that names port 65."""
    program = tmp_path / "sandbox-exec"
    program.write_text(
        '#!/bin/sh\n[ "$1 $3" = "-f /usr/bin/true" ] && cp "$2" "$0.seen" || exit 64\n'
        'if grep -q localhost:65 "$2"; then echo unbound variable >&2; exit 65; fi\n'
    )
    program.chmod(0o755)
    monkeypatch.setattr(host, "SANDBOX_EXEC", str(program))
    return Path(f"{program}.seen")


def test_check_mode_predicts_each_step(dest):
    for options in ({"connect": [4000]}, {"connect": [4001]}, {"state": "absent"}):
        before = dest.exists() and dest.read_text()
        predicted = run(dest=str(dest), check=True, **options)
        assert before == (dest.exists() and dest.read_text())
        assert predicted["changed"]
        assert run(dest=str(dest), **options) == predicted
        assert predicted["diff"][0]["after"] == (dest.read_text() if dest.exists() else "")
        assert not run(dest=str(dest), **options)["changed"]
    assert not dest.exists()


@not_on_a_mac
def test_the_sandbox_cannot_rewrite_its_profile(dest):
    assert not run(dest=str(dest), write=["/"])["compiled"]
    profile, seen = Profile(dest.read_text()), str(dest).replace("/tmp/", "/private/tmp/", 1)
    assert profile.allows("file-write-data", path=f"{seen}.other")
    assert not profile.allows("file-write-data", path=seen)
    assert not profile.allows("file-write-unlink", path=os.path.dirname(seen))
    assert dest.stat().st_mode & 0o777 == 0o644


def test_a_variable_in_a_path_stays_text(dest):
    assert '"/Volumes/$HOME"' in run(dest=str(dest), read=["/Volumes/$HOME"])["profile"]


def test_on_a_mac_nothing_is_replaced_unless_all_compile(dest, sandbox_exec):
    assert run(dest=str(dest), connect=[4000])["compiled"]
    good = dest.read_text()
    assert sandbox_exec.read_text() == good
    items = [{"dest": str(dest), "connect": [4001]}, {"dest": f"{dest}2", "connect": [65]}]
    for check in (True, False):
        result = run(aggregate=items, check=check)
        assert "does not compile" in result["msg"]
        assert "unbound variable" in result["msg"]
    assert dest.read_text() == good
    assert os.listdir(dest.parent) == [dest.name]


@not_on_a_mac
def test_links_are_resolved_on_a_mac_only(dest, request):
    options = {"dest": str(dest), "read": ["/proc/self/root/keyless-test"]}
    assert '(subpath "/keyless-test")' not in run(**options)["profile"]
    request.getfixturevalue("sandbox_exec")
    assert '(subpath "/keyless-test")' in run(**options)["profile"]


def test_aggregate_shares_options_and_purges_only_its_own(dest):
    other, foreign = dest.with_name("b.sb"), dest.with_name("theirs.sb")
    items = [{"dest": str(dest), "connect": [1]}, {"dest": str(other), "connect": [2]}]
    assert run(aggregate=items, connect=[3])["written"] == [str(dest), str(other)]
    profile = Profile(other.read_text())
    assert [profile.allows("network-outbound", remote=f"tcp:::1:{port}") for port in (1, 2, 3)] == [False, True, True]
    foreign.write_text("(version 1)")
    purge = {"connect": [3], "purge": True, "directory": str(dest.parent)}
    assert run(aggregate=items[:1], **purge)["removed"] == [str(other)]
    assert run(aggregate=[], **purge)["removed"] == [str(dest)]
    assert os.listdir(dest.parent) == [foreign.name]
    assert "twice" in run(aggregate=items * 2)["msg"]


@pytest.mark.parametrize("state", ["present", "absent"])
def test_someone_elses_file_is_left_alone(tmp_path, state):
    theirs = tmp_path / "theirs.sb"
    theirs.write_text("(version 1)")
    assert "Move it away" in run(dest=str(theirs), state=state)["msg"]
    assert theirs.read_text() == "(version 1)"


def test_errors_and_warnings_name_the_profile(dest):
    assert run(dest=str(dest), connect=["mini:4000"])["msg"].startswith(f"{dest}: connect: 'mini:4000'")
    assert not dest.parent.exists()
    assert run(dest=str(dest), read=["/Users/me/.ssh"])["warnings"][0].startswith(f"{dest}: ")
