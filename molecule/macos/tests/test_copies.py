"""Copies on the simulated Mac, where each has its own paths, ports and profile."""

import json

from tests.support import copying
from tests.support.macos.deployment import WORK, gate_ports, inside, keyless, play, profile


def test_a_copy_runs_its_own_setup_and_is_closed_to_its_sibling():
    declared = ("--tags", "gate,sandboxes", "-e", json.dumps({"copying": True}))
    play("site", *declared)
    first, second = copying.make("mould", 2)
    assert inside(first, "cat where; echo mine > work.txt") == f"{WORK}/{first}/workspace"
    assert keyless("diff", second, "--exit-code").returncode == 0
    allows, names = profile(first).allows, (first, second, "mould")
    assert [name for name in names if allows("file-read-data", path=f"{WORK}/{name}/workspace/where")] == [first]
    reached = [name for name in names if allows("network-outbound", remote=f"tcp:127.0.0.1:{gate_ports(name)[0]}")]
    assert reached == [first]
    assert "A copy has none" in keyless("forward", first, "3002").stderr
    assert "changed=0" in play("site", *declared)
    play("site", "--tags", "gate,sandboxes")
    assert (WORK / first / "workspace/work.txt").exists() and not (WORK / "mould").exists()
    assert keyless("run", first, "--", "true").returncode == 125
    assert [keyless("rm", name, "--yes").returncode for name in (first, second)] == [0, 0]
    assert not list(WORK.glob("mould*"))
    play("site", "--tags", "gate,sandboxes")
