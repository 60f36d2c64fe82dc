"""What `keyless why` answers."""

import ipaddress

import pytest
import yaml
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._model.egress import Destination
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import GateSettings, Upstream
from ansible_collections.keyless.sandbox.plugins.module_utils._model.read_egress import parse_entry
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Direct, Mount, Sandbox, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import explain
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import Grant, declared_grants

FORGE = Destination("forge.test", 22)
SANDBOX = Sandbox(
    name="alpha",
    egress=(Destination("*.example.org", 443), FORGE, Destination("inner.test", 443)),
    presets={"@forge": (FORGE,)},
    workspace=Workspace("/home/me/site", "clone", (".env*", "keys/")),
    mounts=(Mount("/srv/docs", "/mnt/docs", "ro"),),
    direct=(Direct("192.0.2.5", 5432, "tcp"),),
)
GATE = Wanted((SANDBOX,), Upstream("mini.test", 4000, True, ""), GateSettings("", 21000, (), (), 1, 1))
GRANTS = [Grant("/usr", False, "the host's programs"), *declared_grants(SANDBOX, "/workspace")]


def host(text):
    def resolve(name):
        assert any(each.covers(name, asked.port) for each in SANDBOX.egress), "an unlisted name was looked up"
        return [ipaddress.ip_address("10.0.0.5" if name == "inner.test" else "198.51.100.1")]

    asked = explain.parse_destination(text)
    return explain.host(asked, GATE, SANDBOX, resolve)


def path(text, write=False, obstacle=None):
    return explain.path(text, write, GRANTS, SANDBOX.workspace, obstacle)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("Docs.Example.org.", "egress: *.example.org:443"),
        ("https://me@a.example.org/x?y", "egress: *.example.org:443"),
        ("git@forge.test:me/x.git", "egress: forge.test:22, from @forge"),
        ("192.0.2.5:5432", "direct: 192.0.2.5:5432/tcp"),
    ],
)
def test_an_allowed_host_comes_with_its_rule(text, rule):
    assert (host(text).allowed, host(text).rule) == (True, rule)


@pytest.mark.parametrize("text", ["example.org", "forge.test", "http://a.example.org", "2001:db8::1", "bücher.test:81"])
def test_the_suggested_line_would_allow_the_host(text):
    answer = host(text)
    [entry] = yaml.safe_load(answer.line)["egress"]
    assert not answer.allowed
    assert any(each.covers(*explain.parse_destination(text)) for each in parse_entry(entry))


def test_a_private_address_must_be_listed_too_and_some_ports_never_open():
    assert (host("inner.test").allowed, host("inner.test").line) == (False, 'egress: ["10.0.0.5"]')
    for text in ("mini.test:4000", "localhost:21004"):
        assert (host(text).allowed, host(text).line) == (False, None)


@pytest.mark.parametrize("text", ["", "a b", "*.example.org", "host:0", "host:99999", "ftp://host:80", "[::1"])
def test_nonsense_is_an_error(text):
    with pytest.raises(KeylessError, match="neither a host nor a path"):
        explain.parse_destination(text)


def test_a_path_may_be_the_hosts_or_the_sandboxes():
    assert "sees it as /mnt/docs/a" in path("/srv/docs/a").reason
    assert all(path(text).allowed for text in ("/srv/docs/a", "/mnt/docs/a", "/usr/bin/git", "/home/me/site/a"))
    assert path("/workspace/a", write=True).allowed
    assert not any(path(text, write=True).allowed for text in ("/mnt/docs/a", "/usr/bin/git", "/home/me/site/a"))
    assert path("/mnt/docs/a", write=True).line == 'mounts: [{src: "/srv/docs", dest: "/mnt/docs", mode: rw}]'


def test_an_unseen_path_comes_with_a_mount_unless_none_could_name_it():
    assert yaml.safe_load(path("/srv/docs: 2").line) == {"mounts": [{"src": "/srv/docs: 2", "dest": "/mnt/docs: 2"}]}
    assert path("/home/me", obstacle="holds a home").line is None


def test_an_excluded_file_names_its_pattern():
    assert path("/home/me/site/keys/id").rule == "workspace.exclude: keys/"
    assert path("/home/me/site/api/.env").line == 'workspace: {exclude: ["keys/"]}'
