"""pf's refusals, on their way into each jail's log. A script stands in for tcpdump; tests/freebsd has the real one."""

from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import pflog, recorder
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail.links import Link
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import queries, store

LINKS = {
    "one": Link("routed", "10.213.0.7", 31, "10.213.0.6", "e0a_one", 720003),
    "two": Link("routed", "10.213.0.9", 31, "10.213.0.8", "e0a_two", 720004),
}


def packet(time, name, port):
    way = f"{LINKS[name].interface}: {LINKS[name].address}.4000 > 192.0.2.1.{port}"
    return f"{time} rule 1.{name}.2/0(match): block in on {way}: tcp 0\n"


@pytest.fixture
def record(tmp_path, monkeypatch):
    tcpdump = tmp_path / "tcpdump"
    tcpdump.write_text(f'#!/bin/sh\ncase "$*" in *pflog0) cat {tmp_path}/live ;; *) cat {tmp_path}/stored ;; esac\n')
    tcpdump.chmod(0o755)
    for name in ("DECISIONS", "FIREWALL_LOGS", "STATE"):
        monkeypatch.setattr(store, name, tmp_path / name)
    monkeypatch.setattr(recorder, "_RECORDING", tmp_path / "lock")
    monkeypatch.setattr(recorder, "_sizes", lambda: (10**6, 5))
    monkeypatch.setattr(pflog, "find_program", lambda _name: str(tcpdump))
    monkeypatch.setattr(pflog, "run", lambda *_words, **_options: SimpleNamespace(returncode=1))
    monkeypatch.setattr(pflog.rcconf, "read", lambda name: {name: tmp_path / "stored"})
    monkeypatch.setattr(pflog.links, "require", lambda: SimpleNamespace(links=LINKS))

    def once(stored, live):
        (tmp_path / "stored").write_text("".join(stored))
        (tmp_path / "live").write_text("".join(live))
        recorder.until_tcpdump_ends()
        return {name: [int(one.target[10:]) for one in queries.refusals(name, 0, 9).last] for name in LINKS}

    return once


def test_each_refusal_is_logged_once_for_its_own_jail_across_a_restart(record):
    earlier, both, live = packet(100.5, "one", 1), packet(200.1, "two", 2), packet(200.2, "one", 3)
    assert record([earlier, both], [both, live]) == {"one": [1, 3], "two": [2]}
    assert "not being recorded" in recorder.gap()
    assert record([earlier, both, live, packet(300.0, "two", 4)], []) == {"one": [1, 3], "two": [2, 4]}
