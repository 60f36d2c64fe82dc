"""Saving a task's work, whatever state the agent has left its repository in."""

import hashlib
import shutil
import time

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import (
    harvest,
    harvest_branch,
    harvest_store,
    record,
)

from tests.support.cloning import TOKEN, needs_root, project
from tests.support.exporting import sh
from tests.support.harvesting import NAME, Copy

pytestmark = needs_root
LEFT = f"What {NAME} left uncommitted"
FILES = "seq 20 > long; echo old > gone; echo built/ > .gitignore"


@pytest.fixture(autouse=True)
def _records(monkeypatch, tmp_path):
    monkeypatch.setattr(record, "DIRECTORY", tmp_path / "tasks")


@pytest.fixture
def copy_of(tmp_path):
    def make(committed="", uncommitted="", **options):
        source = project(tmp_path, f"{FILES}\n{committed}")
        sh(source, uncommitted)
        return Copy(tmp_path, source, **options)

    return make


def subjects(saved):
    return [commit.subject for commit in saved.result.commits]


def test_commits_and_what_is_left_make_one_branch(copy_of):
    copy = copy_of()
    saved = copy.does(
        "echo 21 >> long; git commit -qam 'Count é'; rm gone; mkdir built; touch built/x; mkfifo pipe\n"
        "echo a > 'new é'; chmod +x index.html; ln -s /etc/passwd link"
    )
    result = saved.result
    assert subjects(saved) == ["Count é", LEFT]
    assert result.files == {
        **dict.fromkeys(("long", "index.html"), "changed"),
        "gone": "deleted",
        "new é": "added",
        "link": "added",
    }
    assert (result.insertions, result.deletions, result.unsaved, saved.notes, saved.cautions) == (3, 1, (), (), ())
    assert (result.base, saved.began_on) == (sh(copy.source, "git rev-parse HEAD").strip(), "main")
    assert copy.show(f"{result.head}:link") == "/etc/passwd"
    assert result.commits[0].id == sh(copy.now, "git rev-parse HEAD").strip()


def test_no_work_is_no_commit(copy_of):
    copy = copy_of()
    saved = copy.does("git status")
    assert (saved.result.head, saved.result.commits, saved.pack) == (saved.result.base, (), None)
    assert copy.is_all_saved()


def test_nothing_of_the_sandboxs_runs(copy_of, tmp_path):
    mark = tmp_path / "ran"
    saved = copy_of().does(
        f"for key in core.fsmonitor filter.x.clean diff.external core.pager; do git config $key 'touch {mark}'; done\n"
        "echo 'secret filter=x' > .gitattributes; echo plain | tee secret > new"
    )
    assert not mark.exists()
    assert set(saved.result.files) == {".gitattributes", "new"}
    assert "under a filter" in saved.result.unsaved[0]


@pytest.mark.parametrize("moving", ["git checkout -qb other", "git checkout -q --detach", "git gc -q"])
def test_the_branch_follows_what_is_checked_out(copy_of, moving):
    saved = copy_of().does(f"{moving}; echo 1 > new; git add new; git commit -qm One; git gc -q")
    assert (subjects(saved), saved.others, saved.result.unsaved) == (["One"], {}, ())


def test_other_branches_and_every_stash_are_kept_apart(copy_of):
    copy = copy_of(uncommitted="git branch mine; echo mine >> long; git stash -q")
    saved = copy.does(
        "git checkout -qb 'An/idea'; echo 1 > idea; git add .; git commit -qm Idea; git checkout -q main\n"
        "for n in 1 2; do echo $n > gone; git stash -q; done"
    )
    assert (list(saved.others), saved.result.commits) == (["an-idea", "stash", "stash-2"], ())
    assert (copy.show(f"{saved.others['stash-2']}:gone"), copy.is_all_saved()) == ("1\n", True)


@pytest.mark.parametrize(("verb", "other"), [("merge", "side"), ("rebase", "main")])
def test_half_a_merge_or_rebase_loses_neither_side(copy_of, verb, other):
    copy = copy_of()
    saved = copy.does(
        "git checkout -qb side; echo a > gone; git commit -qam A; git checkout -q main\n"
        f"echo b > gone; git commit -qam B; ! git {verb} side"
    )
    assert (list(saved.others), saved.result.unsaved) == ([other], ())
    assert f"a {verb} half done" in saved.cautions[0]
    assert "<<<<<<<" in copy.show(f"{saved.result.head}:gone")


