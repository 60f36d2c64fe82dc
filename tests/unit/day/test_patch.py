"""Comparing trees, and the patch between them, judged by the real `git apply`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.trees import Moving, open_file
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import compare, patch
from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = st.sampled_from(
    [b"a", b"b c", b'"q"', b"-x", b":(top)", b"\xff\xfe", "é".encode(), b"new\nline", b"t\\t", b"*"]
)
CONTENTS = st.one_of(
    st.tuples(
        st.sampled_from(["file", "program"]), st.sampled_from([b"", b"x", b"a\r\nb\r\n", b"\0\1", b"line\n" * 40])
    ),
    st.tuples(st.just("link"), st.sampled_from([b"a", b"/etc", b"../.."])),
)
TREES = st.dictionaries(
    NAMES, st.one_of(CONTENTS, st.dictionaries(NAMES, CONTENTS, min_size=1, max_size=3)), max_size=5
)


def build(top, entries):
    top.mkdir()
    for name, entry in entries.items():
        path = top / os.fsdecode(name)
        if isinstance(entry, dict):
            build(path, entry)
        elif entry[0] == "link":
            path.symlink_to(os.fsdecode(entry[1]))
        else:
            path.write_bytes(entry[1])
            path.chmod(0o755 if entry[0] == "program" else 0o644)


def read(top):
    def entry(path):
        if path.is_symlink():
            return "link", os.fsencode(os.readlink(path))
        if path.is_dir():
            return read(path)
        return "program" if path.stat().st_mode & 0o100 else "file", path.read_bytes()

    return {os.fsencode(path.name): entry(path) for path in top.iterdir()}


def export(before, now, everything=False):
    chosen, notes = patch.select(before, now, compare.compare(before, now, "workspace"), everything)
    with tempfile.TemporaryFile() as output:
        patch.write(before, now, chosen, {}, output)
        output.seek(0)
        return output.read(), notes


@pytest.fixture
def trees(tmp_path):
    for name in ("before", "now"):
        (tmp_path / name).mkdir()
    return tmp_path / "before", tmp_path / "now"


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(TREES, TREES)
def test_git_apply_turns_one_tree_into_the_other(old, new):
    with tempfile.TemporaryDirectory() as scratch:
        before, now = Path(scratch, "before"), Path(scratch, "now")
        build(before, old), build(now, new)
        text = export(before, now)[0]
        assert bool(text) == (old != new)
        if text:
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=text, cwd=before, check=True)
        assert read(before) == new


def test_a_change_that_keeps_size_and_time_is_seen(trees):
    for top, changed in zip(trees, ("aaa", "bbb")):
        for name, text in {"changed": changed, "same": "ccc"}.items():
            (top / name).write_text(text)
            os.utime(top / name, (1, 1))
    assert [(each.change, each.path) for each in compare.compare(*trees, "")] == [("modified", "changed")]


def test_a_link_in_place_of_a_directory_is_not_followed(trees, tmp_path):
    before, now = trees
    for top in (before / "src", tmp_path / "private"):
        top.mkdir()
        (top / "file").write_text(f"text of {top.name}")
    (now / "src").symlink_to(tmp_path / "private")
    (now / ".gitignore").symlink_to(tmp_path / "private/file")
    text = export(before, now)[0]
    assert b"text of src" in text
    assert b"text of private" not in text
    with pytest.raises(Moving):
        open_file(now, "src/file")


def test_what_a_patch_cannot_hold_is_named_and_hides_nothing_else(trees):
    before, now = trees
    os.mkfifo(now / "pipe")
    now.joinpath(*"d" * 200).mkdir(parents=True)
    for hidden in ("sub/.git", ".GIT"):
        (now / hidden).mkdir(parents=True)
        (now / hidden / "config").write_text("not for the patch")
    (now / "sub/work").write_text("for the patch")
    text, notes = export(before, now)
    assert [line for line in text.splitlines() if line.startswith(b"diff")] == [b"diff --git a/sub/work b/sub/work"]
    assert [note.partition(":")[0] for note in notes] == [
        f"left out, as a {each}" for each in (compare.TOO_DEEP, "special file")
    ]


def test_ignored_files_come_only_on_request_even_with_a_damaged_index(trees):
    before, now = trees
    (before / ".git").mkdir()
    (before / ".git/index").write_text("damaged")
    (before / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n!keep.log")
    shutil.copytree(before, now, dirs_exist_ok=True)
    for name in ("drop.log", "keep.log"):
        (now / name).write_text(name)
    assert [name in export(before, now)[0] for name in (b"keep.log", b"drop.log")] == [True, False]
    assert b"drop.log" in export(before, now, everything=True)[0]


def git(directory, script):
    author = {f"GIT_{who}_{what}": "a@keyless.invalid" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(["sh", "-ec", script], cwd=directory, env={**os.environ, **author}, check=True, capture_output=True)


def test_tracked_files_come_along_from_nested_repositories_too(trees):
    before, now = trees
    tracking = "git init; echo '*.gen' > .gitignore; echo 1 > a.gen; git add -Af; git commit -m One"
    git(before, f"mkdir sub; (cd sub; {tracking}); {tracking}")
    shutil.copytree(before, now, dirs_exist_ok=True)
    git(now, "echo 2 | tee a.gen sub/a.gen b.gen sub/b.gen; git gc")
    text, notes = export(before, now)
    assert [line.split()[1] for line in text.splitlines() if line.startswith(b"+++")] == [b"b/a.gen", b"b/sub/a.gen"]
    assert len(notes) == 1


def test_a_file_that_the_clone_left_out_is_named_and_not_added(trees):
    for name in (".env.example", "env"):
        (trees[1] / name).touch()
    chosen, [note] = patch.select(*trees, compare.compare(*trees, ""), False, [".env*"])
    assert [change.path for change in chosen] == ["env"]
    assert "'.env.example'" in note


@pytest.mark.parametrize("packing", ["true", "git gc"])
def test_work_on_another_branch_is_pointed_out(trees, packing):
    before, now = trees
    git(before, "git init -b main; git commit --allow-empty -m One; git branch old")
    shutil.copytree(before, now, dirs_exist_ok=True)
    git(now, f"for b in side main; do git checkout -B $b old; git commit --allow-empty -m $b; done; {packing}")
    assert [note.split()[0] for note in export(before, now)[1]] == ["'refs/heads/side'"]
