"""git-remote-keyless between two real repositories. A script takes the place of ssh and of the sandbox's host."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import git_helper

from tests.support.exporting import GIT, sh

URL = "keyless::me@box/alpha"
PLACE = "keyless/alpha@box"
# Its words are the host, and then `keyless git NAME SERVICE COMMIT...` as one.
SSH = """#!/bin/sh
echo "$@" >> {top}/asked; set -- $2; cd {top}/inside; unset GIT_DIR GIT_CONFIG_PARAMETERS
[ ! -e ../says ] || cat ../says >&2
[ ! -e ../lists ] || {{ cat ../lists; read nothing; exit 0; }}
exec git $4 .
"""
COMMIT = "date +%N >> file; git add file; git commit -qm"


class Pair:
    def __init__(self, top, options=""):
        self.top, self.mine, self.inside = top, top / "my project é", top / "inside"
        sh(top, f"git init -qb main {options} inside; cd inside; {COMMIT} First; git remote add origin none")
        sh(self.inside, f"cp -R . '{self.mine}'")
        source = Path(git_helper.__file__).read_text()
        helper = f"#!{sys.executable} -IS\n{source}\nsys.exit(main(sys.argv[1:]))\n"
        for name, text in {"git-remote-keyless": helper, "ssh": SSH.format(top=top)}.items():
            (top / name).write_text(text)
            (top / name).chmod(0o755)

    def git(self, *words, succeeds=True, cwd=None):
        env = {**os.environ, **GIT, "GIT_ALLOW_PROTOCOL": "keyless", "PATH": f"{self.top}:{os.environ['PATH']}"}
        done = subprocess.run(["git", *words], cwd=cwd or self.mine, env=env, capture_output=True, timeout=120)
        said = (done.stdout + done.stderr).decode()
        assert (done.returncode == 0) == succeeds, said
        assert "Traceback" not in said
        return said

    def refs(self):
        return self.git("for-each-ref", "--format=%(refname:short)").split()


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


@pytest.mark.parametrize("kind", ["sha1", "sha256"])
def test_commits_go_both_ways_with_the_plain_commands(tmp_path, kind):
    pair = Pair(tmp_path, f"--object-format={kind}")
    sh(pair.inside, f"{COMMIT} 'The agent says é'; echo unsaved >> file")
    assert f"-> {PLACE}/main" in pair.git("fetch", URL)
    assert pair.git("log", "--format=%s", f"main..{PLACE}/main") == "The agent says é\n"
    assert pair.git("rev-parse", "FETCH_HEAD") == sh(pair.inside, "git rev-parse HEAD")
    state = "git rev-parse HEAD; git status --short; cat file"
    before = sh(pair.inside, state)
    sh(pair.mine, f"{COMMIT} Mine")
    assert "main -> host/main" in pair.git("push", URL)
    assert (sh(pair.inside, state), sh(pair.inside, "git log -1 --format=%s host/main")) == (before, "Mine\n")
    asked = f"me@box /usr/local/bin/keyless git alpha receive-pack {pair.git('rev-parse', 'HEAD')}"
    assert (tmp_path / "asked").read_text().endswith(asked)
    assert "up-to-date" in pair.git("push", URL)


def test_every_branch_comes_though_git_has_the_one_that_is_checked_out(pair):
    sh(pair.inside, f"git checkout -qb a; {COMMIT} Side; git checkout -q main")
    pair.git("fetch", URL, cwd=pair.mine / ".git/refs")
    assert pair.refs() == ["main", f"{PLACE}/a", f"{PLACE}/main"]
    assert "is up to date" in pair.git("fetch", URL)
    sh(pair.inside, "git branch -m a a/b; git commit -q --amend -m Other")
    assert pair.git("fetch", "--quiet", URL) == ""
    assert pair.refs() == ["main", f"{PLACE}/a/b", f"{PLACE}/main"]
    assert pair.git("log", "--format=%s", f"{PLACE}/main") == "Other\n"


def test_a_named_remote_and_a_clone_are_as_usual(pair):
    sh(pair.inside, f"git checkout -qb work; {COMMIT} Work")
    pair.git("remote", "add", "-f", "alpha", URL)
    assert [ref for ref in pair.refs() if ref not in ("alpha", "alpha/HEAD")] == ["main", "alpha/main", "alpha/work"]
    sh(pair.mine, f"{COMMIT} Mine")
    pair.git("push", "alpha", "main")
    assert pair.git("log", "-1", "--format=%s", "alpha/main") == "First\n"
    pair.git("clone", URL, "copy", cwd=pair.top)
    assert sh(pair.top / "copy", "git branch --show-current; git log -1 --format=%s") == "work\nWork\n"
    assert "refs/heads/work" in pair.git("ls-remote", URL, cwd="/")


def test_no_tag_or_other_ref_is_planted(pair):
    others = (
        "for ref in notes/commits replace/$(git rev-parse @~) remotes/origin/main; do git update-ref refs/$ref @; done"
    )
    sh(pair.inside, f"{COMMIT} Work; git tag v1; git tag -am Signed v2; {others}")
    mine = pair.git("rev-parse", "main")
    pair.git("fetch", "--tags", URL)
    pair.git("fetch", URL, "refs/*:refs/all/*")
    assert (pair.refs(), pair.git("rev-parse", "main")) == (["all/heads/main", "main", f"{PLACE}/main"], mine)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [(".GIT", "text", "hasDotgit"), (".gitmodules", r'[submodule "a"]\nurl = -option', "gitmodulesUrl")],
)
def test_a_bad_object_is_refused_whatever_the_settings_and_again_the_next_time(pair, name, content, complaint):
    tree = f"printf '100644 blob %s\\t{name}\\n' $(printf '{content}\\n' | git hash-object -w --stdin) | git mktree"
    sh(pair.inside, f"git update-ref HEAD $(git commit-tree -p HEAD -m Bad $({tree}))")
    sh(pair.mine, f"git config fetch.fsckObjects false; git config fetch.fsck.{complaint} ignore")
    objects = sh(pair.mine, "find .git/objects")
    for words in (
        ["fetch", URL],
        ["-c", "transfer.fsckObjects=false", "fetch", URL],
        ["remote", "add", "-f", "a", URL],
    ):
        assert complaint in pair.git(*words, succeeds=False)
    assert (pair.refs(), sh(pair.mine, "find .git/objects")) == (["main"], objects)


def test_the_sandboxs_text_does_not_steer_the_terminal(pair):
    (pair.top / "says").write_bytes(b"early\x1b]0;title\x07\r\xff\n")
    hook = r"printf '#!/bin/sh\nprintf \"hook\\\\033[2J\"; exit 1' > .git/hooks/pre-receive; chmod +x .git/hooks/*"
    sh(pair.inside, hook.replace('\\"', '"') + "; git branch 'a\x9b2J'; git branch 'é'")
    sh(pair.mine, f"{COMMIT} Mine")
    said = pair.git("fetch", URL) + pair.git("push", URL, succeeds=False)
    assert said.replace("\n", "").isprintable()
    for text in (r"early\x1b]0;title\x07\x0d\xff", r"hook\x1b[2J", r"left out the branch a\xc2\x9b2J", "hook declined"):
        assert text in said
    assert pair.refs() == ["main", f"{PLACE}/main", f"{PLACE}/é"]


def test_a_forged_list_moves_nothing_of_the_users(pair):
    sh(pair.mine, f"{COMMIT} Mine")
    old, mine = pair.git("rev-parse", "@~", "@").split()
    names = ["HEAD\0symref=HEAD:refs/tags/v1", "refs/heads/../../../heads/main", "refs/heads/a b", "refs/heads/fine"]
    lines = [f"{old} {name}\n".encode() for name in names]
    (pair.top / "lists").write_bytes(b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + b"0000")
    pair.git("fetch", URL)
    assert (pair.refs(), pair.git("rev-parse", "main").strip()) == (["main", f"{PLACE}/fine"], mine)


def test_the_other_forms_of_a_push(pair):
    def there():
        return sh(pair.inside, "git for-each-ref --format='%(refname:short) %(subject)'").splitlines()

    sh(pair.mine, f"{COMMIT} Mine; git tag v1; git notes add -m Note")
    pair.git("push", "--dry-run", URL)
    assert (there(), (pair.top / "asked").read_text().split()[-1]) == (["main First"], "receive-pack")
    pair.git("push", URL, "main", "HEAD:refs/heads/other", "v1")
    sh(pair.mine, "git commit -q --amend -m Better")
    assert "rejected" in pair.git("push", URL, succeeds=False)
    pair.git("push", "--force", URL, "main", ":other")
    assert "only branches and tags" in pair.git("push", URL, "refs/notes/commits", succeeds=False)
    assert there() == ["main First", "host/main Better", "v1 Mine"]


def test_two_shallow_copies_exchange_commits(pair):
    sh(pair.inside, f"{COMMIT} Second")
    sh(pair.top, f"git clone -q --depth 1 file://$PWD/inside s; rm -r inside '{pair.mine}'; cp -R s inside")
    (pair.top / "s").rename(pair.mine)
    sh(pair.inside, f"{COMMIT} Work")
    sh(pair.mine, f"{COMMIT} Mine")
    pair.git("fetch", URL)
    pair.git("push", URL)
    assert pair.git("log", "--format=%s", f"{PLACE}/main") == "Work\nSecond\n"
    assert sh(pair.inside, "git log --format=%s host/main") == "Mine\nSecond\n"


def test_mistakes_are_named(pair):
    for address in ("", "-oProxyCommand=id/alpha", "box/a b", "a/b/c"):
        assert "Write keyless::NAME or" in pair.git("fetch", f"keyless::{address}", succeeds=False)
    assert not (pair.top / "asked").exists()
    sh(pair.inside, "rm -rf .git; git init -q")
    assert "has no commits yet" in pair.git("fetch", URL, succeeds=False)
    pair.git("push", URL)


def test_from_a_linked_worktree_of_a_repository_without_a_remote(pair):
    sh(pair.mine, f"git remote remove origin; git worktree add -q ../linked; cd ../linked; {COMMIT} Mine")
    pair.git("push", URL, "HEAD", cwd=pair.top / "linked")
    sh(pair.inside, f"git merge -q host/linked; {COMMIT} Work")
    pair.git("pull", "--ff-only", URL, cwd=pair.top / "linked")
    assert pair.git("log", "--format=%s", "linked") == "Work\nMine\nFirst\n"
    # git advises this.
    pair.git("push", "--set-upstream", URL, "main")
    assert sh(pair.inside, "git log --format=%s host/main") == "First\n"