def test_rewritten_history_is_kept_as_it_is(copy_of):
    copy = copy_of(uncommitted="echo 2 > two; git add .; git commit -qm Second")
    saved = copy.does("echo 3 > two; git commit -qa --amend -m Again")
    assert (subjects(saved), saved.result.files) == (["Again"], {"two": "changed"})
    assert "rewrote" in saved.notes[0]


@pytest.mark.parametrize(
    ("damage", "is_whole", "others"),
    [
        ("rm -rf .git", True, []),
        ("echo junk > .git/index", True, []),
        ("rm -rf .git; git init -q; git add -A; git commit -qm Anew", True, ["history"]),
        ("git add -A; git commit -qm One; rm .git/HEAD", False, ["main"]),
        ("git add -A; git commit -qm One; rm -r .git/refs", False, []),
        ("git add -A; git commit -qm One; echo junk > .git/refs/heads/main", False, []),
        ("git add -A; git commit -qm One; rm .git/objects/$(git rev-parse HEAD:new | sed 's,..,&/,')", False, []),
        ("git add -A; git commit -qm One; mv .git ../elsewhere; ln -s ../elsewhere .git", False, []),
    ],
)
def test_the_files_outlast_a_damaged_repository(copy_of, damage, is_whole, others):
    copy = copy_of()
    saved = copy.does(f"echo 1 > new; {damage}")
    assert (subjects(saved), saved.result.files, list(saved.others)) == ([LEFT], {"new": "added"}, others)
    assert (not saved.result.unsaved, copy.is_all_saved()) == (is_whole, is_whole)


def test_a_commit_that_git_would_refuse_is_not_passed_on(copy_of):
    saved = copy_of().does(
        "tree=$(printf '100644 blob %s\\t.GIT\\n' $(git rev-parse HEAD:gone) | git mktree)\n"
        "git update-ref refs/heads/bad $(git commit-tree -p HEAD -m Bad $tree); mkdir .Git; touch .Git/x fine"
    )
    assert (saved.others, saved.result.files) == ({}, {"fine": "added"})
    assert ["'bad'" in saved.result.unsaved[0], "'.Git/x'" in saved.result.unsaved[1]] == [True, True]


def test_what_was_there_before_is_not_the_agents(copy_of):
    copy = copy_of(uncommitted="sed -i 1s/1/mine/ long; rm gone; echo 1 > notes", setup="echo 1 > made")
    saved = copy.does("echo 21 >> long")
    assert (saved.result.files, saved.cautions) == ({"long": "changed"}, ())
    assert copy.show(f"{saved.result.head}:long").split() == [str(number) for number in range(1, 22)]


@pytest.mark.parametrize(
    ("work", "path"),
    [("sed -i s/mine/theirs/ long", "long"), ("echo 2 >> notes", "notes"), ("git commit -qam All", "long")],
)
def test_earlier_changes_that_cannot_be_kept_apart_are_named(copy_of, work, path):
    saved = copy_of(uncommitted="sed -i 1s/1/mine/ long; echo 1 > notes").does(work)
    assert list(saved.result.files) == [path]
    assert saved.cautions == (f"these also hold what was uncommitted before the task began: ['{path}']",)


@pytest.mark.parametrize("exclude", [{}, {"exclude": [".env"]}])
@pytest.mark.parametrize(
    "work", ["true", "git add -A; git commit -qm All", "rm .git/index; git add -A; git commit -qm A"]
)
def test_an_excluded_file_is_neither_deleted_nor_changed(copy_of, exclude, work):
    saved = copy_of("echo A=1 > .env", "echo A=secret > .env", **exclude).does(f"echo 1 > new; {work}")
    assert (saved.result.files, saved.result.unsaved) == ({"new": "added"}, ())


def test_the_agents_own_excluded_file_is_saved_only_if_it_adds_it(copy_of):
    copy = copy_of()
    assert "workspace.exclude" in copy.does("echo A=1 > .env").result.unsaved[0]
    assert copy.does("git add .env").result.files == {".env": "added"}


