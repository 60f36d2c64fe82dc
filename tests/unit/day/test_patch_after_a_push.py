"""A patch leaves out what the operator pushed and the agent merged, and applies on the operator's branch."""

import shutil

import pytest

from tests.support.exporting import Project, sh

START = "seq 30 > both; echo 1 | tee mine theirs gone program .env > moved; mkdir dir; echo 1 > dir/file"
MINE = r"""
sed -i s/^2$/mine/ both; echo 2 > mine; git rm -rq gone dir; echo file > dir; git mv moved 'new é'; chmod +x program
printf '\0\1' > logo; ln -s mine link; git add -A; git commit -qm Mine
"""
THEIRS = "sed -i s/^29$/theirs/ both; echo 2 > theirs; git commit -qam Theirs"


def paths(exported):
    return sorted(line.split(b" b/")[-1].decode() for line in exported.text.splitlines() if line.startswith(b"diff --"))


def lands(project, exported, git="git"):
    project.apply(exported, git=git)
    return (project.differences(), exported.left_out) == (set(), {})


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, START)


@pytest.mark.parametrize("options", [{}, {"raw": True}, {"everything": True}])
@pytest.mark.parametrize("way", ["git merge host/main", "git rebase host/main; git gc --prune=now"])
def test_only_the_agents_work_is_left(project, way, options):
    project.push(MINE)
    exported = project.export(f"{THEIRS}; {way}; echo more >> logo; echo unsaved > new", **options)
    assert paths(exported) == ["both", "logo", "new", "theirs"]
    assert b"+mine" not in exported.text
    assert project.pushed[0][:12] in exported.notes[0]
    assert lands(project, exported)


def test_a_merge_alone_is_no_work(project):
    project.push(MINE)
    assert project.export("git merge host/main")[1:3] == (0, {})


def test_what_is_not_merged_is_not_undone_nor_missed(project):
    project.push(MINE)
    exported = project.export(f"git branch look host/main; {THEIRS}")
    assert (paths(exported), exported.left_out, exported.notes) == (["both", "theirs"], {}, [])


def test_a_part_of_a_push_is_merged(project):
    project.push(f"{MINE}echo 3 > mine; git commit -qam Later")
    assert paths(project.export(f"{THEIRS}; git merge host/main~")) == ["both", "theirs"]


def test_commits_that_came_from_the_agent_are_the_operators_once_pushed_back(project):
    sh(project.now, THEIRS)
    project.push(f"git pull -q ../now main; {MINE}")
    exported = project.export("git merge host/main; echo 3 > theirs")
    assert paths(exported) == ["theirs"]
    assert lands(project, exported)


def test_the_operator_rewrote_the_commit_at_which_the_clone_began(project):
    project.push("git rm -q gone; echo 2 > mine; git commit -q --amend -am Better")
    exported = project.export(f"{THEIRS}; git rebase --onto host/main @~; git reflog expire --expire=now --all; git gc")
    assert paths(exported) == ["both", "theirs"]
    assert lands(project, exported)


def test_two_branches_of_the_operators_change_one_file(project):
    project.push("git checkout -qb side; sed -i s/^15$/side/ both; git commit -qam Side")
    project.push(f"git checkout -q main; {MINE}")
    exported = project.export(f"{THEIRS}; git merge host/side; git merge host/main")
    assert [line for line in exported.text.splitlines() if line[:1] == b"+" and line[:2] != b"++"] == [
        b"+theirs",
        b"+2",
    ]
    sh(project.top, "git merge side")
    assert lands(project, exported)


def test_from_a_later_snapshot(project):
    project.push(MINE)
    sh(project.now, f"{THEIRS}; git merge host/main")
    project.apply(project.export())
    project.before = shutil.copytree(project.now, project.now.with_name("later"), symlinks=True)
    project.push("echo 3 > mine; git commit -qm Again mine")
    exported = project.export("git merge host/main; echo 3 > theirs")
    assert paths(exported) == ["theirs"]
    assert lands(project, exported)


