import functools
import os
from pathlib import PurePosixPath

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import copies, trees
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model import exclusions
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.work import FORMAT, Origin, Work


@pytest.mark.parametrize(
    ("pattern", "excluded", "kept"),
    [
        (".env*", "api/.env.local", "api/my.env"),
        (".env*", ".env", ".git/.env"),
        ("/secrets", "secrets", "api/secrets"),
        ("config/*.json", "config/prod.json", "api/config/prod.json"),
        ("**/keys/*.pem", "a/b/keys/x.pem", "a/b/x.pem"),
        ("test*.py", "a/test_x.py", "tests/unit/helper.py"),
        ("nothing", ".git/credentials", ".git/refs/heads/credentials"),
        ("a/**/x", "a/x", "b/x"),
    ],
)
def test_exclusions_read_like_gitignore(pattern, excluded, kept):
    assert exclusions.is_excluded(PurePosixPath(excluded), False, [pattern])
    assert not exclusions.is_excluded(PurePosixPath(kept), False, [pattern])


@pytest.mark.parametrize("system", ["macos", "linux"])
@pytest.mark.parametrize(("pattern", "name"), [(".env*", ".ENV"), ("Secrets", "secrets"), ("cl\u00e9s", "cle\u0301s")])
def test_only_a_mac_takes_another_spelling_for_the_same_name(monkeypatch, system, pattern, name):
    monkeypatch.setattr(exclusions.system, "NAME", system)
    assert exclusions.is_excluded(PurePosixPath(name), False, [pattern]) == (system == "macos")


def test_a_trailing_slash_means_a_directory():
    assert [exclusions.is_excluded(PurePosixPath("a/build"), kind, ["build/"]) for kind in (True, False)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("line", "left"),
    [
        (b"\turl = https://me:token@host/a.git", b"\turl = https://host/a.git"),
        (b"\turl = https://token@host/a@b.git", b"\turl = https://host/a@b.git"),
        (b"\turl = https://me:p@ss@host/a.git", b"\turl = https://host/a.git"),
        (b'[url "https://oauth2:token@host/"]', b'[url "https://host/"]'),
        (b"\turl = ssh://git:token@host/a.git", b"\turl = ssh://git@host/a.git"),
        (b"\turl = ssh://git@host:22/a.git", b"\turl = ssh://git@host:22/a.git"),
        (b"\turl = git@host:a.git", b"\turl = git@host:a.git"),
        (b"\textraHeader = Authorization: Basic token\n\tbare = false", b"\n\tbare = false"),
        (b"[credential] helper = !echo \\\npassword=token\n[core]", b"[credential]\n[core]"),
    ],
)
def test_credentials_leave_a_git_config(line, left):
    assert clone.without_credentials(line) == left


@pytest.fixture
def source(tmp_path):
    (tmp_path / "outside").write_text("private")
    (tmp_path / "source/bin").mkdir(parents=True)
    (tmp_path / "source/bin/run").write_text("#!/bin/sh\n")
    (tmp_path / "source/bin/run").chmod(0o4755)
    (tmp_path / "source/link").symlink_to("../outside")
    (tmp_path / "source/.env").write_text("secret")
    os.mkfifo(tmp_path / "source/pipe")
    (tmp_path / "copy").mkdir()
    return (tmp_path / "source").resolve()


def test_a_copy_keeps_links_as_links_and_drops_special_files_and_setuid(source):
    copy = source.with_name("copy")
    assert copies.copy(str(source), copy, functools.partial(exclusions.is_excluded, patterns=[".env*"])) == [".env"]
    assert [node.path for node in trees.walk(copy)] == ["bin", "link", "bin/run"]
    assert (os.readlink(copy / "link"), (copy / "bin/run").stat().st_mode & 0o7777) == ("../outside", 0o755)


def test_a_path_through_a_link_is_not_opened(source):
    source.with_name("alias").symlink_to(source)
    os.close(trees.open_exactly(f"{source}/bin"))
    with pytest.raises(KeylessError, match="symbolic link"):
        trees.open_exactly(f"{source.with_name('alias')}/bin")


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: (tree / "new").mkdir(),
        lambda tree: (tree / ".env").unlink(),
        lambda tree: (tree / ".env").write_text("longer text"),
        lambda tree: (tree / "bin/run").chmod(0o644),
    ],
)
def test_a_fingerprint_sees_changes_but_not_reading(source, change):
    before = trees.fingerprint(source)
    (source / ".env").read_text()
    assert trees.fingerprint(source) == before
    change(source)
    assert trees.fingerprint(source) != before


def test_a_home_counts_as_unchanged_while_it_holds_only_its_seeds(tmp_path):
    def is_changed(seeds):
        work = Work(tmp_path, "home", tmp_path / "workspace", tmp_path / "origin.json")
        work.record.write_text(FORMAT.text(Origin(home_files=seeds)))
        return work.home_changed()

    (tmp_path / "home").mkdir()
    (tmp_path / "home/seed").write_text("one")
    assert not is_changed({"seed": "one", "unused": ""})
    assert is_changed({"seed": "two"})
    assert is_changed({})
