import contextlib
import shlex

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import (
    config,
    jailconf,
    kernel,
    limits,
    mounts,
    network,
    render,
    spec,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.mounts import Mount
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.network import Network
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.freebsd.recorded import recorded

CONFIG = config.Config()
STOCK = recorded("agent-session-01/jail.conf").stdout
seeded = settings(derandomize=True, database=None)


def test_recorded_bastille_files():
    values = jailconf.parameters(STOCK)
    assert (values["exec.start"], values["mount.devfs"]) == (("/bin/sh /etc/rc",), ())
    assert values["ip4.addr"] == (recorded("get ip4.addr").stdout.strip(),)
    assert network.observed(STOCK) == Network("loopback", "10.0.0.10", None, "bastille0")
    assert network.aliases(STOCK) == [("bastille0", "inet", "10.0.0.10")]
    fstab = mounts.parse_fstab(recorded("agent-session-01/fstab", 1).stdout)
    assert mounts.declared(fstab, "agent-session-01", CONFIG) == (Mount("/srv/site", "/mnt/site", "ro"),)
    new = render.new_files(spec.Jail("agent-session-01"), CONFIG, "15.1-RELEASE", fstab[0].source, "15.1-RELEASE-p1")
    assert new["fstab"] == recorded("agent-session-01/fstab").stdout
    assert new["settings.conf"] == recorded("agent-session-01/settings.conf").stdout
    ours = jailconf.parameters(new["jail.conf"])
    assert {key for key in values if ours.get(key) != values[key]} == {"ip4.addr"}


def test_recorded_kernel_state():
    jails = kernel.parse_jails(recorded("jls --libxo json jid name").stdout)
    assert jails["agent-vnet-01"] == kernel.Running(7, "/usr/local/bastille/jails/agent-vnet-01/root")
    assert kernel.parse_jails('{"jail-information": {"jail": []}}') == {}
    with pytest.raises(KeylessError, match="Unexpected"):
        kernel.parse_jails("")
    table = mounts.parse_table(recorded("mount -p | grep agent-vnet-01").stdout)
    assert [(each.type, each.options[0]) for each in table[1:]] == [("zfs", "rw"), ("nullfs", "ro"), ("devfs", "rw")]
    assert table[3].path == f"{jails['agent-vnet-01'].path}/dev"
    [spaced] = mounts.parse_table("/srv/my site\t\t/j/root/a b\t\tnullfs\trw\t\t0 0\n")
    assert (spaced.source, spaced.path) == ("/srv/my site", "/j/root/a b")
    wanted = limits.parse({"memoryuse": "2G", "maxproc": 100})
    assert limits.parse_rules(recorded("rctl jail:agent-vnet-01", 1).stdout) == {"agent-vnet-01": wanted}
    assert limits.parse_usage(recorded("rctl -u").stdout)["maxproc"] == 1


@pytest.mark.parametrize("version", ["1.4.4", "1.0.20250714", "040f8061"])
def test_versions(version):
    assert config.parse_version(f"#!/bin/sh\nBASTILLE_VERSION={version}\n") == version
    with pytest.raises(KeylessError, match=r"0\.14\.20250420 is too old"):
        config.parse_version('BASTILLE_VERSION="0.14.20250420"\n')


@pytest.mark.parametrize(
    "text",
    [STOCK, STOCK.replace("\n", "\r\n"), STOCK.rstrip(), "# } x;\na { /* } */ ip6=new; x = 'a;}' ; // }\n y=${b}; }"],
)
def test_a_section_changes_nothing_else(text):
    edited = jailconf.with_section(text, "network", ["ip6 = inherit;"], ["ip6"])
    assert jailconf.parameters(edited) == {**jailconf.parameters(text), "ip6": ("inherit",)}
    assert edited.count("ip6") == 1
    assert jailconf.with_section(edited, "network", ["ip6 = inherit;"], ["ip6"]) == edited
    assert jailconf.with_section(text, "checks", []) == text


@pytest.mark.parametrize("text", ["", "a {}\nb {}\n", 'a { x = "y; }', "a {\n# BEGIN keyless.sandbox rc\n}\n"])
def test_a_damaged_jail_conf_is_refused(text):
    with pytest.raises(KeylessError, match=r"jail\.conf"):
        jailconf.with_section(text, "rc", ["persist;"])


@seeded
@given(st.lists(st.text(" \"'\\$;{}#/*+=,aé`"), min_size=1, max_size=4))
def test_text_stays_text_in_jail_conf(argv):
    text = jailconf.with_section(STOCK, "checks", [jailconf.append("exec.prepare", shlex.join(argv))])
    assert shlex.split(*jailconf.parameters(text)["exec.prepare"]) == argv


@seeded
@given(st.text(" \n\"'\\$;{}#/*+=,a"))
def test_any_jail_conf_parses_or_is_refused(text):
    with contextlib.suppress(KeylessError):
        assert all(text[each.end - 1] == ";" for each in jailconf.statements(text))


@seeded
@given(st.text(" #\\é0a", max_size=8))
def test_text_stays_text_in_fstab(name):
    wanted = mounts.parse([{"src": f"/srv/{name}x", "dest": f"/mnt/{name}x"}])
    text = mounts.with_mounts("# mine\ntmpfs /elsewhere tmpfs rw 0 0", wanted, "a", CONFIG)
    assert mounts.declared(mounts.parse_fstab(text), "a", CONFIG) == wanted
    assert text.startswith("# mine\ntmpfs /elsewhere tmpfs rw 0 0\n")


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "none"},
        {"mode": "loopback", "address": "10.0.0.5", "interface": "lo1"},
        {"mode": "routed", "address": "10.20.0.1"},
        {"mode": "routed", "address": "10.20.0.2/30", "gateway": "10.20.0.1"},
        {"mode": "bridged", "address": "192.0.2.9/24", "gateway": "192.0.2.1", "interface": "bridge0"},
    ],
)
def test_a_network_reads_back_as_written(options):
    link = network.parse(options)
    assert network.observed(jailconf.with_section(STOCK, "network", network.render(link, "a-b"), network.KEYS)) == link


