"""git-remote-keyless as an ordinary user runs it: through sudo, and through a real sshd."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import day, exchange
from tests.support.deployment import WORK, inside, keyless, site
from tests.support.ssh_server import ssh_to_this_host
from tests.support.world import ACCOUNT, HOME, as_operator

SOURCE = HOME / "exchange é"
SANDBOX = {"name": "exchange", "agent": "shell", "models": [], "workspace": str(SOURCE)}
HOST = day.Host(lambda script: subprocess.run(["sh", "-c", script], input="", capture_output=True, text=True))


def operator(script, directory=SOURCE):
    try:
        return as_operator("sh", "-ec", f"exec 2>&1; PATH=/usr/local/bin:$PATH\n{script}", cwd=directory)
    except subprocess.CalledProcessError as error:
        pytest.fail(f"{script}\n{error.stdout}")


@pytest.fixture(scope="module", autouse=True)
def sandbox():
    operator(exchange.SOURCE.format(path=shlex.quote(str(SOURCE))), HOME)
    rule = Path("/etc/sudoers.d/keyless-commits")
    rule.write_text(f"{ACCOUNT} ALL=(root) NOPASSWD: /usr/local/bin/keyless\n")
    site(SANDBOX)
    yield
    rule.unlink()
    site({**SANDBOX, "state": "absent", "discard": True})


def test_commits_go_both_ways():
    exchange.walk(HOST, "exchange", operator)


def test_files_of_lfs_go_along():
    operator("git lfs install --local; git lfs track '*.bin'; seq 900 | tee kept.bin > changed.bin; git add -A")
    assert "GIT_LFS_SKIP_PUSH=1" in operator("git commit -qm Large; ! git push keyless::exchange")
    operator("GIT_LFS_SKIP_PUSH=1 git push keyless::exchange")
    work = "git merge -q host/main; echo 901 >> changed.bin; git commit -qam Larger; tail -1 kept.bin"
    assert inside("exchange", f"git lfs install --local >/dev/null; {work}") == "900\n"
    for applying in ("| git apply", "--raw | git --git-dir=/dev/null apply"):
        operator(f"keyless export exchange {applying}; test $(tail -1 changed.bin) = 901; git checkout .; git clean -f")
    assert "pointers" not in operator("git fetch keyless::exchange; git merge keyless/exchange/main; git lfs fsck")
    assert (SOURCE / "changed.bin").read_text().endswith("900\n901\n")


def test_a_machine_without_keyless_goes_through_ssh(tmp_path):
    laptop = HOME / "laptop"
    with ssh_to_this_host(laptop, tmp_path) as ssh:
        script = f"""
            {ssh} 127.0.0.1 /usr/local/bin/keyless git --helper > bin/git-remote-keyless; chmod +x bin/*
            export PATH=$PWD/bin:/usr/bin:/bin GIT_LFS_SKIP_PUSH=1 GIT_SSH_COMMAND='{ssh}'
            git clone -q keyless::{ACCOUNT}@127.0.0.1/exchange copy; cd copy
            git commit -q --allow-empty -m 'From afar'; git push keyless::127.0.0.1/exchange HEAD:afar
            git fetch keyless::127.0.0.1/exchange
        """
        assert "-> keyless/exchange@127.0.0.1/main" in operator(script, laptop)
    assert inside("exchange", "git log -1 --format=%s host/afar") == "From afar\n"


def test_a_clone_of_the_first_release_gets_its_mark():
    for tree in ("workspace", "snapshots/baseline/workspace"):
        (WORK / "exchange" / tree / ".git/refs/keyless/base").unlink()
    first = operator("git rev-list --max-parents=0 HEAD")
    assert keyless("git", "exchange", "base").stdout == first
    operator("git push --no-verify keyless::exchange HEAD:marking")
    assert inside("exchange", "git rev-parse keyless/base") == first


def test_workspaces_that_take_no_commits():
    assert "is not the top of a git repository" in operator("! git fetch keyless::deno")
    assert "There is no sandbox 'nope'" in operator("! git fetch keyless::nope")
    refusal = (
        "git init -q other; cd other; git fetch keyless::reader; ! git push keyless::reader FETCH_HEAD:refs/heads/a"
    )
    said = operator(refusal)
    assert ("-> keyless/reader/" in said, "read-only" in said) == (True, True)
