import pytest
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration import inventory

from tests.support.declaration import as_received

GROUPS = {"workstations": ["mini"], "proxy_hosts": ["mini"]}
FACTS = {
    "mac": {"system": "Darwin", "os_family": "Darwin"},
    "linux": {"system": "Linux", "os_family": "Debian"},
}
MODELS = [{"name": "local", "provider": "openai_compatible", "api_base": "http://localhost:8000/v1", "free": True}]


def host(system, sandboxes, variables):
    return {"ansible_facts": FACTS.get(system, {}), "keyless_proxy_models": MODELS, "sandboxes": sandboxes, **variables}


def problems(*sandboxes, system="mac", **variables):
    mini = host(system, list(sandboxes), variables)
    return inventory.inventory_problems(["mini"], GROUPS, lambda _name: mini, with_facts=system in FACTS)["mini"]


def for_roles(*sandboxes, system="mac", **variables):
    return as_received("mini", GROUPS, host(system, list(sandboxes), variables))


@pytest.mark.parametrize("system", ["mac", "not yet known"])
@pytest.mark.parametrize(
    ("port", "owner"),
    [
        (3000, "sandbox 'a'"),
        (21000, "the gate"),
        (21999, "the gate"),
        (4000, "the proxy"),
        (11434, "Ollama"),
        (8000, "the provider of local"),
    ],
)
def test_a_port_has_one_owner(system, port, owner):
    first = {"name": "a", "ports": [3000, 3000]}
    (problem,) = problems(first, {"name": "b", "ports": port}, system=system)
    assert problem.startswith(f"sandbox 'b', ports: port {port} belongs to {owner},")
    assert problems(first, {"name": "b", "ports": [3001, 22000]}, system=system) == []


def test_an_absent_sandbox_frees_its_ports_and_a_stopped_one_keeps_them():
    assert problems({"name": "a", "ports": 3000, "state": "absent"}, {"name": "b", "ports": 3000}) == []
    assert problems({"name": "a", "ports": 3000, "state": "stopped"}, {"name": "b", "ports": 3000})


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"ports": [{"port": 3000, "from": "192.0.2.0/24"}]}, "ports.from"),
        ({"ports": 0}, "ports.port"),
        ({"limits": {"memory": "1G"}}, "limits.memory"),
        ({"mounts": [{"src": "/Users/Shared/a", "dest": "/mnt/a"}]}, "mounts.dest"),
    ],
)
def test_what_seatbelt_cannot_enforce_is_refused(fields, path):
    (problem,) = problems({"name": "a", **fields})
    assert problem.startswith(f"sandbox 'a', {path}: ")
    assert problems({"name": "a", "ports": 3000, "limits": {"open_files": 99}, "mounts": "/Users/Shared/a"}) == []


@pytest.mark.parametrize("backend", ["seatbelt", "srt"])
def test_tls_trust_is_off_unless_asked_for(backend):
    def granted(*fields, **variables):
        sandboxes = [{"name": f"s{number}", **one} for number, one in enumerate(fields)]
        result = for_roles(*sandboxes, workstation_sandbox_backend=backend, **variables)
        return [sandbox.tls_trust for sandbox in result.host.sandboxes]

    assert granted({}, {"tls_trust": "yes"}) == [False, True]
    by_default = {"sandbox_defaults": {"tls_trust": True}}
    assert granted({}, {"tls_trust": False}, {"tls_trust": None}, **by_default) == [True, False, False]


def test_tls_trust_needs_a_mac_and_a_truth_value():
    asked = {"name": "a", "tls_trust": True}
    assert problems(asked) == problems(asked, system="not yet known") == []
    assert problems({**asked, "tls_trust": False}, system="linux") == []
    assert problems(asked, system="linux") == [
        "sandbox 'a', tls_trust: srt on Linux cannot enforce it. Remove it, or use Seatbelt on macOS."
    ]
    (problem,) = problems({**asked, "tls_trust": "github.com"})
    assert problem.startswith("sandbox 'a', tls_trust: ")


