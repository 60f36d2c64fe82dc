"""pf.conf as people write and save it."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import pfconf
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from hypothesis import given, settings
from hypothesis import strategies as st

PLAIN = 'ext_if = "re0"\nset skip on lo\nnat on $ext_if from <jails> to any -> ($ext_if:0)\nblock in all\n'
FILES = {"/etc/skip": "set skip on epair\n", "/etc/windows": "# Rules\r\npass all\r\n"}
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def words(text):
    return [each.text.split() for each in pfconf.statements(text, FILES.get)]


def hooked(text):
    return pfconf.with_hooks(text, FILES.get)


def check(text):
    pfconf.check_characters(text, FILES.get, "/etc/pf.conf")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace(" ", "\t"),
        PLAIN.replace("\n", "  \n\n\t"),
        PLAIN.rstrip("\n"),
        PLAIN.rstrip("\n") + " \\",
        PLAIN.replace("\n", " # it's \"not { a rule\n"),
        PLAIN.replace('"', "'"),
        PLAIN.replace(" from", " \\\n\tfrom"),
        "# pass all \\\npass quick all\n" + PLAIN,
        "# Caf\udce9, café\xa0\r\n" + PLAIN,
    ],
)
def test_the_style_changes_neither_the_meaning_nor_the_operators_text(saved):
    check(saved)
    assert words(hooked(saved)) == words(hooked(PLAIN))
    assert pfconf.without_hooks(hooked(saved)).rstrip("\n") == saved.rstrip("\n")


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (PLAIN.replace("\n", "\r\n"), "/etc/pf.conf, line 1: .*Windows line end"),
        (hooked(PLAIN).replace("block in all\n", "block in all\r\n"), "line 13: .*Windows line end"),
        ("\ufeff# Rules\n" + PLAIN, "line 1: .*byte order mark"),
        (PLAIN.replace("skip on", "skip\xa0on"), "line 2: .*no-break space"),
        (PLAIN.encode("utf-16").decode("utf-8", "surrogateescape"), "line 1: .*UTF-16"),
        ('include "/etc/windows"\n', "/etc/windows, line 2: .*Windows line end"),
    ],
)
def test_what_pf_cannot_read_is_named(saved, complaint):
    check(PLAIN)
    with pytest.raises(KeylessError, match=complaint):
        check(saved)


@pytest.mark.parametrize(
    "saved",
    [
        "set skip on epair \\",
        "set skip on {\n\ttun0, # VPN\n\tepair\n}\n",
        "set skip on{epair}\n",
        'inner = "{ tun0\n epair }"\nset skip on $inner\n',
        'opening = "{"\nset skip on epair\n',
        "note = '# {'\nset skip on epair\n",
        "include '/etc/skip'\n",
    ],
)
def test_a_bypass_is_found_however_it_is_written(saved):
    assert len(pfconf.bypasses(saved, FILES.get, "/etc/pf.conf", {"epair"})) == 1
    assert pfconf.bypasses(saved, FILES.get, "/etc/pf.conf", {"lo0"}) == []


def test_a_rule_added_between_the_marks_is_kept_after_the_hooks():
    edited = hooked(PLAIN).replace('anchor "keyless-host"\n', 'block quick from <banned>\nanchor "keyless-host"\n')
    assert hooked(edited) == hooked(PLAIN.replace("block in", "block quick from <banned>\nblock in"))


def test_marks_that_an_editor_has_indented_are_still_ours():
    indented = "".join(f"\t{line}\n" for line in hooked(PLAIN).splitlines())
    assert words(hooked(indented)) == words(hooked(PLAIN))


PIECES = [*"\n\n\\\"'#{} \t\r$=", "pass", "nat ", "anchor ", "a", "include ", "/etc/skip", "set skip on epair"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_kept_and_a_second_edit_changes_nothing(text):
    edited = hooked(text)
    assert pfconf.without_hooks(edited).removesuffix("\n") == text.removesuffix("\n")
    assert hooked(edited) == edited
    assert all(1 <= each.top <= text.count("\n") + 1 for each in pfconf.statements(text, FILES.get))