def test_the_operator_commits_what_was_unsaved_at_the_clone(project):
    for top in (project.top, project.before, project.now):
        sh(top, "echo 2 | tee mine > draft; chmod 664 mine")
    project.push("git add -A; git commit -qm Mine")
    exported = project.export("git reset -q host/main; echo 3 >> mine")
    assert paths(exported) == ["mine"]
    assert lands(project, exported)


def test_a_file_that_the_clone_never_had_is_not_removed(project):
    for top in (project.before, project.now):
        sh(top, "git update-index --skip-worktree .env; rm .env")
    project.push("echo 2 > .env; git commit -qam Mine")
    assert project.export("git merge host/main; rm -f .env").files == 0


def test_files_that_git_converts(project):
    rules = r"printf '*.bat eol=crlf\n*.id ident\n' > .gitattributes; echo '*.bat' > .gitignore"
    files = r"printf 'a\r\nb\r\n' | tee one.bat two.bat > three.bat; echo '$Id$' > a.id"
    project.push(f"{rules}; {files}; git add -Af; git commit -qm Mine; rm a.id; git checkout a.id")
    exported = project.export(r"git merge host/main; printf 'c\r\n' >> two.bat; git rm -q three.bat")
    assert paths(exported) == ["three.bat", "two.bat"]
    assert lands(project, exported)


@pytest.mark.parametrize(("inside", "expected"), [("true", []), ("git submodule update; echo 3 > sub/b", ["sub/b"])])
def test_the_operator_moves_a_submodule(tmp_path, inside, expected):
    library = "git init -qb main ../library; (cd ../library; echo 1 | tee a > b; git add .; git commit -qm One)"
    project = Project(tmp_path, f"{library}; git submodule add ../library sub")
    sh(tmp_path / "library", "echo 2 > a; git commit -qam Two")
    project.push("git -C sub pull; git submodule add ../library other; git commit -qam Mine")
    exported = project.export(f"git merge host/main; {inside}")
    assert (paths(exported), exported.left_out) == (expected, {})


def test_a_clone_that_began_empty(tmp_path):
    project = Project(tmp_path, START)
    sh(tmp_path, "rm -rf before now; mkdir before; git init -qb main now")
    project.push("true")
    exported = project.export(f"git merge host/main; {THEIRS}")
    assert paths(exported) == ["both", "theirs"]
    assert lands(project, exported)


@pytest.mark.parametrize(
    "trick",
    [
        "git update-ref refs/remotes/host/main @; git update-ref refs/keyless/base @",
        "git replace host/main @",
        'echo "$(git rev-parse host/main @)" | xargs > .git/info/grafts',
        "git rev-parse host/main > .git/shallow",
    ],
)
def test_refs_of_the_agents_hide_nothing(project, trick):
    project.push(MINE)
    exported = project.export(f"git merge host/main; {THEIRS}; mkdir -p .git/info; {trick}")
    assert {"both", "theirs"} <= {*paths(exported)}
    assert b"+theirs" in exported.text


@pytest.mark.parametrize("what", ["", "^{tree}", ":both"])
def test_a_forged_object_hides_nothing(project, what):
    project.push(MINE)
    place = "place() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }"
    forge = f"{place}; cp -f $(place '@{what}') $(place 'host/main{what}')"
    exported = project.export(f"git merge host/main; git checkout -q --detach; {THEIRS}; {forge}; git branch -D main")
    assert b"+theirs" in exported.text
    assert "cannot be read in the sandbox" in exported.notes[0]


def test_undoing_the_operators_commits_is_the_agents_work(project):
    project.push(MINE)
    exported = project.export("git merge -s ours host/main")
    assert {"mine", "gone", "logo"} <= {*paths(exported)}
    assert lands(project, exported)


def test_a_pack_with_holes_does_not_fill_the_hosts_disk(project):
    project.push(MINE)
    exported = project.export(f"git merge host/main; {THEIRS}; truncate -s 8T .git/objects/pack/pack-a.pack")
    assert b"+theirs" in exported.text
    assert "has no room" in exported.notes[0]
