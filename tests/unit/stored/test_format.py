"""How stored state is versioned, and that no golden file lies idle."""

import json
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import state
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError

from tests.unit.stored import golden

THIRD = state.Format(
    lambda seconds: {"seconds": seconds},
    lambda stored: stored["seconds"],
    lambda first: {"minutes": 60 * first["hours"]},
    lambda second: {"seconds": 60 * second["minutes"]},
)


@pytest.mark.parametrize(
    "stored", [{"format": 1, "hours": 2}, {"format": 2, "minutes": 120}, {"format": 3, "seconds": 7200}]
)
def test_an_older_format_is_migrated_and_written_in_the_newest(stored):
    assert THIRD.text(THIRD.parse(json.dumps(stored), "there")) == '{\n  "format": 3,\n  "seconds": 7200\n}\n'


def test_a_newer_format_is_refused_with_advice():
    with pytest.raises(KeylessError, match=r"^there has format 4, and this release reads 3\. Upgrade the collection"):
        THIRD.parse('{"format": 4, "seconds": 1}', "there")


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"\0\0\0", b"\xff\xfe{", b'{"format": 3, "sec', b"[]", b"null", b'{"seconds": 1}'),
        *(b'{"format": 0, "seconds": 1}', b'{"format": -1, "seconds": 1}', b'{"format": "3", "seconds": 1}'),
        *(b'{"format": 3}', b'{"format": 1, "minutes": 1}', b'{"format": 1, "hours": null}'),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(tmp_path, content):
    path = tmp_path / "state.json"
    path.write_bytes(content)
    with pytest.raises(KeylessError, match=rf"^{path} is damaged .* Restore it from a backup"):
        THIRD.load(path)
    assert path.read_bytes() == content


def test_a_missing_file_is_no_damage(tmp_path):
    assert THIRD.load(tmp_path / "state.json") is None


def test_it_is_stored_for_root_alone_and_kept_out_of_diffs():
    entry = THIRD.entry(Path("/state.json"), 1)
    assert (entry.mode, entry.owner, entry.secret) == (0o600, 0, True)


def test_every_golden_file_is_named_by_a_test_and_described():
    tests = "".join(text for path in Path(__file__).parents[1].rglob("*.py") if "golden" in (text := path.read_text()))
    names = {str(path.relative_to(golden.DIRECTORY)) for path in golden.DIRECTORY.rglob("*") if path.is_file()}
    assert [name for name in sorted(names) if f'"{name}"' not in tests] == []
    assert [
        name for name in sorted(names - {"README.md"}) if f"`{Path(name).name}`" not in golden.text("README.md")
    ] == []