def test_srt_takes_no_ports():
    assert "all loopback ports or none" in problems({"name": "a", "ports": 3000}, workstation_sandbox_backend="srt")[0]
    assert problems({"name": "a"}, workstation_sandbox_backend="srt") == []


@pytest.mark.parametrize(
    ("system", "chosen", "backend", "tools"),
    [("mac", None, "seatbelt", []), ("mac", "SRT", "srt", ["srt"]), ("linux", "", "srt", ["srt"])],
)
def test_the_back_end(system, chosen, backend, tools):
    result = for_roles({"name": "a", "agent": "shell"}, system=system, workstation_sandbox_backend=chosen)
    assert (result.host.backend, list(result.host.npm_projects)) == (backend, tools)
    assert ("bubblewrap" in result.host.packages) is (system == "linux")


@pytest.mark.parametrize("variables", [{"workstation_sandbox_backend": "seatbelt"}, {"keyless_proxy_ollama": "yes"}])
def test_some_settings_need_a_mac(variables):
    assert problems(**variables) == []
    (problem,) = problems(system="linux", **variables)
    assert problem.startswith(next(iter(variables)))


def test_an_intel_mac_is_a_workstation_but_no_proxy_host():
    intel = {**FACTS["mac"], "machine": "x86_64"}
    assert "Intel Macs" in problems(ansible_facts=intel)[0]
    assert problems(ansible_facts={**intel, "machine": "arm64"}) == []
    variables = {"ansible_facts": intel, "sandboxes": "a"}
    found = inventory.inventory_problems(["imac"], {"workstations": ["imac"]}, lambda _name: variables, with_facts=True)
    assert found == {"imac": []}


@pytest.mark.parametrize("agent", ["claude-code", "gemini-cli", "codex", "deno"])
def test_each_agent_has_the_same_commands_on_both_systems(agent):
    def commands(system):
        (sandbox,) = for_roles({"name": "a", "agent": agent, "toolchains": "node"}, system=system).host.sandboxes
        return [name for component in sandbox.components for name in component.commands]

    assert commands("mac") == commands("linux") != []


@pytest.mark.parametrize("system", ["mac", "linux"])
def test_claude_codes_settings_come_from_a_sandbox(system):
    sandbox = {
        "name": "a",
        "egress": ["*.example.org:443", "[2001:db8::1]:22"],
        "workspace": {"src": "/srv/site", "mode": "rw"},
        "mounts": "/srv/docs",
    }
    listed = [{"sandbox": "a", "user": "me"}, {"scope": "managed", "state": "absent"}]
    mine, managed = for_roles(sandbox, system=system, workstation_sandbox_claude_code=listed).claude_code
    assert mine["hosts"] == ["*.example.org:443", "[2001:db8::1]:22"]
    assert (mine["user"], mine["allow_write"], mine["deny_write"]) == ("me", ["/srv/site"], ["/srv/docs"])
    assert managed == {"scope": "managed", "state": "absent"}


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({"sandbox": "alpha"}, "user: it is missing"),
        ({"sandbox": "alfa", "user": "me"}, "Did you mean 'alpha'?"),
        ([{"sandbox": "alpha", "user": "me"}] * 2, "listed twice"),
        ({"sandbox": "lan", "user": "me"}, "'nas:443' is not a host"),
        ({"sandbox": "alpha", "scope": "managed"}, "sandboxes do not nest"),
    ],
)
def test_faulty_entries_for_claude_code(listed, expected):
    (problem,) = problems(
        {"name": "alpha"}, {"name": "lan", "egress": "nas:443"}, workstation_sandbox_claude_code=listed
    )
    assert expected in problem


@pytest.mark.parametrize(("system", "agent"), [("linux", "claude-code"), ("mac", "shell")])
def test_managed_settings_are_allowed_where_no_launched_claude_code_sees_them(system, agent):
    listed = {"sandbox": "a", "scope": "managed"}
    assert problems({"name": "a", "agent": agent}, system=system, workstation_sandbox_claude_code=listed) == []
