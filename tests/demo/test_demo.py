"""`make demo` on a fresh host, as an ordinary user with sudo, and its removal."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
COPY = Path("/home/newcomer/keyless")

pytestmark = pytest.mark.skipif(
    not Path("/run/keyless-test-host").exists(), reason="It needs a test host: `make test-demo`."
)


def as_newcomer(command):
    # Certificate settings pass through sudo, for machines behind a TLS-inspecting proxy.
    env = {name: value for name, value in os.environ.items() if "CERT" in name or "CA_BUNDLE" in name}
    env |= {"HOME": str(COPY.parent), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    options = {"user": "newcomer", "group": "newcomer", "umask": 0o077, "stdin": subprocess.DEVNULL}
    return subprocess.run(shlex.split(command), cwd=COPY, env=env, capture_output=True, text=True, **options)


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


def test_the_demo_answers_refuses_and_is_removed_without_a_trace():
    assert "ANTHROPIC_API_KEY" in as_newcomer("make demo PROVIDER=anthropic").stderr
    demo = as_newcomer("make demo")
    assert demo.returncode == 0, demo.stdout[-5000:] + demo.stderr
    assert "\nSay hello from inside a sandbox.\n" in demo.stdout
    assert "Refused by the keyless gate: unlisted.invalid:80" in demo.stdout

    Path("/etc/keyless/sandboxes/real-work").mkdir()
    assert "a deployment that the demo would replace" in as_newcomer("make demo").stderr
    Path("/etc/keyless/sandboxes/real-work").rmdir()

    discard = "-e workstation_sandbox_discard_work=true -e keyless_proxy_discard_database=true"
    teardown = as_newcomer(f"{demo.stdout.partition('Remove it:')[2]} {discard}")
    assert teardown.returncode == 0, teardown.stdout[-5000:]
    assert [
        root
        for root in ("/etc", "/opt", "/run", "/var/lib", "/var/log", "/usr/local/bin")
        if Path(root, "keyless").exists()
    ] == []
    assert "keyless.sandbox" not in Path("/etc/passwd").read_text()
