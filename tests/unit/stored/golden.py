"""The golden files, and the hosts that their inventories declare."""

import json
from dataclasses import replace
from pathlib import Path

import yaml
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import read_host

DIRECTORY = Path(__file__).parent / "format-1"


def text(name):
    return (DIRECTORY / name).read_bytes().decode()


def opened(stored_as, name):
    return stored_as.load(DIRECTORY / name)


# What leads tools to the gate has grown since, and every run of the playbook writes it anew.
_GROWN = ("no_proxy", "NO_PROXY", "JAVA_TOOL_OPTIONS")


def as_released(launch, stored):
    """A launch of today, with only the variables and seeds that the stored one has."""
    env = {name: stored.env[name] if name in _GROWN else launch.env[name] for name in stored.env}
    seeds = {"home_files": only(launch.home_files, stored.home_files)} if hasattr(launch, "home_files") else {}
    return replace(launch, env=env, **seeds)


def only(now, before):
    return {name: now[name] for name in before}


def without_new_fields(launch, name):
    """The text of its file, less the declared fields that the golden file does not know."""
    written = json.loads(launch.entry().text)
    written["declared"] = only(written["declared"], json.loads(text(name))["declared"])
    return json.dumps(written, indent=2, sort_keys=True) + "\n"


def variables(inventory):
    """Of each host, and the hosts of each group."""
    groups = yaml.safe_load(text(inventory))
    hosts = {}
    for group in groups.values():
        for name, own in group.get("hosts", {}).items():
            hosts.setdefault(name, dict(groups.get("all", {}).get("vars", {}))).update(own or {})
    return hosts, {name: list(group.get("hosts", {})) for name, group in groups.items()}


def _declared(inventory, name, backend, change):
    hosts, groups = variables(inventory)
    change(hosts[name])
    declared = read_host(name, (backend,), groups.get("proxy_hosts", []), hosts.__getitem__)
    assert declared.problems == []
    return declared


def linux():
    return _declared("inventories/linux.yml", "laptop", "srt", lambda _own: None)


def freebsd(*more_sandboxes, **settings):
    def change(own):
        own.update(settings, sandboxes=[*own["sandboxes"], *more_sandboxes])

    return _declared("inventories/freebsd.yml", "hydra", "jail", change)


def macos(backend="seatbelt", **fields):
    def change(own):
        own["workstation_sandbox_backend"] = backend
        own["sandboxes"][0].update(fields, ports=[] if backend == "srt" else [3000])

    return _declared("inventories/macos.yml", "mini", "seatbelt", change)


def sandbox(declared, name):
    return next(each for each in declared.host.sandboxes if each.name == name)
