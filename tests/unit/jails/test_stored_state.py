"""Files as the first release wrote them. Each opens whole, and is written back as it was."""

import json

from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import links, store

LINK = {"mode": "routed", "address": "10.213.0.7", "prefix": 31, "host": "10.213.0.6", "interface": "e0a_alpha"}
LINKS = {
    "format": 1,
    "network": "10.213.0.0/22",
    "gate_ports": [21002, 21003],
    "slots": {"alpha": 3, "unlisted": 4},
    "links": {"alpha": {**LINK, "uid": 720003, "bridge": None}},
}
LAUNCH = {
    "format": 1,
    "name": "alpha",
    "state": "present",
    "root": "/usr/local/bastille/jails/alpha/root",
    "uid": 720003,
    "gid": 720003,
    "limits": {"maxproc": 512, "memoryuse": 4 << 30, "openfiles": 16384},
    "read_only": ["/opt/keyless/config"],
    "guarded": [],
    "models": ["echo"],
    "env": {"TMPDIR": "/tmp"},
    "secrets": {"GIT_TOKEN": "token-for-tests"},
    "declared": {
        "name": "alpha",
        "workspace": {"src": None, "mode": "clone", "exclude": []},
        "mounts": [{"src": "/srv/docs", "dest": "/mnt/docs", "mode": "ro"}],
        "limits": {"memory": 4 << 30, "processes": 512, "open_files": 16384, "disk": 20 << 30},
        "direct": [["192.0.2.5", 5432, "tcp"]],
        "env": {},
        "git": {"name": "alpha (agent)", "email": "alpha@keyless.invalid"},
    },
}


def test_the_addresses(monkeypatch, tmp_path):
    monkeypatch.setattr(links, "_FILE", tmp_path / "links.json")
    (tmp_path / "links.json").write_text(json.dumps(LINKS))
    plan = links.require()
    assert plan.links["alpha"] == plan.routed("alpha", 3)
    assert json.loads(plan.entry().text) == LINKS


def test_the_launch_settings(monkeypatch, tmp_path):
    monkeypatch.setattr(store.SETTINGS, "root", tmp_path)
    (tmp_path / "alpha").mkdir()
    (tmp_path / "alpha/launch.json").write_text(json.dumps(LAUNCH))
    launch = store.SETTINGS.load("alpha")
    assert json.loads(launch.entry().text) == LAUNCH
    assert "token-for-tests" not in repr(launch)