def test_interface_names_fit_and_differ():
    names = ["alpha", "a-b", "a_b", "x" * 11, "x" * 12, "x" * 63, "bastille1"]
    found = [network.host_interface(name) for name in names]
    assert (found[0], len(set(found)), max(map(len, found))) == ("e0a_alpha", len(names), 15)
    assert "e0a_bastille1" not in found


@pytest.mark.parametrize(
    "options",
    [
        *({"name": name} for name in ("all", "ALL", "12", "-a", "a b", "a.b", "a\n", "../a", "")),
        {"clone_from": "image"},
        {"clone_from": "all@x"},
        {"clone_from": "image@x", "release": "15.1-RELEASE"},
        {"release": "../x"},
        {"limits": {"cputime": 10}},
        {"limits": {"memoryuse": "2G:deny="}},
        {"quota": "1K"},
        {"tags": ["a,b"]},
        {"packages": ["-f"]},
        {"parameters": {"path": "/"}},
        {"parameters": {"a;b": 1}},
        {"start_checks": [["true"]]},
        *({"mounts": [{"src": "/srv", "dest": dest}]} for dest in ("/", "/a/../..", "mnt", "/dev/x", "/a\nb")),
        {"network": {"mode": "routed"}},
        {"network": {"mode": "routed", "address": "10.0.0.1/24"}},
        {"network": {"mode": "routed", "address": "10.0.0.1", "gateway": "10.0.0.9"}},
        {"network": {"mode": "loopback", "address": "10.0.0.1", "gateway": "10.0.0.2"}},
        {"network": {"mode": "bridged", "address": "10.0.0.1/24", "interface": "b; x"}},
    ],
)
def test_bad_options(options):
    assert spec.parse({"name": "all-1", "quota": "5G", "tags": None}) == spec.Jail("all-1", quota=5 << 30)
    with pytest.raises(KeylessError):
        spec.parse({"name": "a", **options})
