"""Files under .gitattributes, judged by the real `git apply`. tests/integration has Git LFS."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError

from tests.support.exporting import Project, sh

CRLF, BINARY = r"seq 50 | sed 's/$/\r/'", r"printf '\0\r\n1\r\n'"
UTF16 = "working-tree-encoding=UTF-16LE"
AS_UTF16 = "iconv -t UTF-16LE"
ROT13 = "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done"


def project_with(tmp_path, attributes, first, below="."):
    script = f"echo '*.x {attributes}' > .gitattributes; mkdir -p {below}; cd {below}; ({first}) | tee a.x b.x > c.x"
    return Project(tmp_path, f"{ROT13}; {script}", below)


@pytest.mark.parametrize(
    ("attributes", "first", "then"),
    [
        ("eol=crlf", CRLF, rf"{CRLF}; printf 'more\r\n'"),
        ("text=auto", CRLF, rf"{CRLF}; printf 'more\r\n'"),
        ("text=auto", CRLF, BINARY),
        ("text=auto", "seq 50", CRLF),
        ("text", BINARY, f"{BINARY}; echo more"),
        ("-text", CRLF, "seq 50"),
        (UTF16, f"echo één | {AS_UTF16}", f"echo twéé | {AS_UTF16}"),
        (f"{UTF16} eol=crlf", f"{CRLF} | {AS_UTF16}", f"{CRLF} | tac | {AS_UTF16}"),
        ("working-tree-encoding=ISO-8859-1", r"printf '\351\n'", r"printf '\351\n\350\n'"),
        ("filter=lfs -text", "echo LFS was never set up", "echo here"),
    ],
)
def test_converted_files_are_changed_added_renamed_and_removed(tmp_path, attributes, first, then):
    project = project_with(tmp_path, attributes, first, "app")
    exported = project.export(f"({then}) | tee a.x > new.x; mv b.x moved.x; rm c.x")
    project.apply(exported)
    assert (project.differences(), exported.left_out) == (set(), {})


def test_a_text_file_that_turns_binary_under_autocrlf(tmp_path):
    project = Project(tmp_path, f"git config core.autocrlf true; {CRLF} > a")
    project.apply(project.export(f"({BINARY}) > a"))
    assert not project.differences()


def test_an_ident_is_renewed(tmp_path):
    project = project_with(tmp_path, "ident", "echo '$Id: 1234 $'")
    project.apply(project.export("echo more >> a.x"))
    assert sh(project.top, "git add a.x; git show :a.x") == "$Id$\nmore\n"


@pytest.mark.parametrize(
    ("attributes", "first", "work"),
    [
        ("filter=rot", "echo one", "echo two > a.x"),
        (UTF16, f"echo one | {AS_UTF16}", "printf odd > a.x"),
        (UTF16, f"echo one | {AS_UTF16}", f"echo two | {AS_UTF16} > a.x; : > .gitattributes"),
    ],
)
def test_what_cannot_be_converted_is_named_and_a_raw_patch_carries_it(tmp_path, attributes, first, work):
    project = project_with(tmp_path, attributes, first)
    exported = project.export(f"{work}; echo plain > other")
    project.apply(exported)
    assert project.differences() == set(exported.left_out) == {"a.x"}
    sh(project.top, "git --git-dir=/dev/null apply --include=a.x", project.export(raw=True).text)
    assert not project.differences()


def test_no_filter_runs_on_the_host(tmp_path):
    project = project_with(tmp_path, "text", "echo one")
    tmp_path.chmod(0o777)
    for copy in (project.before, project.now):
        sh(copy, f"git config filter.lfs.clean 'touch {tmp_path}/ran'; echo '* filter=lfs ident' > .gitattributes")
    assert project.export("echo '$Id$' > a.x").files == 1
    assert not (tmp_path / "ran").exists()


def test_a_secret_that_only_the_conversion_shows_is_found(tmp_path):
    project = project_with(tmp_path, UTF16, f"echo one | {AS_UTF16}")
    with pytest.raises(KeylessError, match="holds the secret TOKEN"):
        project.export(f"echo a-long-token | {AS_UTF16} > a.x", secrets={"TOKEN": "a-long-token"})
