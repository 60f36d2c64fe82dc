"""What a sandbox can read, write and use up."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.deployment import WORK, all_keys, attempt, chat_request, inside, keyless, running
from tests.support.world import HOME, LIVE, SITE, as_operator

# It lists every key-shaped string, so that no key has to enter the sandbox as a pattern.
SEARCH = r"""
    shape='sk-[A-Za-z0-9_-]{16,}|provider-secret-[a-z]+'
    env | grep -aoE "$shape" || true
    cat /proc/[0-9]*/{cmdline,environ} 2>/dev/null | grep -aoE "$shape" || true
    places=$(ls -d /* | grep -vxE "/(proc|dev|sys|$1)")
    rg --no-messages --no-filename --only-matching -uuu --text "$shape" $places || true
"""


def test_nothing_readable_holds_a_key():
    planted = "sk-planted0123456789abcdef"
    # /usr is the host's own, read-only, and can be tens of gigabytes. What a run put there is searched below.
    inside("claude", 'echo "$1" > ~/planted', planted)
    found = inside("claude", SEARCH, "usr|bin|sbin|lib.*")
    inside("claude", "rm ~/planted")
    assert planted in found
    assert [key for key in all_keys() if key in found] == []


def test_what_changed_under_usr_holds_no_key():
    command = ["find", "/usr", "-xdev", "-type", "f", "-cnewer", "/run/keyless-test-host", "-print0"]
    changed = subprocess.check_output(command).split(b"\0")[:-1]
    assert b"/usr/local/bin/keyless" in changed
    keys = [key.encode() for key in all_keys()]
    assert [path for path in changed if any(map(Path(os.fsdecode(path)).read_bytes().__contains__, keys))] == []


def test_no_command_line_on_the_host_holds_a_key_or_a_secret():
    with running("builder", "sh", "-c", "echo $GIT_TOKEN; read line") as session:
        assert session.stdout.readline() == "forge-token-for-tests\n"
        listing = subprocess.check_output(["ps", "-ewwo", "args"], text=True)
    assert "enter.main" in listing
    assert [secret for secret in (*all_keys(), "forge-token-for-tests") if secret in listing] == []


def test_no_reply_of_the_proxy_holds_a_key():
    replies = [
        keyless("run", "reader", "--", "curl", "-si", *chat_request(model=model)).stdout
        for model in ("claude-test", "gpt-test", "none")
    ]
    assert [reply.split()[1] for reply in replies] == ["200", "403", "403"]
    assert [key for key in all_keys() if key in "".join(replies)] == []


def test_the_hosts_private_files_are_not_there_even_for_the_operators_uid():
    assert int(inside("reader", "id -u")) == HOME.stat().st_uid
    assert as_operator("cat", "site/link") == "operator-private-note\n"
    paths = [
        HOME / "note.txt",
        "link",
        "/etc/keyless/proxy/master.key",
        "/etc/keyless/gate/squid.conf",
        WORK / "claude",
    ]
    script = 'for path; do test -e "$path" && echo "$path"; done; true'
    assert inside("reader", script, "index.html", *paths) == "index.html\n"


def test_the_environment_is_clean_and_declared_text_arrives_unchanged():
    result = keyless("run", "builder", "--", "env", "-0", env={**os.environ, "ANTHROPIC_API_KEY": "operators-own"})
    environment = dict(item.split("=", 1) for item in result.stdout.split("\0")[:-1])
    assert "operators-own" not in result.stdout
    assert environment["AWKWARD"] == "a b'c\"d$(id)`id`\\ %n ; #\nsecond line é"
    assert "GIT_TOKEN" in environment
    assert "GIT_TOKEN" not in inside("claude", "env")


def test_a_home_is_private_and_lasts():
    inside("gemini", "echo mine > ~/note; echo passing > /tmp/note")
    assert inside("gemini", "cat ~/note; ls /tmp/note 2>/dev/null || true") == "mine\n"
    assert attempt("codex", "cat ~/note").returncode == 1


def test_a_clone_leaves_out_secrets_and_its_changes_stay_inside():
    assert inside("claude", "ls -A . api | xargs") == ".: .env.example .git api index.html link api:\n"
    assert attempt("claude", "grep -rE 'dotenv-secret|remote-secret|header-secret' .").returncode == 1
    assert inside("claude", "git remote get-url origin") == "https://git.test/project.git\n"
    changed = inside(
        "claude", "date +%N > index.html; git add -A; git commit -qm Change; git show --name-only --format="
    )
    assert changed == "index.html\n"
    assert (SITE / "index.html").read_text() == "hello\n"
    assert "remote-secret" in (SITE / ".git/config").read_text()


def test_ro_can_be_read_but_not_written():
    assert inside("reader", "cat index.html") == "hello\n"
    assert "Read-only file system" in attempt("reader", "touch new").stderr
    assert inside("builder", "test -s /mnt/ca.crt; findmnt -no OPTIONS /mnt/ca.crt | tail -1").startswith("ro,")


def test_rw_writes_through_as_the_owner_but_guards_git():
    inside("writer", "date +%N > new.txt; git add new.txt; git commit -qm Change")
    assert {path.lstat().st_uid for path in LIVE.rglob("*")} == {HOME.stat().st_uid}
    assert as_operator("git", "log", "-1", "--format=%an", cwd=LIVE) == "writer (agent)\n"
    config = (LIVE / ".git/config").read_text()
    for forbidden in (
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "mv .git moved",
        "mv .git/hooks moved",
    ):
        assert attempt("writer", forbidden).returncode != 0, forbidden
    assert (LIVE / ".git/config").read_text() == config
    assert sorted(path.name for path in LIVE.iterdir()) == [
        ".env",
        ".env.example",
        ".git",
        ".npmrc",
        "api",
        "index.html",
        "link",
        "new.txt",
    ]


def test_a_redirect_of_the_operators_git_is_undone():
    result = attempt("writer", "echo elsewhere > .git/commondir")
    assert "git was redirected" in result.stderr
    assert as_operator("git", "rev-parse", "--git-common-dir", cwd=LIVE) == ".git\n"
    assert attempt("writer", "git status").stderr == ""


def test_limits_hold():
    allocate = "/usr/bin/python3 -c 'import sys; data = b\"x\" * (int(sys.argv[1]) << 20)' $1"
    assert attempt("reader", allocate, 200).returncode == 0
    assert attempt("reader", allocate, 700).returncode == 137
    assert attempt("deno", allocate, 700).returncode == 0
    start = "sh -c 'for each in $(seq $0); do sleep 60 & done' $1"
    assert attempt("reader", start, 20).returncode == 0
    assert "Cannot fork" in attempt("reader", start, 70).stderr
    assert inside("reader", "ulimit -Hn") == "256\n"


def test_a_source_that_became_a_link_stops_the_start():
    moved = SITE.with_name("moved")
    SITE.rename(moved)
    SITE.symlink_to("/etc/keyless")
    try:
        result = attempt("reader", "ls")
    finally:
        SITE.unlink()
        moved.rename(SITE)
    assert (result.returncode, "symbolic link" in result.stderr) == (125, True)
    assert attempt("reader", "ls").returncode == 0


def test_the_sandboxs_settings_satisfy_srts_own_schema_with_no_key_dropped():
    check = """
        const srt = "/opt/keyless/tools/srt/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js";
        const { SandboxRuntimeConfigSchema } = await import(srt);
        import { readFileSync } from "node:fs";
        const given = JSON.parse(readFileSync("/run/keyless/session/srt.json"));
        console.log(JSON.stringify([given, SandboxRuntimeConfigSchema.parse(given)]));
    """
    given, understood = json.loads(
        inside("writer", '/opt/keyless/runtimes/node/bin/node --input-type=module -e "$1"', check)
    )
    assert given == understood
    assert "/workspace/.git/hooks" in understood["filesystem"]["denyWrite"]
