"""What teardown leaves on the simulated Mac. By its name it runs last."""

import json
import os
import pwd

from tests.support.macos.commands import STATE
from tests.support.macos.deployment import KEYLESS, SETTINGS, WORK, play


def test_teardown_keeps_only_the_work_and_the_database():
    play("teardown")
    assert sorted(os.listdir("/var/lib/keyless")) == ["ever-writable.json", "postgres", "proxy-salt.key", "sandboxes"]
    assert (WORK / "site/workspace/index.html").exists()
    assert (WORK / "site").stat().st_mode & 0o777 == 0o700
    gone = ["/etc/keyless", "/opt/keyless", "/var/log/keyless", "/var/run/keyless", KEYLESS]
    assert [path for path in gone if os.path.exists(path)] == []
    assert os.listdir("/Library/LaunchDaemons") == []
    assert [*STATE.glob("*.pid"), *STATE.glob("Groups-*")] == []
    assert [user.pw_name for user in pwd.getpwall() if user.pw_gecos == "keyless.sandbox"] == []
    assert json.loads(SETTINGS.read_text()) == {"model": "opus"}
