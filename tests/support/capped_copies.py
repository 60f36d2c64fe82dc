"""Copies with and without a cap, made by the library that the `keyless` command uses, and calls through their gate."""

import contextlib
import http.client
import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.choice import for_this_host
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.copying import making, places
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import billing

from tests.support.deployment import forget_spend, gate_ports, site


@contextlib.contextmanager
def templates(*declared):
    """Yields a function that makes a copy of one, and returns its name."""
    made = []

    def copy(template, cap=None):
        backend = for_this_host()
        made.append(name := places.new_name(backend, template))
        places.claim(making.of_baseline(backend, name, template, cap))
        assert making.make(backend, name, print) == []
        return name

    names = [each["name"] for each in declared]
    forget_spend(*names)
    site(*declared)
    try:
        yield copy
    finally:
        for name in made:
            making.remove(for_this_host(), name, print)
        site(*({"name": name, "state": "absent", "discard": True} for name in names))


def send_as(name, path, body):
    """To the port of the gate that the sandbox's own leads to. `spending.answer` reads what comes back."""
    connection = http.client.HTTPConnection("127.0.0.1", gate_ports(name)[1], timeout=300)
    connection.request("POST", path, json.dumps(body), {"content-type": "application/json"})
    return connection


def bill(name, since=0, settled=True):
    return billing.of(name, since, pytest.fail, settled)
