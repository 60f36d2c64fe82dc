"""What claude_code_settings writes, against the types that Claude Code publishes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.in_process import call_module

pytestmark = pytest.mark.without_proxy

NODE = Path(os.environ.get("KEYLESS_TEST_NODE", "/opt/keyless/runtimes/node/bin/node"))
# The published types admit any further key in several places, which is how a misplaced one gets by.
PREAMBLE = """
import type { Settings } from "@anthropic-ai/claude-agent-sdk";
type Strict<T> = T extends unknown[] ? Strict<T[number]>[]
  : T extends object ? { [K in keyof T as string extends K ? never : K]: Strict<T[K]> } : T;
export const settings: Strict<Settings> =
"""
EVERY_OPTION = {
    "hosts": ["*.example.org"],
    "deny_hosts": ["uploads.example.org"],
    "deny_read": ["~/.ssh"],
    "allow_read": ["~/.ssh/known_hosts"],
    "allow_write": ["/srv/build"],
    "deny_write": ["/srv/build/release"],
    "deny_env": ["GH_TOKEN"],
}


@pytest.fixture(scope="module")
def type_errors(tmp_path_factory):
    project = tmp_path_factory.mktemp("types")
    for name in ("package.json", "package-lock.json"):
        shutil.copy(Path(__file__).with_name("claude_code_types") / name, project)
    env = {**os.environ, "PATH": f"{NODE.parent}:{os.environ['PATH']}"}
    install = ["npm", "ci", "--omit=optional", "--legacy-peer-deps", "--ignore-scripts", "--no-audit"]
    subprocess.run(install, cwd=project, env=env, check=True)

    def check(settings):
        (project / "settings.mts").write_text(PREAMBLE + json.dumps(settings, indent=1))
        flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--lib", "es2022"]
        command = [NODE, "node_modules/typescript/bin/tsc", *flags, "settings.mts"]
        result = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
        assert bool(result.returncode) == bool(result.stdout), result.stderr
        return result.stdout

    return check


def written(directory, scope):
    call_module("claude_code_settings", dest=str(directory / "settings.json"), scope=scope, **EVERY_OPTION)
    return json.loads((directory / "settings.json").read_text())


@pytest.mark.parametrize("scope", ["user", "managed"])
def test_every_key_is_where_it_belongs(type_errors, tmp_path, scope):
    assert type_errors(written(tmp_path, scope)) == ""


def test_a_misplaced_key_is_caught(type_errors, tmp_path):
    settings = written(tmp_path, "managed")
    settings["sandbox"]["allowManagedDomainsOnly"] = settings["sandbox"]["network"].pop("allowManagedDomainsOnly")
    assert """'"allowManagedDomainsOnly"' does not exist""" in type_errors(settings)
