"""The branches that the simulated Mac does not take."""

import ctypes
import dataclasses
import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.seatbelt import confinement, provisioner
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import store
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation.store import Bind, Launch, Mac
from ansible_collections.keyless.sandbox.plugins.module_utils._base import apfs, copies
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import store as gate_store
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Confinement
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import sources
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.plan import loses_something
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.macos import homebrew
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt import install

from tests.support.declaration import host_with
from tests.support.sbpl import Profile


@pytest.fixture
def prefixes(tmp_path, monkeypatch):
    monkeypatch.setattr(homebrew, "_APPLE_SILICON", tmp_path / "arm64")
    monkeypatch.setattr(homebrew, "_INTEL", tmp_path / "x86_64")

    def make(*names):
        for name in names:
            (tmp_path / name / "bin").mkdir(parents=True)
            (tmp_path / name / "bin/brew").touch()

    return make


@pytest.mark.parametrize(
    ("machine", "present", "expected"),
    [
        ("arm64", ["arm64", "x86_64"], "arm64"),
        ("x86_64", ["arm64", "x86_64"], "x86_64"),
        ("arm64", ["x86_64"], "x86_64"),
    ],
)
def test_the_native_homebrew_comes_first(prefixes, monkeypatch, machine, present, expected):
    monkeypatch.setattr(homebrew.platform, "machine", lambda: machine)
    with pytest.raises(KeylessError, match="Install it as your own user"):
        homebrew.prefix()
    prefixes(*present)
    assert homebrew.prefix().name == expected


def test_an_installed_alternative_or_tapped_formula_counts(prefixes):
    prefixes("arm64")
    for name in ("postgresql@16", "tool"):
        (homebrew.prefix() / "opt" / name).mkdir(parents=True)
    assert homebrew.missing(["postgresql@17|postgresql@16", "user/tap/tool", "squid|other"]) == ["squid"]


def test_a_homebrew_that_root_owns_is_not_run(prefixes, monkeypatch):
    prefixes("arm64")
    prefix = homebrew.prefix()
    monkeypatch.setattr(homebrew, "prefix", lambda: prefix)
    with monkeypatch.context() as patch, pytest.raises(KeylessError, match="must not run as root"):
        patch.setattr(Path, "stat", lambda _path: SimpleNamespace(st_uid=0))
        homebrew.install(["squid"])


@pytest.mark.parametrize("number", [errno.EXDEV, errno.ENOTSUP, errno.ENOSPC])
def test_a_file_is_copied_only_where_cloning_is_not_offered(tmp_path, monkeypatch, number):
    def refuse(*_arguments):
        ctypes.set_errno(number)
        return -1

    monkeypatch.setattr(apfs, "_fclonefileat", lambda: refuse)
    source, target = tmp_path.resolve() / "source", tmp_path / "target"
    for directory in (source, target):
        directory.mkdir()
    (source / "file").write_text("text")
    if number == errno.ENOSPC:
        with pytest.raises(OSError, match="No space"):
            copies.copy(str(source), target)
    else:
        copies.copy(str(source), target)
        assert (target / "file").read_text() == "text"


def test_a_mount_below_a_closed_directory_needs_its_owner(tmp_path):
    tmp_path.chmod(0o750)
    binds = [Bind(f"{tmp_path}/docs", f"{tmp_path}/docs", writable=False, shared=True)]
    provisioner._require_reachable(binds, os.getuid())
    with pytest.raises(KeylessError, match="cannot pass through"):
        provisioner._require_reachable(binds, os.getuid() + 1)


