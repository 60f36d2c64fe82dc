"""`keyless fetch`, from a real save to the operator's real repository. Only sudo or SSH is left out."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import progress
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import fetch_service, git_helper, main, self_running
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.fetch_parcel import Parcel
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs import fetch
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import harvest_store, record

from tests.support import gh
from tests.support.cloning import needs_root, project
from tests.support.exporting import GIT, sh
from tests.support.harvesting import NAME, Copy

pytestmark = needs_root
BRANCH = f"keyless/{NAME}"
TASK = record.Task(NAME, "alpha", "alpha", "codex", "Count on", 0, NAME, 1, started=2, outcome="done")
WORK = "echo 2 > index.html; git commit -qam Two; echo 1 > new"
STATE = "cat .git/HEAD; cksum .git/index index.html; ls -A"


@pytest.fixture
def ended(monkeypatch, tmp_path, capfd):
    """Makes a task that has ended, and returns the command for fetching it."""
    monkeypatch.setattr(record, "DIRECTORY", tmp_path / "tasks")
    monkeypatch.setattr(progress, "show_on", lambda _descriptor: None)
    for name, value in {**GIT, "PATH": f"{tmp_path}:{os.environ['PATH']}", "GH_TOKEN": "mine"}.items():
        monkeypatch.setenv(name, value)
    for name in ("SUDO_USER", "DOAS_USER"):
        monkeypatch.delenv(name, raising=False)
    gh.install(tmp_path)

    def make(source, work, **changes):
        copy = Copy(tmp_path, source)
        record.save(dataclasses.replace(TASK, **changes))
        sh(copy.now, work)

        def download(_address, file):
            fetch_service.send(copy, NAME, file)
            return Parcel(file, "host")

        def command(*words, status=0, where=source):
            monkeypatch.chdir(where)
            ending, said = main.main(["fetch", f"host/{NAME}", *words]), capfd.readouterr()
            assert ending == status, said
            return json.loads(said.out) if "--json" in words else said.out + said.err

        monkeypatch.setattr(fetch, "download", download)
        return command

    return make


@pytest.fixture
def source(tmp_path):
    top = project(tmp_path, "mkdir sub; touch sub/file")
    sh(top, "git init -q --bare ../forge.git; git remote add origin ../forge.git; git push -q origin main")
    return top


def test_it_makes_the_branch_and_nothing_else(ended, source):
    command = ended(source, f"{WORK}; git tag v1; echo 3 > index.html; git stash -q")
    before = sh(source, f"echo mine > index.html; git add .; {STATE}")
    report = command("--json", where=source / "sub")
    assert (report["branch"]["state"], report["branch"]["runs_by_itself"]) == ("new", {})
    assert report["files"] == {"index.html": "changed", "new": "added"}
    assert sh(source, f"git log --format=%s main..{BRANCH}") == f"What {NAME} left uncommitted\nTwo\n"
    assert sh(source, "git for-each-ref --format='%(refname:short)'; git fsck --no-progress").split() == [
        *(BRANCH, f"{BRANCH}+stash", "main", "origin/main")
    ]
    assert sh(source, STATE) == before
    assert "already has" in command()


def test_a_branch_of_the_users_is_never_moved(ended, source):
    command = ended(source, WORK)
    command()
    own = sh(source, f"git checkout -q {BRANCH}; git commit -q --allow-empty -m Mine; git rev-parse HEAD")
    assert "your own commits on top" in command()
    assert sh(source, "git rev-parse HEAD; git reset -q --hard main") == own
    assert "stays as it is" in command(status=125)
    assert "cannot name a branch" in command("--branch=a..b", status=125)
    assert "beside your branch main" in command("--branch=main/a", status=125)
    sh(source, "git checkout -q --orphan unborn")
    assert "is checked out" in command("--branch=unborn", status=125)
    assert "other has the work" in command("--branch=other")


def test_it_needs_the_right_repository(ended, source, tmp_path):
    command = ended(source, WORK)
    assert "no git repository" in command(where=tmp_path, status=125)
    assert "another project" in command(where=project(tmp_path, name="unrelated"), status=125)
    command(where=tmp_path / "forge.git")


@pytest.mark.parametrize(
    ("work", "changes", "status", "words"),
    [
        (WORK, {"outcome": None}, 125, "still running"),
        (WORK, {"outcome": "cancelled", "started": None}, 125, "No work of alpha-1 was saved (cancelled)"),
        ("true", {}, 1, "changed nothing"),
        ("echo 1 > .env", {}, 3, "Not saved: workspace.exclude"),
    ],
)
def test_a_task_that_gives_no_branch(ended, source, work, changes, status, words):
    assert words in ended(source, work, **changes)(status=status)
    assert sh(source, "git branch") == "* main\n"


def test_objects_that_fail_gits_checks_are_not_kept(ended, source, tmp_path):
    command = ended(source, WORK)
    command(where=tmp_path / "forge.git")
    saved = harvest_store.load(NAME)
    bad = sh(
        tmp_path / "now",
        "tree=$(printf '100644 blob %s\\t.GIT\\n' $(git rev-parse HEAD:sub/file) | git mktree)\n"
        "bad=$(git commit-tree -p HEAD~ -m Bad $tree); echo $bad\n"
        f"echo $bad | git pack-objects -q --revs --stdout > {harvest_store.parts(NAME) / saved.pack}",
    ).strip()
    harvest_store.finish(NAME, dataclasses.replace(saved, result=dataclasses.replace(saved.result, head=bad)))
    assert "git's checks refused" in command(status=125)
    sh(source, f"! git cat-file -e {bad}")


def test_a_file_of_lfs_comes_along(ended, source):
    ended(source, "echo '*.bin filter=lfs' > .gitattributes; echo large > a.bin")()
    assert sh(source, "cat .git/lfs/objects/*/*/*") == "large\n"


def test_a_part_of_a_repository_lands_in_its_place(ended, source):
    command = ended(source / "sub", "echo 1 > file; echo 2 > Makefile")
    assert command("--json")["branch"]["runs_by_itself"] == {"sub/Makefile": "package scripts"}
    assert sh(source, f"git diff --name-only main {BRANCH}; git commit -q --allow-empty -m On").split() == [
        *("sub/Makefile", "sub/file")
    ]
    assert "already has" in command()


def test_a_source_that_is_no_repository(ended, tmp_path):
    sh(tmp_path, "mkdir plain; echo 1 | tee plain/a > plain/b")
    plain = tmp_path / "plain"
    command = ended(plain, "echo 2 > a")
    assert "another project" in command(where=project(tmp_path), status=125)
    sh(plain, "git init -qb main")
    command()
    assert sh(plain, f"git show {BRANCH}~:a {BRANCH}:a; git add .; git commit -qm Mine") == "1\n2\n"
    assert "on top of yours" in command("--branch=carried")
    assert sh(plain, "git merge -q --ff-only carried; cat a; echo 3 > a; git commit -qam Three") == "2\n"
    assert "a history of its own" in command("--branch=apart")


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (".github/workflows/ci.yml", "CI"),
        (".GitHub/Work\u200cflows./ci.yml", "CI"),
        ("web/PACKAGE.JSON", "package scripts"),
        (".husky/pre-commit", "git hook"),
        (".v\u017fcode/tasks.json", "editor settings"),
        (".claude", "agent settings"),
        (".github/ISSUE_TEMPLATE/bug.md", None),
        ("src/package.json.ts", None),
        ("src/hooks/useThing.ts", None),
    ],
)
def test_which_files_run_by_themselves(path, kind):
    assert self_running.kind_of(path) == kind


def test_a_change_counts_wherever_it_hides(ended, source):
    sh(source, "ln -s sub .github; touch .envrc; git add .; git commit -qm More; git config core.hooksPath tools")
    work = (
        "touch Makefile; git add .; git commit -qm In; git rm -q Makefile; git mv .envrc plain; git commit -qm Out\n"
        "mkdir sub/workflows tools; touch sub/workflows/a.yml sub/other tools/pre-push; ln -s / link"
    )
    assert ended(source, work)("--json")["branch"]["runs_by_itself"] == {
        ".envrc": "shell settings",
        "Makefile": "package scripts",
        "link": "symbolic link",
        "sub/workflows/a.yml": "CI",
        "tools/pre-push": "git hook",
    }


def test_the_agents_text_cannot_steer_the_terminal(ended, source):
    said = ended(
        source,
        r"""mkdir .vscode; touch "$(printf '.vscode/\033[2J\377')"; git add .
        git commit -qm "$(printf 'A\033[2J')" """,
    )()
    assert ("\x1b" in said, r"A\x1b[2J" in said, r".vscode/\x1b[2J\xff" in said) == (False, True, True)


def test_a_draft_is_opened_once_and_the_prompt_stays_text(ended, source, tmp_path):
    command = ended(source, WORK, prompt="\ufeff--web $(touch x) \x1b\r\n```\n@all closes #1")
    sh(source, "git config push.followTags true; git tag -am Private private")
    assert [command("--pr", "--json")["pull_request"], command("--pr").split()[-1]] == [gh.URL, gh.URL]
    assert sh(tmp_path / "forge.git", "git for-each-ref --format='%(refname:short)'").split() == [BRANCH, "main"]
    (call,) = gh.creations(tmp_path)
    assert call["words"][2:6] == ["--draft", f"--head={BRANCH}", "--base=main", r"--title=--web $(touch x) \x1b"]
    assert ("\n````text\n" in call["body"], call["body"].endswith("\n```\n@all closes #1\n````\n")) == (True, True)


@pytest.mark.parametrize("work", ["touch .gitlab-ci.yml", "echo forge-token-for-tests > leak"])
def test_a_risky_push_needs_a_yes(ended, source, tmp_path, work):
    command = ended(source, work)
    assert "Nothing was pushed" in command("--pr", status=1)
    assert sh(tmp_path / "forge.git", "git branch --list 'keyless/*'") == ""
    assert gh.URL in command("--pr", "--yes")


def test_nothing_is_pushed_without_a_remote_or_a_login(ended, source, tmp_path, monkeypatch):
    command = ended(source, WORK)
    sh(source, "git remote rename origin mine; git remote add theirs /nonexistent")
    assert "--remote: mine, theirs" in command("--pr", status=125)
    with monkeypatch.context() as changed:
        changed.delenv("GH_TOKEN")
        assert "gh auth login" in command("--pr", "--remote=mine", status=125)
    assert sh(tmp_path / "forge.git", "git branch --list 'keyless/*'") == ""
    command("--pr", "--remote=mine")
    assert gh.creations(tmp_path)[0]["repo"] == "../forge.git"


def test_what_may_run_as_root_is_not_looked_up_in_the_callers_path(tmp_path, monkeypatch):
    for name in ("sh", "keyless"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {name}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(git_helper, "COMMAND", str(tmp_path / "keyless"))
    with (tmp_path / "answer").open("w+b") as file, pytest.raises(KeylessError, match="answered with b'keyless"):
        fetch.download(NAME, file)


def test_the_program_runs_by_itself(tmp_path, capfdbinary):
    assert fetch.fetch(fetch.argparse.Namespace(program=True)) == 0
    (tmp_path / "program").write_bytes(capfdbinary.readouterr().out)
    done = subprocess.run([sys.executable, "-IS", "program", "host/a-1"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "no git repository" in done.stderr) == (125, True)