def test_ignored_files_are_no_work_unless_tracked(copy_of):
    copy = copy_of(uncommitted="echo local >> .git/info/exclude")
    saved = copy.does("mkdir built; touch built/a built/b local hidden; git add -f built/a; echo hidden >> .gitignore")
    assert set(saved.result.files) == {"built/a", ".gitignore"}
    assert saved.notes == ("a new rule has git ignore these, so they were left out: ['hidden']",)


def test_a_file_and_a_directory_change_places(copy_of):
    saved = copy_of("mkdir d; touch d/x").does("rm -r gone d; mkdir gone; touch gone/x; ln -s /etc d")
    assert saved.result.files == {"gone": "deleted", "gone/x": "added", "d/x": "deleted", "d": "added"}


def test_line_endings_are_stored_as_git_would(copy_of):
    copy = copy_of("echo '*.txt text eol=crlf' > .gitattributes")
    saved = copy.does(r"printf 'a\r\n' | tee a.txt > a.raw")
    assert [copy.show(f"{saved.result.head}:{name}") for name in ("a.txt", "a.raw")] == ["a\n", "a\r\n"]


def test_a_version_that_is_only_staged_is_named(copy_of):
    copy = copy_of()
    assert copy.does("echo 1 > new; git add new; echo 2 > new").result.unsaved == ()
    assert "only staged: ['new']" in copy.does("rm new").result.unsaved[0]


def test_a_staged_version_of_a_file_that_was_put_back_is_named(copy_of):
    copy = copy_of()
    saved = copy.does("echo 21 >> long; git add long; git restore --source=HEAD long")
    assert saved.result.unsaved == ("these have a version that is only staged: ['long']",)
    assert not copy.is_all_saved()


def test_staging_what_was_there_before_is_no_work(copy_of):
    copy = copy_of(uncommitted="echo 1 > notes; echo mine >> long")
    result = copy.does("echo 1 > new; git add -A").result
    assert (result.files, result.unsaved, copy.is_all_saved()) == ({"new": "added"}, (), True)


def test_commits_that_were_left_on_a_detached_head_are_kept_apart(copy_of):
    copy = copy_of(uncommitted="git checkout -q --detach; git commit -q --allow-empty -m Mine; git checkout -q main")
    saved = copy.does(
        "git checkout -q --detach; echo 1 > idea; git add idea; git commit -qm Idea; git commit -q --amend -m Better\n"
        "git checkout -q HEAD~; git checkout -q main"
    )
    assert (list(saved.others), saved.result.unsaved) == (["detached"], ())
    assert copy.show(f"{saved.others['detached']} --no-patch --format=%s") == "Better\n"


def test_modes_do_not_count_where_the_repository_says_so(copy_of):
    copy = copy_of("touch tool; chmod +x tool", "git config core.fileMode false; chmod +x long gone; chmod -x tool")
    saved = copy.does("echo 21 | tee -a long >> tool; git commit -qam More; echo new > gone")
    assert (saved.cautions, saved.notes, saved.result.unsaved) == ((), (), ())
    assert set(saved.result.files) == {"long", "tool", "gone"}
    assert "mode" not in copy.show(f"{saved.result.base}..{saved.result.head}")


def test_a_hook_that_no_commit_can_hold_is_named(copy_of):
    saved = copy_of().does("mkdir -p .git/hooks; echo true | tee .git/hooks/pre-commit > .git/hooks/update.sample")
    assert saved.notes == ("no commit can hold these hooks, so they were left out: ['.git/hooks/pre-commit']",)


@pytest.mark.parametrize(("then", "files"), [("true", {"inner/a": "added"}), ("git add -A; git commit -qm In", None)])
def test_a_nested_repository_keeps_the_copy(copy_of, then, files):
    saved = copy_of().does(f"git init -q inner; cd inner; touch a; git add a; git commit -qm A; cd ..; {then}")
    assert saved.result.files == (files or {"inner": "added"})
    assert "history of their own: ['inner']" in saved.result.unsaved[0]


def test_work_in_a_submodule_keeps_the_copy(copy_of, tmp_path):
    copy = copy_of(f"git submodule -q add {project(tmp_path, name='library')} lib")
    saved = copy.does("echo 1 > new; git status")
    assert (saved.result.files, saved.result.unsaved) == ({"new": "added"}, ())
    for work in ("echo 2 > lib/index.html", "cd lib; git commit -qam In; git checkout -q HEAD~"):
        assert copy.does(work).result.unsaved == ("these submodules have changes of their own: ['lib']",)


