"""The proxy's files, the services' definitions, and the receipts of what is installed."""

import os
import re
from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import roots
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import services
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import certificate, kept_keys, layout, server
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy.release import Release
from ansible_collections.keyless.sandbox.plugins.module_utils._systems import runtimes
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services import (
    launchd,
    lifecycle,
    rcd,
    supervisor,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services.spec import Service
from ansible_collections.keyless.sandbox.plugins.plugin_utils._proxy_settings import read_proxy

from tests.unit.stored import golden


@pytest.fixture
def proxy():
    return read_proxy(golden.variables("inventories/linux.yml")[0]["laptop"])


def test_the_proxys_configuration(monkeypatch, proxy):
    monkeypatch.setattr(layout, "MASTER_KEY", golden.DIRECTORY / "proxy-master-key.txt")
    monkeypatch.setattr(layout, "SALT_KEY", golden.DIRECTORY / "proxy-salt-key.txt")
    entries = server._configuration(proxy, Release(layout.RELEASES / "dd28cbaa936b"), dict.fromkeys(layout.PLUGINS, ""))
    names = ("proxy-master-key.txt", "proxy-salt-key.txt", "later/proxy-environment.json")
    assert [entry.text for entry in entries[:3]] == [golden.text(name) for name in names]
    # Every line is still there, in its order.
    now = iter(entries[3].text.splitlines())
    assert [line for line in golden.text("later/proxy-config.yaml.txt").splitlines() if line not in now] == []


@pytest.mark.parametrize(
    "names",
    [
        ("proxy-environment.json", "proxy-config.yaml.txt"),
        ("later/proxy-environment.json", "later/proxy-config.yaml.txt"),
    ],
)
def test_the_providers_keys_are_found_again(proxy, names):
    without = [replace(each, api_key="", keep_key=bool(each.api_key)) for each in proxy.models]
    found = kept_keys.fill(without, *map(golden.text, names))
    assert [each.api_key for each in found] == ["dummy-anthropic-key", "", "dummy-compatible-key"]


def test_the_script_of_a_service(proxy):
    service = server._service(proxy, Release(layout.RELEASES / "e5de3d653220"))
    assert service.script_entry().text == golden.text("service-script.txt")


@pytest.mark.parametrize(
    ("manager", "name", "path"),
    [
        (supervisor.Supervisor, "service-supervisor.conf", "/etc/keyless/supervisor/keyless-gate.conf"),
        (rcd.Rcd, "service-rc.txt", "/usr/local/etc/rc.d/keyless_gate"),
        (launchd.Launchd, "service-launchd.plist", "/Library/LaunchDaemons/keyless.sandbox.gate.plist"),
    ],
)
def test_the_definition_of_a_service(manager, name, path):
    entry = manager().definition(services.gate())
    assert (str(entry.path), entry.text) == (path, golden.text(name))


def test_the_receipt_of_a_runtime():
    assert runtimes.receipt(runtimes.RUNTIMES / "node", ["nodejs ==22.22.3"]).text == golden.text("runtime-receipt.txt")


def test_the_receipt_of_a_tool(release):
    pinned = {path.name: path.read_text() for path in (release / "catalog/npm/srt").iterdir()}
    assert golden.linux().host.npm_projects["srt"].keys() == pinned.keys()
    assert runtimes.receipt(roots.TOOLS / "srt", pinned).text == golden.text("tool-receipt.txt")


def test_the_receipt_of_a_service_that_watches_files(tmp_path):
    """A change to it restarts every such service on every host."""
    watched = [tmp_path / "one", tmp_path / "two"]
    for path in watched:
        path.write_text(path.name)
        os.utime(path, (1, 1))
    assert lifecycle._receipt(Service("any", watch=watched)).text[:16] == "7e264b884c22dc6b"


def test_receipts_of_files_with_keys_in_them():
    """The keys are gone, so the golden files show only the form. These digests are the first release's too.

    The receipt of a service that watches files is not. That service is restarted once, which writes a new one.
    """
    receipts = {
        "service-receipt.txt": lifecycle._receipt(Service("any")),
        "proxy-certificate-receipt.txt": certificate.entries("key", "certificate", ["DNS:a", "IP:::1"])[-1],
    }
    assert [entry.text[:16] for entry in receipts.values()] == ["e3b0c44298fc1c14", "f4fa1ea747ab4f4c"]
    for name, entry in receipts.items():
        assert re.sub("[0-9a-f]", "0", entry.text) == re.sub("[0-9a-f]", "0", golden.text(name))
