"""What a jail host keeps, made again from its inventory."""

import json
import shutil
from dataclasses import fields, replace
from ipaddress import IPv4Interface
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import (
    images,
    links,
    linux,
    pfconf,
    planning,
    rules,
    store,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail.backend import Jails
from ansible_collections.keyless.sandbox.plugins.module_utils._base import roots
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Confinement
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import work
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import (
    host,
    kernel,
    mounts,
    network,
    render,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.config import Config
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.spec import Jail
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf import store as anchors
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf.spec import Anchor
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import datasets

from tests.unit.stored import golden

RELEASE = "15.1-RELEASE"
CONFIG = Config(logs=Path("/usr/local/bastille/logs"))
PENGUIN = {"name": "penguin", "toolchains": ["node"], "builds": "linux", "models": ["claude-test"]}


def addresses(declared, held):
    bridges = {"bridge0": [IPv4Interface("198.18.0.3/24")]}
    return links.plan(declared.host.sandboxes, declared.host.jails.network, (21002, 21003), held, bridges)


@pytest.fixture
def wanted(tmp_path, survey):
    """A sandbox's jail and its fit. The operator's directories lie under tmp_path."""
    for directory in ("docs", "shared/.git", "live/.git"):
        (tmp_path / "srv" / directory).mkdir(parents=True)

    def of(name, **changes):
        declared = golden.freebsd(PENGUIN, host_bootstrap_linux=True)
        one = replace(golden.sandbox(declared, name), **changes)
        builds = golden.opened(linux.FORMAT, "later/jail-linux-receipt.json") if name == "penguin" else None
        return planning.wanted(one, survey(one, 4321, tmp_path), addresses(declared, {}), CONFIG, True, builds)

    return of


def as_read(launch):
    """A jail's ports are in its anchor alone."""
    kept = {each.name: getattr(launch.sandbox, each.name) for each in fields(Confinement) if each.name != "ports"}
    return replace(launch, sandbox=Confinement(**kept))


@pytest.mark.parametrize(
    ("name", "sandbox"), [("later/jail-sandbox.json", "alpha"), ("later/jail-linux-sandbox.json", "penguin")]
)
def test_a_launch_file(wanted, name, sandbox):
    launch, stored = wanted(sandbox)[1].launch, golden.opened(store.FORMAT, name)
    launch = golden.as_released(launch, stored)
    assert stored == as_read(launch) and stored.entry().text == launch.entry().text
    assert golden.without_new_fields(launch, name) == golden.text(name)
    assert stored.entry().path == Path(f"/etc/keyless/jails/{sandbox}/launch.json")


@pytest.mark.parametrize(
    ("name", "sandbox"),
    [("jail-sandbox.json", "alpha"), ("jail-rw-sandbox.json", "live"), ("jail-stopped-sandbox.json", "parked")],
)
def test_a_launch_file_of_the_first_release_loses_only_swapuse(wanted, name, sandbox):
    launch, stored = (
        wanted(sandbox, own_names={}, substitutes={}, context=None)[1].launch,
        golden.opened(store.FORMAT, name),
    )
    swapuse = f',\n    "swapuse": {2 * stored.sandbox.limits.memory}'
    launch = golden.as_released(launch, stored)
    assert stored == as_read(launch) and stored.entry().text == launch.entry().text
    assert golden.without_new_fields(launch, name) == golden.text(name).replace(swapuse, "")


@pytest.mark.parametrize(
    ("name", "sandbox"), [("jail-origin.json", "alpha"), ("jail-origin-without-clone.json", "live")]
)
def test_the_seeds(wanted, name, sandbox):
    released = golden.opened(work.FORMAT, name).home_files
    assert golden.only(wanted(sandbox, context=None)[1].seeds, released) == released


@pytest.mark.parametrize(
    ("name", "sandbox", "file"),
    [
        ("bastille-routed-jail.conf", "alpha", "jail.conf"),
        ("bastille-loopback-jail.conf", "live", "jail.conf"),
        ("bastille-bridged-jail.conf", "lan", "jail.conf"),
        ("bastille-fstab.txt", "alpha", "fstab"),
        ("bastille-rctl.conf", "alpha", "rctl.conf"),
        ("bastille-settings.conf", "alpha", "settings.conf"),
        ("bastille-tags.txt", "alpha", "tags"),
        ("bastille-record.json", "alpha", "keyless.json"),
    ],
)
def test_bastilles_files(wanted, tmp_path, name, sandbox, file):
    jail = wanted(sandbox)[0]
    # The first release set this limit too.
    jail = replace(jail, limits={**jail.limits, "swapuse": 2 * jail.limits["memoryuse"]})
    new = render.new_files(jail, CONFIG, RELEASE, str(CONFIG.releases / RELEASE), RELEASE)
    made = render.with_pending_hook(
        render.with_start_settings(render.with_live_settings(new, jail), jail, CONFIG), sandbox, CONFIG
    )
    assert made[file].replace(str(tmp_path), "") == golden.text(name)
    assert network.observed(made["jail.conf"]) == jail.network


def test_a_change_that_awaits_a_restart(tmp_path):
    (tmp_path / "lan/pending").mkdir(parents=True)
    shutil.copy(golden.DIRECTORY / "bastille-restart-due-jail.conf", tmp_path / "lan/jail.conf")
    shutil.copy(golden.DIRECTORY / "bastille-pending-jail.conf", tmp_path / "lan/pending/jail.conf")
    found = host.read_jail(Config(jails=tmp_path), "lan")
    later = render.with_start_settings(
        found.files, Jail("lan", mounts=(mounts.Mount("/srv/docs", "/mnt/docs"),)), CONFIG
    )
    assert found.latest["jail.conf"] == later["jail.conf"] != found.files["jail.conf"]


def test_the_addresses():
    stored = golden.opened(links.FORMAT, "jail-links.json")
    assert stored == addresses(golden.freebsd(), {}) == addresses(golden.freebsd(), stored.slots)
    assert stored.entry().text == golden.text("jail-links.json")


def test_an_image_keeps_its_name():
    declared = golden.freebsd()
    image = images.of(golden.sandbox(declared, "alpha"), RELEASE, declared.host.jails)
    assert image.name == golden.opened(host.RECORD_FORMAT, "bastille-image-record.json")["name"]


def test_why_the_watchdog_stopped_a_jail(monkeypatch, tmp_path):
    monkeypatch.setattr(roots, "RUN", tmp_path)
    monkeypatch.setattr(links, "load", links.Plan)
    monkeypatch.setattr(kernel, "running", dict)
    monkeypatch.setattr(datasets, "read", lambda *_, **__: {})
    monkeypatch.setattr(Jails, "_config", CONFIG)
    (tmp_path / "lapses").mkdir()
    shutil.copy(golden.DIRECTORY / "jail-lapse.txt", tmp_path / "lapses/lan")
    assert [Jails().usage(name).lapse for name in ("lan", "alpha")] == [golden.text("jail-lapse.txt"), ""]


def alphas_anchor():
    alpha, plan = golden.sandbox(golden.freebsd(), "alpha"), golden.opened(links.FORMAT, "jail-links.json")
    routes = dict.fromkeys(("192.0.2.5", "192.0.2.6", "192.0.2.0/24"), rules.Route("vtnet0", is_local=False))
    text = rules.for_jail(plan.links["alpha"], plan, alpha.direct, alpha.ports, routes)
    return Anchor(links.anchor_name("alpha"), text, owner=links.OWNER)


def anchor_with_tables():
    text = "rdr pass on vtnet0 inet proto tcp to port 8080 -> 10.20.0.1\n"
    text += "pass in quick on e0a_mirror inet proto tcp to <mirrors> port 443"
    return Anchor("jails/mirror", text, {"mirrors": ["198.51.100.0/24", "192.0.2.10"]})


@pytest.mark.parametrize(
    ("make", "name", "receipt"),
    [
        (alphas_anchor, "pf-anchor.conf", "pf-receipt.json"),
        (anchor_with_tables, "pf-anchor-with-tables.conf", "pf-receipt-with-tables.json"),
    ],
)
def test_an_anchor_and_its_receipt(monkeypatch, tmp_path, make, name, receipt):
    monkeypatch.setattr(roots, "CONFIG", tmp_path)
    monkeypatch.setattr(roots, "STATE", tmp_path)
    anchor, values = make(), json.loads(golden.text(receipt))
    anchors.write_text(anchor.name, anchor.text())
    path = tmp_path / "pf" / f"{anchor.name.replace('/', '+')}.conf"
    assert path.read_text() == golden.text(name)

    shutil.copy(golden.DIRECTORY / receipt, path.with_suffix(".json"))
    stored = anchors.read(anchor.name)
    assert (stored.owner, stored.tables) == (anchor.owner, tuple(anchor.tables))
    assert [*stored.loaded.translation, *stored.loaded.filter] == values["translation"] + values["filter"]
    anchors.write_receipt(anchor.name, stored.text, stored.loaded)
    assert path.with_suffix(".json").read_text() == golden.text(receipt)


def test_the_hooks_in_pf_conf():
    own = 'ext_if="vtnet0"\nnat on $ext_if from <jails> to any -> ($ext_if:0)\nblock in all\npass out quick all\n'
    stored = golden.text("pf.conf")
    assert pfconf.without_hooks(stored) == own
    assert pfconf.with_hooks(own, {}.get) == pfconf.with_hooks(stored, {}.get) == stored
