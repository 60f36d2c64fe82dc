import json
from dataclasses import replace

from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import as_options, received
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration import inventory
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import read_host

PROXY = {"keyless_proxy_models": [{"name": name, "provider": "echo"} for name in ("claude-sonnet", "claude-haiku")]}


def host_with(*sandboxes, backends=("srt",), **variables):
    """One machine that is its own proxy."""
    return read_host("laptop", backends, ["laptop"], lambda _host: {"sandboxes": list(sandboxes), **PROXY, **variables})


def as_received(name, groups, variables):
    """With the host as a module gets it from the action."""
    own = {**variables, "inventory_hostname": name, "groups": groups, "hostvars": {}}
    read = inventory.for_task(own, lambda value: value)[0]
    return replace(read, host=received(json.loads(json.dumps(as_options(read.host)))))


def declared(defaults=None, backends=("srt",), **fields):
    read = host_with({"name": "alpha", **fields}, backends=backends, sandbox_defaults=defaults)
    assert read.problems == []
    return read.host.sandboxes[0]


def problem_with(backends=("srt",), **fields):
    (problem,) = host_with({"name": "alpha", **fields}, backends=backends).problems
    return problem
