"""A directory that a user names is read with that user's rights, on every path that reads it."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import copies, readers, trees
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import directories
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import register
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Confinement, Mount, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone, drift, sources
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import checkout

from tests.support.cloning import needs_root, project
from tests.support.exporting import read, sh

pytestmark = needs_root
USER = pwd.getpwnam("daemon")
AGENT = (54321, 54321)
SECRET = "only-for-root"


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The user can pass through it, and cannot list it."""
    monkeypatch.setattr(register, "DIRECTORY", tmp_path / "copies")
    top = Path(tempfile.mkdtemp()).resolve()
    top.chmod(0o711)
    yield top
    shutil.rmtree(top)


def users(top):
    sh(top, f"chmod 755 .; chown -R {USER.pw_uid}:{USER.pw_gid} .")
    return top


def copy_of(source, uid=USER.pw_uid):
    register.save(register.Copy("alpha-1", "alpha", source=str(source), reader=uid))
    return Confinement("alpha-1", workspace=Workspace(str(source)))


def cloned(source, place, uid=USER.pw_uid):
    target = Path(tempfile.mkdtemp(dir=place))
    return target, "\n".join(clone.fill(target, str(source), copy_of(source, uid), AGENT))


def problems(source, uid=USER.pw_uid):
    sandbox = copy_of(source, uid)
    return "\n".join(sources.problems(sandbox, sources.survey([sandbox]), cloned=False))


def test_what_is_closed_is_left_out_and_named(place):
    source = users(project(place))
    closed = f"echo {SECRET} | tee file shut/in unsearchable/in .env; chmod 600 file .env; chmod 700 shut"
    sh(source, f"mkdir shut unsearchable; {closed}; chmod 744 unsearchable; echo open > others; ln file hard")
    target, warnings = cloned(source, place)
    assert sorted(read(target)) == ["index.html", "others"]
    assert "daemon cannot read these, so they were left out: ['file', 'hard', 'shut', 'unsearchable']" in warnings
    assert {path.lstat().st_uid for path in (target, *target.rglob("*"))} == {AGENT[0]}
    assert (target / ".git/refs/keyless/base").exists()
    assert {"file", "shut/in", "unsearchable/in"} < set(read(cloned(source, place, uid=0)[0]))


def test_a_closed_file_that_git_tracks_comes_as_committed(place):
    source = users(project(place))
    sh(source, f"rm index.html; echo {SECRET} > index.html; chmod 600 index.html")
    target, warnings = cloned(source, place)
    assert (target / "index.html").read_text() == "hello\n"
    assert "cannot read these" in warnings


def test_a_closed_part_of_a_repository_is_an_error(place):
    source = users(project(place))
    sh(source, "chown root .git/objects; chmod 700 .git/objects")
    with pytest.raises(KeylessError, match=r"daemon cannot read '.*/project/\.git/objects'"):
        cloned(source, place)


def test_a_tracked_environment_is_read_as_the_user_too(place):
    source = users(project(place, "mkdir venv; touch venv/pyvenv.cfg"))
    sh(source, f"echo {SECRET} > venv/closed; chmod 600 venv/closed")
    target, warnings = cloned(source, place)
    assert os.listdir(target / "venv") == ["pyvenv.cfg"]
    assert "['venv/closed']" in warnings


def test_a_file_that_is_closed_after_the_look_at_it_is_not_read(place):
    source = users(project(place))

    def swaps(path, _is_directory):
        if path.name == "index.html":
            (source / "closed").rename(source / "index.html")
        return path.name != "index.html"

    sh(source, f"echo {SECRET} > closed; chmod 600 closed")
    (place / "target").mkdir()
    with pytest.raises(PermissionError):
        copies.copy(str(source), place / "target", swaps, reader=readers.of(USER.pw_uid), closed=lambda *_words: True)
    assert os.listdir(place / "target") == []


def test_the_users_groups_count_and_roots_do_not(place):
    sh(place, "echo a > theirs; echo b > roots; chown 0:4242 theirs; chown 0:0 roots; chmod 640 theirs roots")
    before = os.getresuid(), os.getresgid(), os.getgroups()
    with readers.Reader("someone", USER.pw_uid, (USER.pw_gid, 4242)).acting():
        assert (place / "theirs").read_text() == "a\n"
        with pytest.raises(PermissionError):
            (place / "roots").read_text()
    with pytest.raises(PermissionError), readers.of(USER.pw_uid).acting():
        (place / "theirs").read_text()
    assert (os.getresuid(), os.getresgid(), os.getgroups()) == before


def test_an_open_directory_below_a_closed_one_is_refused(place):
    source = users(project(place))
    assert problems(source) == ""
    place.chmod(0o700)
    assert "cannot be read by daemon" in problems(source)
    with pytest.raises(KeylessError, match="daemon cannot read"):
        cloned(source, place)


