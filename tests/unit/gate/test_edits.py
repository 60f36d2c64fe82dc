import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.edits import is_untouched

LOADED = {"changed": 100, "written": 99}


@pytest.mark.parametrize(
    ("then", "now", "settling", "untouched"),
    [
        (LOADED, LOADED, 0, True),
        (LOADED, {"changed": 160, "written": 99}, 300, True),
        (LOADED, {"changed": 160, "written": 99}, 0, False),
        (LOADED, {"changed": 160, "written": 160}, 300, False),
        (LOADED, {"changed": 900, "written": 99}, 300, False),
    ],
)
def test_only_a_file_systems_own_late_change_is_no_edit(then, now, settling, untouched):
    assert is_untouched(then, now, settling) == untouched
