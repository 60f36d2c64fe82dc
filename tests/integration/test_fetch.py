"""`keyless fetch` as an ordinary user runs it, after real tasks: through sudo, and through a real sshd."""

import json
import pwd
import subprocess
from pathlib import Path

import pytest

from tests.support import exchange, gh, tasks
from tests.support.deployment import keyless, site
from tests.support.ssh_server import ssh_to_this_host
from tests.support.terminal import Terminal
from tests.support.world import ACCOUNT, HOME, as_operator

TOP = HOME / "fetching"
SOURCE, BIN = TOP / "site é", TOP / "bin"
SANDBOX = {"name": "fetched", "agent": "shell", "workspace": str(SOURCE), "copies": 1, "setup": ["echo 1 > made"]}
SETTINGS = f"export PATH={BIN}:/usr/local/bin:$PATH GH_TOKEN=mine"
WORK = """
echo 2 > theirs; git commit -qm 'Say é' theirs
seq 900 > large.bin; mkdir -p .github/workflows; touch .github/workflows/a
"""
STATE = "cat .git/HEAD; cksum .git/index mine theirs; ls -A"


def operator(script, directory=SOURCE):
    try:
        return as_operator("sh", "-ec", f"exec 2>&1; {SETTINGS}\n{script}", cwd=directory)
    except subprocess.CalledProcessError as error:
        pytest.fail(f"{script}\n{error.stdout}")


@pytest.fixture(scope="module")
def name():
    """Of a task that has ended."""
    operator(f"mkdir -p {BIN}; git init -q --bare {TOP}/forge.git", HOME)
    operator(
        exchange.SOURCE.format(path=f"'{SOURCE}'")
        + f"git remote set-url origin file://{TOP}/forge.git; git lfs install --local; git lfs track '*.bin'\n"
        "echo A=1 > .env; git add -A; git commit -qm Second; git push -q origin main; echo A=secret | tee .env > mine",
        HOME,
    )
    gh.install(BIN)
    rule = Path("/etc/sudoers.d/keyless-fetch")
    rule.write_text(f"{ACCOUNT} ALL=(root) NOPASSWD: /usr/local/bin/keyless\n")
    site(SANDBOX)
    started = tasks.start("fetched", WORK)
    assert tasks.ended(started)["outcome"] == "done"
    yield started
    tasks.clear("fetched")
    site({**SANDBOX, "state": "absent", "discard": True})
    rule.unlink()
    subprocess.run(["rm", "-rf", TOP], check=True)


def test_the_branch_has_only_the_agents_work_and_is_the_users_own(name):
    before = operator(STATE)
    report = json.loads(operator(f"sudo keyless fetch {name} --json"))
    assert report["files"] == {"theirs": "changed", "large.bin": "added", ".github/workflows/a": "added"}
    assert report["branch"]["runs_by_itself"] == {".github/workflows/a": "CI"}
    assert operator(f"git log --format=%s main..keyless/{name}") == f"What {name} left uncommitted\nSay é\n"
    assert "already has" in operator(f"keyless fetch {name}")
    assert (operator(STATE), operator(f"find . ! -user {ACCOUNT}")) == (before, "")
    assert operator(f"git cat-file --filters keyless/{name}:large.bin | tail -1") == "900\n"


def test_sudo_gives_no_way_into_roots_repository(name):
    operator("git bundle create -q ../main.bundle main")
    subprocess.run(["git", "clone", "-qnb", "main", "main.bundle", "roots"], cwd=TOP, check=True)
    assert "no git repository that you can use" in operator(f"! sudo keyless fetch {name}", TOP / "roots")
    assert keyless("fetch", name, cwd=TOP / "roots", env={"PATH": "/usr/local/bin:/usr/bin:/bin"}).returncode == 0


def test_a_pull_request_waits_for_a_yes(name):
    assert "Nothing was pushed" in operator(f"! keyless fetch {name} --pr")
    assert operator("git ls-remote origin 'keyless/*'") == ""
    terminal = Terminal(
        "runuser", "-u", ACCOUNT, "--", "sh", "-c", f"{SETTINGS}; cd '{SOURCE}'; keyless fetch {name} --pr"
    )
    terminal.expect(".github/workflows/a")
    terminal.expect("[y/N]")
    terminal.type("y\n")
    terminal.expect(gh.URL)
    assert terminal.process.wait() == 0
    assert operator("git ls-remote origin 'keyless/*' | cut -f1") == operator(f"git rev-parse keyless/{name}")
    assert [call["uid"] for call in gh.creations(BIN)] == [pwd.getpwnam(ACCOUNT).pw_uid]


def test_a_running_task_is_refused_and_a_cancelled_or_recycled_one_is_not(name):
    later = tasks.start_lingering("fetched")
    assert "still running" in operator(f"! keyless fetch {later}")
    keyless("cancel", later)
    operator(f"keyless fetch {later}")
    assert operator(f"git show keyless/{later}:work.txt") == "so far\n"
    assert "There is no task" in operator("! keyless fetch fetched-0")
    assert not tasks.has_copy(name)
    assert "again has the work" in operator(f"keyless fetch {name} --branch again")


def test_a_machine_without_keyless_goes_through_ssh(name, tmp_path):
    with ssh_to_this_host(TOP / "laptop", tmp_path) as ssh:
        script = f"""
            {ssh} 127.0.0.1 /usr/local/bin/keyless fetch --program > keyless-fetch; chmod +x keyless-fetch
            export GIT_SSH_COMMAND='{ssh}'; git clone -qb main ../forge.git copy; cd copy
            ../keyless-fetch {ACCOUNT}@127.0.0.1/{name}; git show keyless/{name}:theirs
        """
        assert operator(script, TOP / "laptop").endswith("(CI)\n2\n")
