"""A sandbox that launchd keeps up, with its setup and a service."""

import json
import subprocess

from tests.support.deployment import eventually
from tests.support.macos.deployment import inside, keyless, play


def page():
    return subprocess.run(["curl", "-s", "--noproxy", "*", "http://127.0.0.1:3001/"], capture_output=True).stdout


def test_a_service_lives_through_stop_and_start_and_ends_with_down():
    play("site", "--tags", "gate,sandboxes", "-e", json.dumps({"serving": True}))
    assert eventually(page) == b"made\n"
    assert keyless("diff", "served", "--exit-code").returncode == 0
    inside("served", 'echo kept > "$TMPDIR/mark"')
    assert inside("served", 'cat "$TMPDIR/mark"') == "kept"
    assert "already" in keyless("forward", "served", "3001").stdout
    assert "can listen only on its `ports`" in keyless("forward", "served", "3002").stderr
    assert (keyless("stop", "served").returncode, page()) == (0, b"")
    assert (keyless("start", "served").returncode, eventually(page)) == (0, b"made\n")
    assert (keyless("down", "served").returncode, page()) == (0, b"")
    play("site", "--tags", "gate,sandboxes")
    assert subprocess.run(["launchctl", "print", "system/keyless.sandbox.up-served"], capture_output=True).returncode
