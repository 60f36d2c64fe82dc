"""A git URL with submodules, from servers on the loopback interface."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone_download, host_keys

from tests.support.cloning import cloned, forge, needs_root, published
from tests.support.exporting import read, sh


@pytest.fixture
def servers(tmp_path, monkeypatch):
    monkeypatch.setattr(host_keys, "DIRECTORY", tmp_path / "ssh")
    monkeypatch.setenv("no_proxy", "*")
    with forge(tmp_path) as own, forge(tmp_path, "127.0.0.2") as other:
        yield own, other


@needs_root
def test_submodules_are_filled_at_any_depth(tmp_path, servers):
    published(tmp_path, "inner", "echo public > .npmrc")
    published(tmp_path, "library", modules=[("in nér", "inner", "git@127.0.0.1:inner")])
    modules = [("a/sub", "library", "../library.git"), ("whole", "inner", f"{servers[0].url}/inner.git")]
    published(
        tmp_path, "site", "git config -f .gitmodules submodule.no.update none", [*modules, ("no", "inner", "../x")]
    )
    copy, warnings = cloned(f"{servers[0].url}/site.git", tmp_path)
    assert {"a/sub/index.html", "a/sub/in nér/.npmrc", "whole/index.html"} <= read(copy).keys()
    assert "empty" not in warnings
    assert sh(copy, "git status --short") == ""
    assert sh(copy / "a/sub/in nér", "git rev-parse --show-toplevel") == f"{copy}/a/sub/in nér\n"


@needs_root
def test_gitmodules_leads_the_host_to_no_other_server(tmp_path, servers):
    (own, other), address = servers, servers[1].url.removeprefix("http://")
    published(tmp_path, "library")
    urls = {
        "absolute": f"{other.url}/library.git",
        "climbs": f"../../{address}/library.git",
        "file": f"{tmp_path}/library",
        "login": f"{own.url}@{address}/library.git",
        "redirected": f"../to/{address.replace(':', '+')}/library.git",
    }
    published(
        tmp_path, "site", modules=[(path, "library", url) for path, url in {**urls, "ok": "../library.git"}.items()]
    )
    copy, warnings = cloned(f"{own.url}/site.git", tmp_path)
    assert other.seen == []
    assert sorted(read(copy)) == [".gitmodules", "index.html", "ok/index.html"]
    assert warnings.endswith(f"in `setup`: {list(urls)}")
    # The same server does answer, when the inventory names it.
    assert "index.html" in read(cloned(f"{other.url}/library.git", tmp_path)[0])


@pytest.mark.parametrize(
    ("source", "named", "asked"),
    [
        ("https://git.test/me/a.git", "git@git.test:me/b.git", ["https://git.test/me/b.git"]),
        ("git@git.test:me/a.git", "https://GIT.test/me/b", ["git@git.test:me/b", "git@git.test:me/b.git"]),
        ("git@git.test:/srv/a.git", "git@git.test:/srv/b.git", ["git@git.test:/srv/b.git"]),
        ("ssh://git@[::1]:2222/a", "ssh://root@[::1]:22/b.git", ["ssh://git@[::1]:2222/b.git"]),
        ("https://git.test/a", "http://git.test:8080/b.git", ["https://git.test/b.git"]),
        ("https://git.test/a", "https://git.test.example/b.git", []),
        ("git@git.test:a", "git@git.test:b@[other.test]:c", []),
        ("git@git.test:a", "ext::sh", []),
    ],
)
def test_a_submodule_is_asked_for_as_the_workspace_was(source, named, asked):
    assert clone_download.on_the_same_server(source, named) == asked