@pytest.fixture
def ends_sessions(prefixes, monkeypatch, tmp_path):
    """Whether a run with the second declaration ends what began under the first."""
    prefixes("arm64")
    monkeypatch.setattr(provisioner, "_developer_tools", lambda: "/tools")
    monkeypatch.setattr(gate_store, "load_roster", gate_store.Roster)
    monkeypatch.setattr(store, "WORK", tmp_path / "work")
    monkeypatch.setattr(store.SETTINGS, "root", tmp_path)
    (tmp_path / "site").mkdir()

    def planned(fields, **variables):
        read = host_with({"name": "site", **fields}, backends=("seatbelt",), **variables)
        assert read.problems == []
        site, (sandbox,) = provisioner.SeatbeltProvisioner(read.host, Run(True, pytest.fail)), read.host.sandboxes
        found = sources.survey([sandbox])
        return sandbox, site.withdraws(sandbox, found), site.settings(sandbox, found, (900, 900))

    def compare(before, now, **variables):
        (tmp_path / "site/launch.json").write_text(planned(before)[2].launch.entry().text)
        sandbox, withdraws, fit = planned(now, **variables)
        return loses_something(store.SETTINGS.find("site").sandbox, sandbox) or withdraws or fit.needs_halt

    return compare


def test_running_sessions_survive_a_new_port_but_not_a_withdrawn_one(ends_sessions):
    same = {"ports": 3000}
    assert not ends_sessions(same, same)
    assert not ends_sessions(same, {"ports": [3000, 3001]})
    assert ends_sessions(same, {"ports": 3001})
    assert ends_sessions(same, {})
    assert ends_sessions(same, same, gate_base_port=22000)
    assert ends_sessions({}, {}, workstation_sandbox_backend="srt")


@pytest.mark.parametrize("had", [False, True])
@pytest.mark.parametrize("has", [False, True])
def test_only_the_loss_of_tls_trust_is_a_withdrawal(ends_sessions, had, has):
    assert ends_sessions({"tls_trust": had}, {"tls_trust": has}) is (had and not has)


def launch_on(backend, **fields):
    mac = Mac(backend, (21002, 21003), "/workspace", "/tools")
    return Launch(Confinement("site", **fields), (900, 900), (), {}, (), {}, mac), mac


@pytest.mark.parametrize(("stored", "is_open"), [({}, False), ({"tls_trust": True}, True)])
def test_tls_trust_opens_the_trust_service_but_not_the_keychain(stored, is_open):
    launch, mac = launch_on("seatbelt", **stored)
    path = Path("/profile.sb")
    profile = Profile(install.prepare({path: confinement.seatbelt_policy(launch, mac)}).profiles[path].text)
    assert profile.allows("mach-lookup", name="com.apple.trustd.agent") is is_open
    assert not profile.allows("mach-lookup", name="com.apple.SecurityServer")
    assert confinement.srt_settings(launch, mac)["enableWeakerNetworkIsolation"] is is_open


def test_a_listed_port_of_the_mac_is_open_until_it_is_withdrawn(ends_sessions):
    launch, mac = launch_on("seatbelt")
    launch, path = dataclasses.replace(launch, env={"KEYLESS_HOST_PORTS": "127.0.0.1:8099"}), Path("/profile.sb")
    profile = Profile(install.prepare({path: confinement.seatbelt_policy(launch, mac)}).profiles[path].text)
    assert profile.allows("network-outbound", remote="tcp:127.0.0.1:8099")
    assert not profile.allows("network-outbound", remote="tcp:127.0.0.1:8098")
    listed = {"egress": ["127.0.0.1:8099"]}
    assert not ends_sessions({"egress": [*listed["egress"], "a.test"]}, listed)
    assert ends_sessions(listed, {"egress": ["a.test"]})


def test_srt_may_write_the_sandboxs_temporary_directory_but_not_its_own():
    launch, mac = launch_on("srt")
    rules = confinement.srt_settings(launch, mac)["filesystem"]
    assert rules["allowWrite"] == [os.path.realpath(confinement.temporary("site"))]
    assert "/private/tmp/claude" in rules["denyWrite"]


@pytest.mark.parametrize("place", ["SDKs/MacOSX.sdk", "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk"])
def test_the_compiler_is_told_of_the_sdk_that_is_there(tmp_path, place):
    assert provisioner._sdk(str(tmp_path)) == {}
    (tmp_path / place).mkdir(parents=True)
    assert provisioner._sdk(str(tmp_path)) == {"SDKROOT": str(tmp_path / place)}
