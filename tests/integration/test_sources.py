"""Projects as people have them, in real sandboxes: with LFS in global settings, as linked worktrees, and under ~."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cloning import cloned, forge, published
from tests.support.deployment import attempt, inside, keyless, site
from tests.support.exporting import sh
from tests.support.world import HOME, as_operator

TOP, NOTES = HOME / "projects", Path.home() / "notes of the login"
PROJECTS = """
git lfs install --skip-repo; mkdir projects; cd projects
for name in shop plain; do
    git init -qb main $name; cd $name; git lfs track '*.bin'; head -c 5000 /dev/urandom > old.bin
    mkdir .vscode; echo 1 > .vscode/settings.json; echo public > .npmrc; echo .venv > .gitignore
    git add -A; git commit -qm First
    git switch -qc editor; echo 2 > .vscode/settings.json; git commit -qam Editor; git switch -q main; cd ..
done
echo private > shop/.env; git -C shop worktree add -q ../next; git -C shop worktree add -q ../other
cd next; python3 -m venv --without-pip .venv; echo token >> .npmrc; touch old.bin
"""
COMMIT = "head -c 3000 /dev/urandom > new.bin; git add new.bin; git commit -qm New; git show HEAD:new.bin"
SOURCES = {"of-next": ("next", "clone"), "next-ro": ("next", "ro"), "next-rw": ("next", "rw"), "plain": ("plain", "rw")}


@pytest.fixture(scope="module")
def first_run():
    as_operator("sh", "-ec", PROJECTS)
    NOTES.mkdir()
    (NOTES / "note").write_text("at home\n")
    declared = [
        {"name": name, "agent": "shell", "models": None, "workspace": {"src": f"{TOP}/{source}", "mode": mode}}
        for name, (source, mode) in SOURCES.items()
    ]
    declared[0]["mounts"] = f"~/{NOTES.name}"
    yield site(*declared)
    site(*({"name": name, "state": "absent", "discard": True} for name in SOURCES))
    as_operator("git", "config", "--global", "--remove-section", "filter.lfs")
    for made in (TOP, NOTES):
        shutil.rmtree(made)


def git(project, *words):
    return as_operator("git", *words, cwd=TOP / project)


def test_the_clone_of_a_worktree(first_run):
    assert "can make new ones: ['.venv']" in first_run
    seen = inside("of-next", 'git status --short --branch; cat .npmrc "$1/note"; test ! -e .venv', NOTES)
    assert seen == "## next\npublic\nat home\n"
    assert keyless("export", "of-next").returncode == 1
    assert inside("of-next", COMMIT).endswith("size 3000\n")
    assert keyless("export", "of-next").stdout.count("diff --git") == 1

    git("next", "commit", "-q", "--allow-empty", "-m", "Later")
    assert keyless("reset", "of-next", "--refresh", "--yes").returncode == 0
    assert keyless("diff", "of-next", "--exit-code").returncode == 0
    seen = inside("of-next", "git status --short; cat .npmrc; git log -1 --format=%s keyless/base")
    assert seen == "public\nLater\n"


def test_a_read_only_worktree(first_run):
    assert inside("next-ro", "git status --short --branch") == "## next\n M .npmrc\n"
    assert "Read-only file system" in attempt("next-ro", "git branch new").stderr


def test_a_writable_worktree_commits_pointers_and_spares_the_rest_of_the_repository(first_run):
    refused = 'if (eval "$1") 2>/dev/null; then echo "allowed: $1"; fi'
    forbidden = [
        *(f"cat {TOP}/shop/.env", "git config core.fsmonitor x", f"touch {TOP}/shop/.git/hooks/pre-rebase", ": > .git"),
        *(f": > {TOP}/shop/.git/worktrees/next/commondir", f"touch {TOP}/next/.vscode/tasks.json"),
    ]
    script = (
        f"{COMMIT}; git worktree prune || :; git worktree add -q ~/own; while [ $# != 0 ]; do {refused}; shift; done"
    )
    assert inside("next-rw", script, *forbidden).endswith("size 3000\n")
    inside("next-rw", "git -C ~/own commit --allow-empty -m Own; git worktree remove ~/own")
    assert git("next", "status", "--short") == " M .npmrc\n"
    assert git("other", "status", "--short", "--branch") == "## other\n"
    assert git("shop", "log", "-1", "--format=%s", "next") == "New\n"
    git("next", "lfs", "fsck")


def test_what_the_manual_says_of_git_in_place(first_run):
    assert inside("plain", f"git status --short; git worktree add -q ~/own; {COMMIT}").endswith("size 3000\n")
    assert git("plain", "status", "--short") == ""
    inside("plain", "git -C ~/own commit --allow-empty -m Own; git worktree remove ~/own")

    git("plain", "remote", "add", "origin", "/home/agent/server.git")
    git("plain", "worktree", "add", "-q", "../beside")
    script = """
        git init -q --bare ~/server.git; git push -u origin main
        git commit -q --allow-empty -m Again; git push; git -C ~/server.git log -1 --format=%s main
        git worktree add ~/second || git switch -q editor
    """
    result = attempt("plain", script)
    assert "Again\n" in result.stdout
    for cause in ("could not write config file", ".git/worktrees/second': Read-only", "unable to unlink old '.vscode"):
        assert cause in result.stderr
    assert git("plain", "status", "--short") == " M .vscode/settings.json\n"
    git("plain", "restore", ".vscode")
    assert git("plain", "status", "--short", "--branch") == "## editor\n"


@pytest.mark.parametrize("name", ["of-next", "next-ro", "next-rw"])
def test_verify_passes(first_run, name):
    result = keyless("verify", name, "--json")
    assert (result.returncode, [row for row in json.loads(result.stdout)[name] if row["result"] == "fail"]) == (0, [])


@pytest.mark.without_proxy
@pytest.mark.parametrize("is_steered", [False, True])
def test_a_url_brings_its_files_in_lfs_from_its_own_server_only(tmp_path, monkeypatch, is_steered):
    monkeypatch.setenv("no_proxy", "*")
    large = "git lfs install --local; git lfs track '*.bin'; echo large > a.bin"
    with forge(tmp_path) as own, forge(tmp_path, "127.0.0.2") as other:
        steering = f"git config -f .lfsconfig lfs.url {other.url}/library.git/info/lfs" if is_steered else ""
        published(tmp_path, "library", f"{large}\n{steering}")
        published(tmp_path, "site", large, [("sub", "library", "../library.git")])
        copy, warnings = cloned(f"{own.url}/site.git", tmp_path)
    assert (other.seen, (copy / "a.bin").read_text()) == ([], "large\n")
    assert (copy / "sub/a.bin").read_text().startswith("version" if is_steered else "large")
    assert warnings.endswith("in `setup`: ['sub']") if is_steered else not warnings
    before = set(copy.rglob("hooks/*"))
    assert sh(copy, "git -c 'filter.lfs.process=git-lfs filter-process' status --short") == ""
    assert set(copy.rglob("hooks/*")) == before


def test_why_knows_of_a_worktrees_repository_and_a_redirect_of_it_is_undone(first_run):
    assert keyless("why", "next-rw", f"{TOP}/shop/.git/HEAD").returncode == 0
    assert keyless("why", "next-rw", f"{TOP}/shop/.env").returncode == 1
    assert "git was redirected" in attempt("next-rw", f"echo elsewhere > {TOP}/shop/.git/commondir").stderr
    assert git("shop", "rev-parse", "--git-common-dir") == ".git\n"