def test_another_worktree_keeps_the_copy(copy_of):
    assert "worktrees" in copy_of().does("git worktree add -q ../apart").result.unsaved[0]


def test_a_file_for_lfs_is_stored_beside_its_pointer(copy_of):
    copy = copy_of("echo '*.bin filter=lfs' > .gitattributes")
    saved, digest = copy.does("echo large > a.bin"), hashlib.sha256(b"large\n").hexdigest()
    assert f"oid sha256:{digest}\nsize 6\n" in copy.show(f"{saved.result.head}:a.bin")
    assert (saved.large_files, (harvest_store.parts(NAME) / digest).read_text()) == ((digest,), "large\n")


def test_a_secret_in_any_commit_is_named(copy_of):
    saved = copy_of().does(f"echo {TOKEN} > a; git add a; git commit -qm A; git rm -q a; git commit -qm B")
    assert saved.cautions == ("the commits hold these secrets: ['GIT_TOKEN']",)


@pytest.mark.parametrize("start", ["true", "git init -q"])
@pytest.mark.parametrize(("work", "made"), [("true", [LEFT]), ("git init -q; git add -A; git commit -qm All", ["All"])])
def test_a_source_without_a_commit(tmp_path, start, work, made):
    sh(tmp_path, f"mkdir plain; cd plain; {FILES}; mkdir built; touch built/x; {start}")
    saved = Copy(tmp_path, tmp_path / "plain").does(f"echo 21 >> long; {work}")
    assert (saved.result.base, subjects(saved), saved.result.files) == (None, made, {"long": "changed"})
    assert saved.result.unsaved == ()


def test_a_repository_with_sha256_or_a_short_history(tmp_path):
    sh(
        tmp_path,
        "git init -q --object-format=sha256 a; cd a; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done",
    )
    sh(tmp_path, "git clone -q --depth 1 file://$PWD/a b")
    saved = Copy(tmp_path, tmp_path / "b").does("echo 3 > f; git commit -qam 3; echo 4 > f")
    assert (subjects(saved), len(saved.result.head), saved.result.unsaved) == (["3", LEFT], 64, ())


def test_what_is_too_large_is_named_and_the_rest_saved(copy_of, monkeypatch):
    monkeypatch.setattr(harvest_store, "LARGEST", 10_000)
    saved = copy_of().does("head -c 20000 /dev/urandom > big; git add big; git commit -qm Big; echo 1 > small")
    assert saved.result.files == {"small": "added"}
    assert ["'HEAD'" in saved.result.unsaved[0], "'big'" in saved.result.unsaved[1]] == [True, True]


def test_running_out_of_time_keeps_the_earlier_save(copy_of, monkeypatch):
    copy = copy_of()
    first = copy.does("echo 1 > new")
    monkeypatch.setattr(harvest, "SECONDS", 1)
    monkeypatch.setattr(harvest_branch.Branch, "finish", lambda *_arguments: time.sleep(60))
    result = harvest.save(copy, NAME)
    assert (result.head, "more than 1 seconds" in result.unsaved[0]) == (first.result.head, True)
    assert harvest_store.load(NAME) == first


def test_saving_again_changes_nothing_even_without_the_copy(copy_of):
    copy = copy_of()
    first = copy.does("echo 1 > new").result
    (harvest_store.parts(NAME) / ".draft").write_text("left by a kill")
    assert copy.does("sleep 1").result == first
    assert [path.suffix for path in harvest_store.parts(NAME).iterdir()] == [".pack"]
    shutil.rmtree(copy.now)
    copy.exists = False
    assert harvest.save(copy, NAME) == first


@pytest.mark.parametrize(
    ("later", "is_saved"),
    [
        ("mkdir built; touch built/x long ../home/.bash_history", True),
        ("echo 2 > new", False),
        ("git add -A; git commit -qm Later", False),
        ("touch ../home/notes", False),
    ],
)
def test_work_after_the_task_is_not_saved(copy_of, later, is_saved):
    copy = copy_of()
    assert not copy.is_all_saved()
    copy.does("echo 1 > new")
    sh(copy.now, later)
    assert copy.is_all_saved() == is_saved
    copy.labels.append("kept")
    assert not copy.is_all_saved()