def test_a_link_in_the_place_of_the_directory_is_not_followed(place):
    (place / "link").symlink_to(users(project(place)))
    assert "symbolic link" in problems(place / "link")
    with pytest.raises(KeylessError, match="symbolic link"):
        cloned(place / "link", place)


def test_a_worktree_needs_git_data_that_the_user_can_read(place):
    (place / "outer").mkdir(0o755)
    main = project(place / "outer")
    sh(main, f"git worktree add -q {place}/next")
    users(main)
    source = users(place / "next")
    assert problems(source) == ""
    assert (cloned(source, place)[0] / ".git/refs/keyless/base").exists()
    (place / "outer").chmod(0o700)
    assert "git data" in problems(source)
    with pytest.raises(KeylessError, match="daemon cannot read"):
        cloned(source, place)


def test_alternates_do_not_lead_to_what_only_the_agents_account_may_read(place):
    other = project(place, f"echo {SECRET} > .env", "other")
    source = project(place)
    sh(source, f"git clone -q --shared {other} nested; echo mine > nested/.env")
    users(source)
    sh(other, f"chown -R {AGENT[0]} .; chmod 700 .")
    assert SECRET not in str(read(cloned(source, place)[0]))
    assert SECRET in str(read(cloned(source, place, uid=0)[0]))


def test_one_users_refusal_is_no_problem_of_another_sandbox(place):
    source = project(place)
    place.chmod(0o700)
    theirs = copy_of(source)
    declared = Confinement("beta", workspace=Workspace(str(source)), mounts=(Mount("/usr/share", "/mnt/share"),))
    for found in map(sources.survey, ([declared, theirs], [theirs, declared])):
        assert sources.problems(declared, found, cloned=False) == []
        assert found.sources[str(source)].status
        assert sources.problems(theirs, found, cloned=False)
        assert sources.problems(theirs, found, cloned=True) == []
    # A jail host looks up every path that is named.
    assert sources.survey([theirs]).sources[str(source)].real == str(source)


def test_a_user_whose_account_is_gone_is_not_taken_for_root(place):
    source = project(place)
    assert "has no account" in problems(source, uid=54320)
    with pytest.raises(KeylessError, match="has no account"):
        cloned(source, place, uid=54320)


def test_no_snapshot_of_the_whole_source_stands_for_a_users_copy(place):
    source = project(place)
    assert not clone.can_be_adopted(source, copy_of(source))
    assert clone.can_be_adopted(source, copy_of(source, uid=0))


def test_a_review_reads_the_repository_around_the_source_as_the_user(place):
    top = users(project(place, "mkdir api; touch api/file"))
    assert checkout.of(str(top / "api"), place, readers.of(USER.pw_uid)).tracked_from_above == {"file"}
    sh(top, "chown root .git/index; chmod 600 .git/index; mkdir -m 700 api/shut; touch api/shut/in")
    target = checkout.of(str(top / "api"), place, readers.of(USER.pw_uid))
    assert (target.tracked_from_above, target.files_under("shut")) == (set(), set())
    assert target.reader.refused == {f"{top}/.git/index", f"{top}/api/shut"}


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ("echo more >> index.html", True),
        ("rm index.html", True),
        ("git -c safe.directory=$PWD commit -q --allow-empty -m More", True),
        ("git -c safe.directory=$PWD status; touch swap; rm swap", False),
        ("mkdir node_modules target; touch .env node_modules/a target/CACHEDIR.TAG", False),
        ("mkdir -m 700 shut; touch shut/in", False),
    ],
)
def test_which_changes_of_the_directory_count(place, script, counts):
    source = users(project(place))
    copy_of(source)
    before = drift.fingerprint("alpha-1", str(source), Workspace.exclude)
    sh(source, script)
    assert before
    assert (drift.fingerprint("alpha-1", str(source), Workspace.exclude) != before) == counts


def test_a_closed_directory_is_told_from_an_open_one(place):
    sh(place, "chmod 755 .; mkdir -m 755 open; mkdir -m 744 listed; mkdir -m 711 passed; mkfifo -m 600 pipe")
    with readers.of(USER.pw_uid).acting():
        found = {node.path: trees.is_closed(node) for node in trees.walk(place, deepest=0)}
    assert found == {"open": False, "listed": True, "passed": True, "pipe": False}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 0),
        ({"SUDO_UID": "1234"}, 1234),
        ({"DOAS_USER": "daemon"}, USER.pw_uid),
        ({"SUDO_UID": "0", "DOAS_USER": "daemon"}, "different users"),
        ({"SUDO_UID": "x"}, "names no user"),
        ({"DOAS_USER": "no-such-user"}, "names no user"),
    ],
)
def test_the_caller(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    if isinstance(expected, int):
        assert directories.caller_uid() == expected
    else:
        with pytest.raises(KeylessError, match=expected):
            directories.caller_uid()
