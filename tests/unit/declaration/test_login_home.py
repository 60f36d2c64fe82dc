"""`~` in the paths of `workspace` and `mounts`."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model import login_home
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Mount

from tests.support.declaration import host_with, problem_with


def at(home, backends=("srt",), **fields):
    read = host_with({"name": "alpha", **fields}, backends=backends)
    assert read.problems == []
    return login_home.filled_in(read.host, lambda: home).sandboxes[0]


@pytest.mark.parametrize("mode", ["clone", "ro", "rw"])
@pytest.mark.parametrize("typed", ["~/src/my site", " ~//src/./my site/"])
def test_a_workspace(typed, mode):
    assert at("/home/zoë", workspace={"src": typed, "mode": mode}).workspace.src == "/home/zoë/src/my site"


def test_mounts():
    assert at("/home/me/", mounts=["~/docs", {"src": "~/data", "dest": "/mnt/data"}, "/srv/~"]).mounts == (
        Mount("/home/me/docs", "/home/me/docs"),
        Mount("/home/me/data", "/mnt/data"),
        Mount("/srv/~", "/srv/~"),
    )
    assert at("/Users/me", ("seatbelt",), mounts="~/docs").mounts == (Mount("/Users/me/docs", "/Users/me/docs"),)


def test_the_host_is_not_asked_without_need():
    host = host_with({"name": "alpha", "workspace": "git@git.test:~/site"}).host
    assert login_home.filled_in(host, pytest.fail) == host


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"workspace": "~/"}, "whole home"),
        ({"mounts": "~"}, "whole home"),
        ({"workspace": "~/../bob"}, "whole path"),
        ({"mounts": "~bob/docs"}, "whole path"),
        ({"mounts": {"src": "/srv/docs", "dest": "~/docs"}}, "whose home"),
    ],
)
def test_what_is_refused_before_a_host_is_asked(fields, cause):
    assert cause in problem_with(**fields)


@pytest.mark.parametrize(
    ("home", "cause"), [("/home/agent", "own files"), ("/srv", "overlaps the mount"), ("~me", "has no home")]
)
def test_what_is_refused_afterwards(home, cause):
    with pytest.raises(KeylessError, match=cause):
        at(home, mounts=["~/docs", "/srv/docs/api"])
