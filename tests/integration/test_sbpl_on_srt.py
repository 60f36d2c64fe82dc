"""The SBPL model on a profile that this project did not write, and that is known to work on Macs."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.sbpl import Profile, audit

pytestmark = pytest.mark.without_proxy

SRT = Path(os.environ.get("KEYLESS_TEST_SRT", "/opt/keyless/tools/srt/node_modules/@anthropic-ai/sandbox-runtime"))
NODE = os.environ.get("KEYLESS_TEST_NODE", "/opt/keyless/runtimes/node/bin/node")
GENERATE = """
const [generator, project, options] = process.argv.slice(1);
const { wrapCommandWithSandboxMacOS } = await import(generator);
process.cwd = () => project;
console.log(wrapCommandWithSandboxMacOS(JSON.parse(options)));
"""
HOME, SITE, TMP = "/Users/me", "/Users/me/my site", "/private/tmp/claude"


def generate(**changes):
    assert json.loads((SRT / "package.json").read_text())["version"] == "0.0.84", "the verdicts are this release's"
    options = {
        "command": "true",
        "needsNetworkRestriction": True,
        "httpProxyPort": 3128,
        "allowPty": True,
        "readConfig": {"denyOnly": [f"{HOME}/.ssh"], "allowWithinDeny": [f"{HOME}/.ssh/known_hosts"]},
        "writeConfig": {"allowOnly": [SITE, TMP], "denyWithinAllow": [f"{SITE}/conf/prod.json"]},
        **changes,
    }
    generator = (SRT / "dist/sandbox/macos-sandbox-utils.js").absolute().as_uri()
    command = [NODE, "--input-type=module", "-e", GENERATE, generator, SITE, json.dumps(options)]
    words = shlex.split(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    return Profile(words[words.index("-p") + 1])


@pytest.fixture(scope="module")
def profile():
    return generate()


@pytest.mark.parametrize(
    ("operation", "path", "expected"),
    [
        ("file-read-data", f"{HOME}/Documents/a", True),
        ("file-read-data", f"{HOME}/.ssh/id_ed25519", False),
        ("file-read-data", f"{HOME}/.ssh/known_hosts", True),
        ("file-write-data", f"{HOME}/Documents/a", False),
        ("file-write-unlink", f"{SITE}/a.py", True),
        ("file-write-data", f"{SITE}/conf/prod.json", False),
        ("file-write-create", f"{SITE}/conf/dev.json", True),
        ("file-write-unlink", f"{SITE}/conf", False),
        ("file-write-create", f"{SITE}/vendor/.git/hooks/pre-commit", False),
    ],
)
def test_files(profile, operation, path, expected):
    assert profile.allows(operation, path=path) is expected


def test_network(profile):
    assert profile.allows("network-outbound", remote="tcp:127.0.0.1:3128")
    assert not profile.allows("network-outbound", remote="tcp:192.0.2.1:3128")
    assert not profile.allows("network-outbound", remote="tcp:127.0.0.1:11434")
    assert generate(allowLocalBinding=True).allows("network-outbound", remote="tcp:127.0.0.1:11434")


def test_programs_start(profile):
    # srt does without FSEvents, configd and cfprefsd, and without the sysctl hw.model.
    # Writing to devices is granted by its caller, not by the generator.
    assert audit.unmet_needs(profile, SITE, TMP, 3128) == {"other services", "sysctls", "devices"}
    assert "terminal" in audit.unmet_needs(generate(allowPty=False), SITE, TMP, 3128)


def test_the_routes_that_srt_closes(profile):
    assert set(audit.routes(HOME, SITE, 3128)) - audit.open_routes(profile, HOME, SITE, 3128) == {
        *("renames", "git hooks and config", "files run later", "unix sockets", "dns", "environment by sysctl"),
        *("signals", "other hosts", "other local ports"),
    }
