"""Which addresses bypass the gate, which of the host's ports answer inside, and what `keyless why` says of both."""

import functools
from dataclasses import replace

import pytest
import requests.utils
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import GateSettings
from ansible_collections.keyless.sandbox.plugins.module_utils._model.read_egress import parse_entry
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Port, Sandbox
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import explain, loopback, tool_setup
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.places import Places

LINUX = Places("/h", "/w", "/c", "/k", "/t", "/n", "x64", "127.0.0.1", 3128, 1080)
JAIL = LINUX._replace(gate="10.213.0.1", address="10.213.0.7")
SEATBELT, SRT_ON_A_MAC = LINUX._replace(loopback="shared"), LINUX._replace(loopback="closed")


def declared(*entries, name="alpha"):
    return Sandbox(name=name, egress=tuple(each for entry in entries for each in parse_entry(entry)))


def why(text, sandbox, places):
    gate = Wanted((sandbox,), None, GateSettings("", 21000, (), (), 1, 1))
    of_gate = functools.partial(explain.host, gate=gate, sandbox=sandbox, resolve=lambda _name: [])
    asked, env = explain.parse_destination(text), tool_setup.way_out(sandbox, places)
    return explain.as_clients_see_it(asked, of_gate, sandbox, env, shares_loopback=places.loopback != "own")


def bypasses(url, sandbox, places=LINUX):
    return requests.utils.should_bypass_proxies(url, tool_setup.way_out(sandbox, places)["no_proxy"])


@pytest.mark.parametrize("host", ["localhost", "127.8.8.8", "0.0.0.0", "[::1]", "alpha", "10.213.0.7"])
def test_own_addresses_bypass_the_gate(host):
    assert bypasses(f"http://{host}:3000/", declared(), JAIL)


@pytest.mark.parametrize(
    ("name", "entry", "url"),
    [
        ("dev", "pkg.go.dev", "https://pkg.go.dev/"),
        ("g", "*.example.org", "https://a.example.org/"),
        ("alpha", "127.0.0.2:443", "https://127.0.0.2/"),
        ("alpha", "10.213.0.9:80", "http://10.213.0.9/"),
    ],
)
def test_no_own_address_hides_a_listed_host(name, entry, url):
    assert not bypasses(url, declared(entry, name=name), JAIL)


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        (LINUX, "127.0.0.1:8099,localhost:5432,[::1]:9000"),
        (SEATBELT, "127.0.0.1:80,127.0.0.1:3128,127.0.0.1:8099,localhost:5432,127.0.0.1:5432,[::1]:5432,[::1]:9000"),
        (SRT_ON_A_MAC, None),
    ],
)
def test_the_ports_that_answer_inside(places, expected):
    sandbox = declared("127.0.0.1:80", "127.0.0.1:3128", "127.0.0.1:8099", "localhost:5432", "[::1]:9000", "a.test")
    env = tool_setup.way_out(sandbox, places)
    assert env.get(loopback.VARIABLE) == expected
    assert loopback.host_ports_in(env) == loopback.host_ports(sandbox, places)


@pytest.mark.parametrize(
    ("places", "target", "allowed", "words"),
    [
        (LINUX, "127.0.0.1:8099", True, "any client reach it through the gate"),
        (LINUX, "localhost:8099", True, "`egress: 127.0.0.1:8099`"),
        (LINUX, "[::1]:8099", False, "own server answers there"),
        (LINUX, "127.0.0.1:80", True, "Most clients do not ask the gate"),
        (LINUX, "localhost:3000", False, "own server answers there"),
        (LINUX, "127.0.0.1:21004", False, "belongs to the gate"),
        (LINUX, "0.0.0.0:3000", True, "own address"),
        (LINUX, "alpha:3000", True, "own address"),
        (JAIL, "10.213.0.7:3000", True, "own address"),
        (JAIL, "10.213.0.1:9000", True, "Most clients do not ask the gate"),
        (JAIL, "10.213.0.9:3000", False, "No entry"),
        (SEATBELT, "127.0.0.1:8099", True, "around the gate"),
        (SEATBELT, "localhost:5173", True, "`ports` lists it"),
        (SEATBELT, "0.0.0.0:3000", False, "No entry"),
        (SRT_ON_A_MAC, "127.0.0.1:8099", True, "Most clients do not ask the gate"),
    ],
)
def test_why(places, target, allowed, words):
    sandbox = replace(declared("127.0.0.1:8099", "127.0.0.1:80", "10.213.0.1:9000"), ports=(Port(5173),))
    answer = why(target, sandbox, places)
    assert (answer.allowed, words in answer.reason) == (allowed, True), answer


def test_a_jail_gets_copies_of_the_authorities_and_of_the_relay(monkeypatch, tmp_path):
    (tmp_path / "cert.pem").write_text("# none\n")
    monkeypatch.setattr(tool_setup, "_IS_COPIED", True)
    monkeypatch.setattr(tool_setup.authorities, "BUNDLE", str(tmp_path / "cert.pem"))
    sandbox = declared("127.0.0.1:8099")
    env, files = tool_setup.way_out(sandbox, JAIL), tool_setup.files(sandbox, JAIL)
    assert files[env["REQUESTS_CA_BUNDLE"].removeprefix("/c/")] == "# none\n"
    *_python, program, command = loopback.with_host_ports(["make"], env, "/c")
    assert (program.removeprefix("/c/") in files, command) == (True, "make")
    assert loopback.with_host_ports(["make"], tool_setup.way_out(declared(), JAIL), "/c") == ["make"]


def test_declared_options_for_java_follow_ours_and_other_variables_replace_ours():
    ours = tool_setup.way_out(declared(), LINUX)
    env = tool_setup.with_declared(ours, {"JAVA_TOOL_OPTIONS": "-Xmx1g", "no_proxy": "x"})
    assert (env["JAVA_TOOL_OPTIONS"], env["no_proxy"]) == (ours["JAVA_TOOL_OPTIONS"] + " -Xmx1g", "x")
