import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.durations import seconds


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90), ("30m", 1800), ("2h", 7200), ("1d", 86400), ("1h30m", 5400), (" 2H ", 7200)]
)
def test_a_length_of_time_is_read(text, expected):
    assert seconds(text) == expected


@pytest.mark.parametrize("text", ["", "0s", "30", "-1h", "1.5h", "1M", "1mo", "soon", "1h; id", "9" * 30 + "d"])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(KeylessError, match="is not a length of time above zero, such as 90s"):
        seconds(text)
