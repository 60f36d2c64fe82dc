"""npm installs only what a lock lists, and a lock made on Linux can lack a Mac's builds."""

import json
import re
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).parents[3]
LOCKS = [*CHECKOUT.glob("catalog/npm/*/package-lock.json"), *CHECKOUT.glob("roles/*/files/*/package-lock.json")]


def packages(lock):
    return json.loads(lock.read_text())["packages"]


@pytest.mark.parametrize("lock", sorted(LOCKS), ids=lambda lock: lock.parent.name)
def test_a_lock_lists_each_build_for_a_mac_and_needs_none_for_another_system(lock):
    locked = packages(lock)
    wanted = {name for one in locked.values() for name in one.get("optionalDependencies", ()) if "darwin" in name}
    assert wanted <= {path.rpartition("node_modules/")[2] for path in locked}
    assert [
        path for path, one in locked.items() if not one.get("optional") and "darwin" not in one.get("os", ["darwin"])
    ] == []


@pytest.mark.parametrize("processor", ["arm64", "x64"])
def test_each_program_that_the_catalog_names_is_in_a_build_for_that_processor(processor):
    entries = [yaml.safe_load((CHECKOUT / f"catalog/{kind}.yml").read_text()) for kind in ("agents", "toolchains")]
    builds = [
        packages(CHECKOUT / f"catalog/npm/{mac['npm']}/package-lock.json")[f"node_modules/{name}{processor}"]
        for mac in (entry.get("macos", {}) for kind in entries for entry in kind.values())
        for name in re.findall(r"\$npm/([^$]+)\$arch", str(mac))
    ]
    assert {(*build["os"], *build["cpu"]) for build in builds} == {("darwin", processor)}
