"""`make demo` on a fresh host, as an ordinary user with sudo, and its removal."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.provider import ANSWER

CHECKOUT = Path(__file__).resolve().parents[2]
COPY = Path("/home/newcomer/keyless")
PROVIDER_PORT, KEY = 9100, "provider-secret-for-the-demo"

pytestmark = pytest.mark.skipif(
    not Path("/run/keyless-test-host").exists(), reason="It needs a test host: `make test-demo`."
)


def as_newcomer(command, directory=COPY, **variables):
    # Certificate settings pass through sudo, for machines behind a TLS-inspecting proxy.
    env = {name: value for name, value in os.environ.items() if "CERT" in name or "CA_BUNDLE" in name}
    env |= {"HOME": str(COPY.parent), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", **variables}
    options = {"user": "newcomer", "group": "newcomer", "umask": 0o077, "stdin": subprocess.DEVNULL}
    return subprocess.run(shlex.split(command), cwd=directory, env=env, capture_output=True, text=True, **options)


@pytest.fixture(scope="module", autouse=True)
def newcomer():
    script = """
        command -v sudo || { apt-get -qq update; apt-get -qq install sudo; }
        useradd --create-home --user-group newcomer
        echo 'Defaults:newcomer env_keep += "*CERT* *CA_BUNDLE"' > /etc/sudoers.d/newcomer
        echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >> /etc/sudoers.d/newcomer
        mkdir "$1"
        git -c safe.directory='*' ls-files -zco --exclude-standard | tar --null -T - -c | tar -C "$1" -x
        chown -R newcomer: "$1"
    """
    subprocess.run(["sh", "-ec", script, "sh", COPY], cwd=CHECKOUT, check=True)


@pytest.fixture
def provider_log(tmp_path):
    log = tmp_path / "provider.jsonl"
    command = [sys.executable, "-m", "tests.support.provider", "--port", str(PROVIDER_PORT), "--log", log]
    with subprocess.Popen(command, cwd=CHECKOUT) as process:
        yield log
        process.kill()


def succeeds(command, directory=COPY, **variables):
    done = as_newcomer(command, directory, **variables)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    return done


def test_the_demo_answers_refuses_serves_a_project_and_is_removed_without_a_trace(provider_log):
    assert "ANTHROPIC_API_KEY" in as_newcomer("make demo PROVIDER=anthropic").stderr
    demo = succeeds("make demo")
    assert "\nSay hello from inside a sandbox.\n" in demo.stdout
    assert "Refused by the keyless gate: unlisted.invalid:80" in demo.stdout

    first, second = (COPY.with_name(name) for name in ("first project", "second project"))
    for project in (first, second):
        succeeds(f"git init -q '{project}'")
    assert succeeds("keyless here -- deno-agent Again", first).stdout == "Again\n"

    stand_in = {"ANTHROPIC_API_KEY": KEY, "KEYLESS_DEMO_API_BASE": f"http://127.0.0.1:{PROVIDER_PORT}"}
    demo = succeeds("make demo PROVIDER=anthropic", **stand_in)
    assert ANSWER in demo.stdout
    command = demo.stdout.partition("In a project:")[2].splitlines()[0].strip()
    assert command == "keyless here -- claude"
    worked = succeeds(f"{command} -p '[run echo by-claude | tee made.txt]'", second)
    assert "Tool said: by-claude" in worked.stdout
    assert KEY in provider_log.read_text()
    assert not (second / "made.txt").exists()
    succeeds(shlex.join(["sh", "-c", worked.stderr.partition("To get the work back: `")[2].split("`")[0]]), second)
    assert (second / "made.txt").read_text() == "by-claude\n"
    assert ANSWER in succeeds(f"{command} -p hello", first).stdout

    Path("/etc/keyless/sandboxes/real-work").mkdir()
    assert "a deployment that the demo would replace" in as_newcomer("make demo").stderr
    Path("/etc/keyless/sandboxes/real-work").rmdir()

    discard = "-e workstation_sandbox_discard_work=true -e keyless_proxy_discard_database=true"
    succeeds(f"{demo.stdout.partition('Remove it:')[2]} {discard}")
    assert [
        root
        for root in ("/etc", "/opt", "/run", "/var/lib", "/var/log", "/usr/local/bin")
        if Path(root, "keyless").exists()
    ] == []
    assert "keyless.sandbox" not in Path("/etc/passwd").read_text()
