import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.durations import (
    check_budget_duration,
    check_duration,
)


@pytest.mark.parametrize("check", [check_duration, check_budget_duration])
class TestBothKinds:
    @pytest.mark.parametrize("text", ["30s", "90m", "24h", "1d", "2w", "1mo"])
    def test_one_number_and_one_unit_is_allowed(self, check, text):
        assert check(text) == text

    @pytest.mark.parametrize("text", ["10ms", "1y", "30", 30, "1.5h", "-1", "", "0s", "1M", "1d\n", "\u0661d"])
    def test_what_the_server_would_misread_is_refused(self, check, text):
        with pytest.raises(KeylessError, match="one whole number"):
            check(text)

    @pytest.mark.parametrize(("text", "remedy"), [("1h30m", "90m"), ("1D", "1d"), ("1d 12h", "36h"), ("daily", "1d")])
    def test_the_refusal_gives_the_right_spelling(self, check, text, remedy):
        with pytest.raises(KeylessError, match=f"Write {remedy}:"):
            check(text)


def test_only_a_lifetime_may_be_several_months():
    assert check_duration("2mo") == "2mo"
    with pytest.raises(KeylessError, match="60d"):
        check_budget_duration("2mo")
