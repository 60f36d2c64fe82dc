import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings.merge import (
    Ledger,
    lookup,
    merge,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings.wanted import (
    NOTHING,
    from_options,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


hosts = st.lists(st.sampled_from(["a.example", "b.example", "*.c.example"]), max_size=3)
paths = st.lists(st.sampled_from(["~/.ssh", "/srv/a"]), max_size=2)
originals = some(
    model=st.just("opus"),
    permissions=some(deny=st.lists(st.sampled_from(["Bash(rm *)", "Read(~/.ssh)"]), max_size=2)),
    sandbox=some(
        enabled=st.sampled_from([True, False, None]),
        network=some(allowedDomains=hosts, strictAllowlist=st.booleans()),
        filesystem=some(denyRead=paths),
    ),
)
declarations = st.builds(
    from_options, some(hosts=hosts, deny_read=paths, deny_env=st.just(["TOKEN"])), managed=st.booleans()
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=HealthCheck)
@given(originals, st.lists(declarations, min_size=1, max_size=3))
def test_history_leaves_no_trace(original, history):
    current, ledger = original, Ledger()
    for wanted in history:
        previous, (current, new_ledger) = current, merge(current, ledger, wanted)
        # A run that was cut short, before or after it wrote the settings, can still be taken back.
        for found in (previous, current):
            assert merge(found, ledger.joined(new_ledger), NOTHING)[0] == original
        ledger = new_ledger
        assert merge(current, ledger, wanted) == (current, ledger)
        assert all(lookup(current, key) == value for key, value in wanted.values.items())
        theirs = original.get("sandbox", {}).get("network", {}).get("allowedDomains", [])
        declared = wanted.items.get("sandbox.network.allowedDomains", [])
        assert set(current["sandbox"]["network"].get("allowedDomains", [])) == {*theirs, *declared}
    assert merge(current, ledger, NOTHING) == (original, Ledger())


def test_hosts_and_paths_are_normalised():
    options = {
        "hosts": ["GitHub.com.", "github.com", "[::1]:80", "192.0.2.1"],
        "deny_read": ["/a b//(c)/", "~/.ssh", "~"],
    }
    items = from_options(options, managed=False).items
    assert items["sandbox.network.allowedDomains"] == ["github.com", "[::1]:80", "192.0.2.1"]
    assert items["sandbox.filesystem.denyRead"] == items["sandbox.filesystem.denyWrite"] == ["/a b/(c)", "~/.ssh", "~"]
    assert items["permissions.deny"][:4] == ["Read(//a b/(c))", "Read(~/.ssh)", "Read(~/**)", "Edit(//a b/(c))"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(
            ("hosts", h)
            for h in ("*", "*.com", "@github", "https://a.example/x", "192.0.2.0/24", "a.example:70000", "")
        ),
        *(("deny_read", p) for p in ("", ".env", "~other/x", "/a/../b", "/a\nb", "/a/*", "/a[1]", "/a\\b", None)),
        ("deny_env", "TOKEN=hunter2"),
    ],
)
def test_refusals(option, value):
    with pytest.raises(KeylessError, match=option) as error:
        from_options({option: [value]}, managed=False)
    assert "hunter2" not in str(error.value)
