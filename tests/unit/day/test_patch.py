"""Comparing trees, and the patch between them, judged by the real `git apply`."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._base.trees import Moving, open_file
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import compare, patch
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.support.exporting import Project, export, read, sh

ODD_NAMES = [b"a", b"b c ", b'"q"', b"-x", b":(top)", b"\xff\xfe", "é".encode(), b"new\nline", b"t\\t\t", b"*"]
HARD_NAMES = [b"a", b"b", b"git~1", b".gitmodules", b"ignored", b"auto", b"filtered"]
TEXTS = [b"", b"x", b"a\r\nb\r\n", b"\0\1\r\n", b"line\n" * 40, b"line\n" * 41, b"line\r\n" * 40]
FILES = st.one_of(
    st.tuples(st.sampled_from(["file", "program"]), st.sampled_from(TEXTS)),
    st.tuples(st.just("link"), st.sampled_from([b"b", b"/etc", b"../.."])),
)
RULES = "echo ignored > .gitignore; printf 'auto text=auto\\nfiltered filter=other\\n' > .gitattributes"
# Each example runs git some twenty times, so shrinking one would take minutes.
EXAMPLES = settings(
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("KEYLESS_TEST_EXAMPLES", 25)),
    database=None,
    phases=[Phase.explicit, Phase.generate],
)


def trees_of(names, leaves, smallest):
    def directory(entries, smallest):
        return st.dictionaries(st.sampled_from(names), entries, min_size=smallest, max_size=4)

    return directory(st.one_of(leaves, directory(st.one_of(leaves, directory(leaves, smallest)), smallest)), 0)


def build(top, entries):
    top.mkdir(parents=True)
    for name, entry in entries.items():
        path = top / os.fsdecode(name)
        if isinstance(entry, dict):
            build(path, entry)
        elif entry[0] == "link":
            path.symlink_to(os.fsdecode(entry[1]))
        elif entry[0] == "pipe":
            os.mkfifo(path)
        else:
            path.write_bytes(entry[1])
            path.chmod(0o755 if entry[0] == "program" else 0o644)


@pytest.fixture
def trees(tmp_path):
    for name in ("before", "now"):
        (tmp_path / name).mkdir()
    return tmp_path / "before", tmp_path / "now"


@EXAMPLES
@given(*[trees_of(ODD_NAMES, FILES, 1)] * 2)
@example({}, {b"space ": {b"empty": ("file", b"")}})
@example({b"a": ("link", b"x")}, {b"a": {b"b": ("link", b"x")}})
def test_git_apply_turns_one_tree_into_the_other(old, new):
    with tempfile.TemporaryDirectory() as scratch:
        before, now = Path(scratch, "before"), Path(scratch, "now")
        build(before, old), build(now, new)
        exported = export(before, now)
        assert (bool(exported.text), bool(exported.files), exported.left_out) == (old != new, old != new, {})
        if exported.text:
            sh(before, "git apply --whitespace=nowarn", exported.text)
        assert read(before) == read(now)


@EXAMPLES
@given(*[trees_of(HARD_NAMES, st.one_of(FILES, st.just(("pipe",))), 0)] * 2, st.booleans())
@example({b"b": ("link", b"b")}, {b"b": {b"a": ("file", b"x")}}, True)
@example({b"a": ("link", b"b/x"), b"b": ("link", b"a")}, {b"a": {b"a": ("file", b"x")}, b"b": ("link", b"a")}, False)
def test_the_patch_always_applies_and_what_it_lacks_is_named_or_ignored(old, new, from_the_top):
    with tempfile.TemporaryDirectory() as scratch:
        top, before, now = (Path(scratch, name) for name in ("project", "before", "now"))
        source = top / 'odd "place"/é'
        build(source, old), build(before, old), build(now, new)
        (source / "tracked").touch()
        sh(top, f"git init -q; {RULES}; git add '*/tracked'; rm */*/tracked")
        exported = export(before, now, source)
        if exported.text:
            sh(top if from_the_top else source, "git apply --whitespace=nowarn", exported.text)
        ours, theirs = read(source), read(now)
        differing = {path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)}
        for path in (path for path in differing - exported.left_out.keys() if "ignored" not in path.split("/")):
            # Line endings are git's to choose here.
            assert path.endswith("auto")
            assert len({(kind, text.replace(b"\r", b"")) for kind, text in (ours[path], theirs[path])}) == 1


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
    refused = ["fixture/.git/config", ".GIT/config", "git~1", ".git.", ".g\u200cit"]
    for name in [*refused, "fixture/work"]:
        (now / name).parent.mkdir(parents=True, exist_ok=True)
        (now / name).write_text("text")
    long = "/".join(["n" * 250] * 17)
    sh(now, "mkdir empty; ln -s x .gitmodules; truncate -s 513M large")
    sh(now, f"mkdir -p {long}; cd {long[:250]}; : > {long[251:]}/file")
    exported = export(before, now)
    assert [line for line in exported.text.splitlines() if b"diff" in line] == [
        b"diff --git a/fixture/work b/fixture/work"
    ]
    others = ["pipe", "/".join("d" * 129), "empty", ".gitmodules", "large", f"{long}/file"]
    assert sorted(exported.left_out) == sorted([*refused, *others])
    sh(now, f"rm -r {long[:250]}")


def test_a_patch_that_git_would_find_too_long_is_refused(trees, monkeypatch):
    (trees[1] / "file").write_text("text\n" * 1000)
    assert export(*trees).files == 1
    monkeypatch.setattr(patch, "_LARGEST_PATCH", 5000)
    with pytest.raises(KeylessError, match="which git refuses"):
        export(*trees)


@pytest.mark.parametrize(
    ("old", "work", "files", "is_left_out"),
    [
        (644, "chmod 755 a", 1, False),
        (664, "chmod 775 a", 1, False),
        (644, "chmod 600 a", 0, True),
        (644, "chmod 444 a", 0, True),
        (644, "chmod 700 a", 1, True),
        (644, "echo 2 > a; chmod 600 a", 1, True),
        (600, "echo 2 > a", 1, False),
        (664, "rm a; git checkout a", 0, False),
    ],
)
def test_a_change_of_mode_is_carried_or_named(tmp_path, old, work, files, is_left_out):
    exported = Project(tmp_path, f"echo 1 > a; chmod {old} a").export(work)
    assert (exported.files, bool(exported.text), "a" in exported.left_out) == (files, bool(files), is_left_out)


def test_ignored_files_come_only_on_request(tmp_path):
    project = Project(tmp_path, r"printf '\357\273\277*.log\r\nout/\r\n!keep.log' > .gitignore")
    exported = project.export("echo 1 | tee drop.log keep.log; mkdir out; git init -q in.log; mkfifo pipe.log")
    assert ([name in exported.text for name in (b"keep.log", b"drop.log")], exported.left_out) == ([True, False], {})
    assert len(exported.notes) == 1
    assert b"drop.log" in project.export(everything=True).text
    assert list(project.export("echo damaged > .git/index").left_out) == [".git/index"]


@pytest.mark.parametrize("work", ["git gc", "git update-index --split-index", "rm -rf .git", "git rm --cached a.gen"])
def test_tracked_files_come_along_from_nested_repositories_too(tmp_path, work):
    tracking = "echo '*.gen' > .gitignore; echo 1 > a.gen; git add -Af; git update-index --split-index"
    project = Project(tmp_path, f"git init -q sub; (cd sub; {tracking}; git commit -m One); {tracking}")
    project.apply(project.export(f"{work}; echo 2 | tee a.gen sub/a.gen b.gen sub/b.gen"))
    assert project.differences() == {"b.gen", "sub/b.gen"}


def test_a_file_that_the_clone_left_out_is_named_and_not_added(trees):
    for name in (".env.example", "env"):
        (trees[1] / name).touch()
    exported = export(*trees, exclude=[".env*"])
    assert (exported.files, list(exported.left_out)) == (1, [".env.example"])
    assert export(*trees, exclude=[".env*"], everything=True).files == 2


def test_a_repository_with_sha256_takes_a_binary_patch(tmp_path):
    project = Project(tmp_path, r"rm -r .git; git init -q --object-format=sha256; printf '\0a' > logo")
    project.apply(project.export(r"printf '\0b' > logo"))
    assert not project.differences()


PACKAGE = """
mkdir -p packages/app; echo 1 | tee index packages/app/index packages/app/kept.gen; seq 99 > packages/app/old
printf 'node_modules/\\n*.gen\\n' > .gitignore; git add -Af
"""
PACKAGE_WORK = "echo 2 | tee index kept.gen new; mv old moved; mkdir node_modules; touch node_modules/x"


@pytest.mark.parametrize("directory", ["packages/app", "packages", "."])
@pytest.mark.parametrize("start", ["true", "git init -q; git add -A; git commit -m Own"])
def test_the_patch_of_a_subdirectory_applies_there_and_above(tmp_path, directory, start):
    project = Project(tmp_path, PACKAGE, "packages/app")
    for copy in (project.before, project.now):
        sh(copy, start)
    project.apply(project.export(PACKAGE_WORK), project.top / directory)
    assert (project.differences(), (project.top / "index").read_text()) == ({"node_modules/x"}, "1\n")


def test_the_patch_of_a_subdirectory_of_a_worktree_applies(tmp_path):
    project = Project(tmp_path, PACKAGE, "packages/app")
    sh(project.top, "git worktree add ../linked")
    project.source = tmp_path / "linked/packages/app"
    project.apply(project.export(PACKAGE_WORK))
    assert project.differences() == {"node_modules/x"}


def test_a_repository_of_dotfiles_above_the_workspace_hides_nothing(tmp_path):
    project = Project(tmp_path, "echo '*' > .gitignore; mkdir notes", "notes")
    project.apply(project.export("echo 1 > new"))
    assert not project.differences()


def test_a_raw_patch_applies_to_a_plain_copy_of_a_subdirectory(tmp_path):
    project = Project(tmp_path, PACKAGE, "packages/app")
    exported = project.export(PACKAGE_WORK, raw=True)
    project.source = shutil.copytree(project.source, tmp_path / "plain")
    project.apply(exported)
    assert project.differences() == {"node_modules/x"}


@pytest.mark.parametrize(("in_the_source", "named"), [("c/.env", ["c"]), (".env", [])])
def test_a_file_does_not_replace_a_directory_in_which_the_source_has_more(tmp_path, in_the_source, named):
    project = Project(tmp_path, "mkdir c; echo x > c/x")
    (project.source / in_the_source).write_text("excluded")
    exported = project.export("rm -r c; echo file > c")
    project.apply(exported)
    assert list(exported.left_out) == named
