"""Seeded properties of the parsers: what is written reads back, and other text is refused without a crash."""

import contextlib
import ipaddress
import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import sizes
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import squid
from ansible_collections.keyless.sandbox.plugins.module_utils._model import durations, read_egress, values
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import config, limits, mounts
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings import document
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf import kernel
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import datasets
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
MARKS = [*'\n\r\t \\"#{}[]/:=,.*-019', "\ufeff", "\0", "é", "²", "\udcff", "9" * 30]


def text_of(*words):
    return st.lists(st.sampled_from([*words, *words, *MARKS]), max_size=12).map("".join)


PARSERS = [
    (values.size, text_of("G", "MiB", "2")),
    (values.dollars, text_of("$", "usd", "e9", "nan")),
    (values.count(), text_of("+", "_")),
    (values.absolute_path, text_of("..", "~", "a")),
    (
        lambda text: read_egress.parse_entry(values.line(text)),
        text_of("https://", "a.example", "::1", "@", "%", "xn--"),
    ),
    (lambda text: sizes.parse_size(text, "quota"), text_of("G", "PiB", "2")),
    (durations.check_budget_duration, text_of("mo", "M", "h", "d", "daily")),
    (document.parse, text_of('{"a":', "null", "1e999", "\\ud800")),
    (config.parse_version, text_of("\nBASTILLE_VERSION=", "0.", "'")),
    (limits.parse_rules, text_of("jail:a:maxproc:deny=", "/jail", "g")),
    (mounts.parse_fstab, text_of(" nullfs ", "\\040", "\\377", "/a ")),
    (mounts.parse_table, text_of("a /b nullfs\trw 0 0", "/a")),
    (datasets.parse_list, text_of("pool/a", "\t-" * (len(datasets.COLUMNS) - 1), "none")),
    (kernel.parse_rules, text_of('anchor "', '" all {\n', "\n}\n", "pass all", "..")),
    (kernel.parse_preview, text_of("table <t>", " { ", " }", " file ", "nat ", "pass ")),
    (kernel.parse_skipped, text_of("lo0", "(skip)")),
    (squid.parse_connections, text_of("\n\tremote: a:1\n\tlocal: b:2\nuri ", "http://", "a.example")),
]


@pytest.mark.parametrize(("parse", "texts"), PARSERS)
@seeded
@given(data=st.data())
def test_any_text_is_read_or_refused(parse, texts, data):
    with contextlib.suppress(KeylessError):
        parse(data.draw(texts))


@seeded
@given(st.integers(1, 1023), st.sampled_from("MGT"), st.sampled_from(["{}", "{}B", " {}iB"]), st.booleans())
def test_the_declaration_and_the_modules_read_a_size_alike(number, unit, spelling, lower):
    text = f"{number}{spelling.format(unit.lower() if lower else unit)}"
    assert values.size(text) == sizes.parse_size(text, "quota") == number << {"M": 20, "G": 30, "T": 40}[unit]


NAMES = st.lists(st.text("aZ1é", min_size=1, max_size=5), max_size=3).map(lambda labels: ".".join([*labels, "example"]))
ADDRESSES = st.integers(1, 2**120).map(lambda number: f"[{ipaddress.IPv6Address(number).exploded}]")


@seeded
@given(NAMES | ADDRESSES, st.integers(1, 65535))
def test_an_egress_entry_in_its_canonical_form_means_the_same(host, port):
    (rule,) = read_egress.parse_entry(f"{host}:{port}")
    assert rule[1] == port
    assert read_egress.parse_entry(f"[{rule[0]}]:{port}" if ":" in rule[0] else f"{rule[0]}:{port}") == (rule,)


@seeded
@given(st.dictionaries(st.sampled_from(limits.RESOURCES), st.integers(0, 2**62), min_size=1), st.sampled_from("\n\r"))
def test_limits_read_back_and_other_rules_stay(wanted, ending):
    saved = f"# Ours{ending}\nuser:me:maxproc:deny=9{ending}\n\tjail:a:maxproc:deny=1"
    edited = limits.with_limits(saved, "a", wanted)
    assert limits.parse_rules(edited) == {"a": wanted}
    assert edited.startswith("# Ours\nuser:me:maxproc:deny=9\n")


WORDS = st.text('a é"\\\n\r\u2028\ufeff', max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


@seeded
@given(
    st.dictionaries(WORDS, JSON, min_size=1, max_size=3),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["  ", "    ", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\n"]),
)
def test_a_settings_file_is_written_back_as_it_was_saved(content, mark, indent, newline, ending):
    saved = mark + (json.dumps(content, indent=indent, ensure_ascii=False) + ending).replace("\n", newline)
    assert document.parse(saved)[0] == content
    assert document.dump(*document.parse(saved)) == saved


@seeded
@given(
    st.sampled_from(["url = https://me:{}@git.example/a", "extraHeader = Bearer {}", "password=\\\n {}", "token = {}"]),
    st.sampled_from(["[a]\n", "[a]\n\t", '[a "b"] ']),
    st.sampled_from(["", "\ufeff", "# Ours\n"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\n", "\n[core]\n"]),
)
def test_a_clone_gets_gits_settings_without_their_credentials(setting, section, start, newline, rest):
    saved = (start + section + setting.format("hunter2") + rest).replace("\n", newline).encode()
    cleaned = clone.without_credentials(saved)
    assert b"hunter2" not in cleaned
    assert cleaned.count(b"[") == saved.count(b"[")
