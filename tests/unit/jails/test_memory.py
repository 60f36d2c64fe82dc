"""Whom the watchdog kills. tests/freebsd shows that the kernel's tables are read rightly."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import memory
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.freebsd import syscalls, vm


@pytest.mark.parametrize(
    ("held", "killed"),
    [
        ({1: {"a": 60}, 2: {"b": 40}}, []),
        ({1: {"a": 61}, 2: {"b": 40}}, [(1, 101)]),
        ({pid: {"parent": 80, pid: 5} for pid in range(4)}, []),
        ({1: {"a": 10}, 2: {"b": 200}, 3: {"c": 150}}, [(2, 360), (3, 160)]),
        ({1: {"parent": 150, "a": 1}, 2: {"parent": 150}, 3: {"c": 5}}, [(1, 156), (2, 155)]),
    ],
    ids=["at the limit", "past it", "forks share pages", "two runaways", "all that hold the pages"],
)
def test_the_largest_die_until_the_jail_fits(held, killed):
    assert list(memory.victims(held, 100)) == killed


@pytest.fixture
def killed(monkeypatch, tmp_path):
    """The jails `ours` and `theirs`, limited to 100 bytes. In each, a process holds 500 and another holds 50."""
    sizes = {11: 500, 12: 50, 21: 500, 22: 50}
    processes = [vm.Process(pid, pid // 10, "node\x1b[2J", 10 << 30, 10) for pid in sizes]
    monkeypatch.setattr(vm, "jailed_processes", lambda: processes)
    monkeypatch.setattr(vm, "holdings", lambda some: {each.pid: {each.pid: sizes[each.pid]} for each in some})
    monkeypatch.setattr(syscalls, "jail_name", {1: "ours", 2: "theirs"}.get)
    monkeypatch.setattr(syscalls, "rctl_rules", lambda subject: f"{subject}:deny=100")
    monkeypatch.setattr(memory, "_KILLS", tmp_path)
    pids = []
    monkeypatch.setattr(memory.os, "kill", lambda pid, _signal: pids.append(pid))
    return pids


def test_a_runaway_in_swap_dies_once_and_alone_and_is_noted_as_text(killed):
    said = []
    watch = memory.Watch("ours".__eq__, said.append)
    watch.look(thorough=False)
    assert killed == []
    watch.look(thorough=True)
    watch.look(thorough=True)
    assert killed == [11]
    assert said == [memory.last_kill("ours").describe("ours")]
    assert "ours used 550B of memory, and its limit is 100B, so the watchdog killed node\\x1b[2J at " in said[0]
    assert memory.last_kill("theirs") is None
