"""A profile allows exactly what was declared. The expected verdicts here use neither the renderer nor the model."""

from pathlib import PurePosixPath

from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt.policy import parse
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt.render import render
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.sbpl import Profile, audit

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=HealthCheck)

# Few names, so that trees nest often. "a" and "ab" catch a prefix that is taken for a tree.
NAMES = ["a", "ab", "my site", 'x") (allow default) ;', "back\\slash\\", "(a|b)+[$", "日本"]
TOPS = {"/Users/me": "/Users/me", "/tmp": "/private/tmp", "/private/tmp": "/private/tmp", "/Volumes/W": "/Volumes/W"}
paths = st.builds(
    lambda top, names: "/".join([top, *names]),
    st.sampled_from(list(TOPS)),
    st.lists(st.sampled_from(NAMES[:2]) | st.sampled_from(NAMES), max_size=3),
)
ports = st.lists(st.integers(1, 65535), max_size=3)
FILE_OPTIONS = ("read", "write", "scratch", "deny_read", "deny_write")
policies = st.fixed_dictionaries(
    {
        **{option: st.lists(paths, max_size=3) for option in FILE_OPTIONS},
        "connect": ports,
        "listen": ports,
        "allow": st.sampled_from([[], ["hard_links"]]),
    }
)


def real(path):
    top = next(top for top in TOPS if path.startswith(top))
    return PurePosixPath(TOPS[top] + path[len(top) :])


def expected_verdicts(options, path):
    def inside(*names):
        return any(path.is_relative_to(real(tree)) for name in names for tree in options[name])

    def above(*names):
        return any(real(tree).is_relative_to(path) for name in names for tree in options[name])

    readable = (inside("read", "write", "scratch") or above("read", "write", "scratch")) and not inside("deny_read")
    writable = inside("write", "scratch") and not inside("deny_read", "deny_write")
    movable = writable and not above(*FILE_OPTIONS) and str(path) != "/Users/me"
    return {
        "file-read-data": readable,
        "file-read-metadata": readable,
        "file-write-data": writable,
        "file-write-mode": writable,
        "file-write-create": movable,
        "file-write-unlink": movable,
        "file-link": writable and bool(options["allow"]),
        "process-exec": not inside("deny_read"),
    }


@seeded
@given(policies, paths)
def test_files(options, elsewhere):
    profile = Profile(render(parse(options)).text)
    declared = [elsewhere, *(path for option in FILE_OPTIONS for path in options[option])]
    near = {p for path in map(real, declared) for p in (path, path / "new", path.parent, PurePosixPath(f"{path}b"))}
    for path in near - {PurePosixPath("/private")}:
        for operation, verdict in expected_verdicts(options, path).items():
            assert profile.allows(operation, path=str(path)) is verdict, (operation, path)
            assert profile.allows_if_last_rule_wins(operation, path=str(path)) is verdict, (operation, path)


@seeded
@given(ports, ports, st.integers(1, 65535))
def test_network(connect, listen, other):
    profile = Profile(render(parse({"connect": connect, "listen": listen})).text)
    for port in {*connect, *listen, other}:
        for host in ("127.0.0.1", "::1"):
            assert profile.allows("network-outbound", remote=f"tcp:{host}:{port}") is (port in connect)
            assert profile.allows("network-inbound", local=f"tcp:{host}:{port}") is (port in listen)
            assert profile.allows("network-bind", local=f"tcp:{host}:{port}") is (port in listen)
            assert not profile.allows("network-outbound", remote=f"udp:{host}:{port}")
        assert not profile.allows("network-outbound", remote=f"tcp:192.0.2.1:{port}")


@settings(seeded, max_examples=20)
@given(policies)
def test_no_grant_opens_a_route_out(options):
    options = {**options, "write": [*options["write"], "/Users/me/site"], "connect": [4000], "allow": []}
    assert audit.open_routes(Profile(render(parse(options)).text), "/Users/me", "/Users/me/site", 4000) == set()


@seeded
@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"], exclude_characters="/*"), max_size=20))
def test_any_name_stays_data(name):
    tree = f"/Volumes/x{name}"
    profile = Profile(render(parse({"write": [tree], "deny_read": [f"{tree}/x{name}"]})).text)
    plain = Profile(render(parse({"write": ["/Volumes/x"], "deny_read": ["/Volumes/x/x"]})).text)
    assert [rule[:2] for rule in profile.written] == [rule[:2] for rule in plain.written]
    assert profile.allows("file-write-data", path=f"{tree}/file")
    assert not profile.allows("file-read-data", path=f"{tree}/x{name}")
    assert not profile.allows("file-write-data", path=f"{tree}x/file")


@settings(seeded, max_examples=15)
@given(policies)
def test_order_and_repetition_do_not_change_the_text(options):
    assert render(parse(options)) == render(parse({name: items[::-1] * 2 for name, items in options.items()}))
