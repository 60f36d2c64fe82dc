import types

import pytest

from roles.keyless_proxy.files.litellm import keyless_formats as formats


def calls(*origins):
    return {"role": "assistant", "tool_calls": [{"id": "same", formats.ORIGIN: origin} for origin in origins]}


def result(origin, text):
    return {"role": "tool", "tool_call_id": "same", "content": text, formats.ORIGIN: origin}


def outline(*messages):
    paired = formats.in_order_of_calls(formats.paired(messages))
    assert formats.ORIGIN not in str(paired)
    return [
        [call["id"] for call in one["tool_calls"]] if "tool_calls" in one else (one.get("tool_call_id"), one["content"])
        for one in paired
    ]


@pytest.mark.parametrize(
    ("asked", "answered", "order"),
    [
        ([("ls", None), ("ls", None)], [("ls", None), ("ls", None)], "ab"),
        ([("ls", "x"), ("ls", "y")], [("ls", "y"), ("ls", "x")], "ba"),
        ([("ls", None), ("ls", None)], [("ls", "x"), ("ls", "y")], "ab"),
        ([("ls", None), ("cat", None)], [("cat", None), ("ls", None)], "ba"),
    ],
)
def test_each_result_follows_its_own_call_and_precedes_the_image(asked, answered, order):
    image = {"role": "user", "content": "image"}
    assert outline(calls(*asked), image, *map(result, answered, "ab")) == [
        ["call00000", "call00001"],
        ("call00000", order[0]),
        ("call00001", order[1]),
        (None, "image"),
    ]


def test_ids_differ_between_turns_and_an_unanswered_call_takes_no_later_result():
    origin = ("ls", "x")
    assert outline(calls(origin), calls(origin), result(origin, "a")) == [
        ["call00000"],
        ["call00001"],
        ("call00001", "a"),
    ]


def test_a_result_without_a_call_is_left_for_the_provider_to_judge():
    assert outline(result(("ls", None), "a")) == [("same", "a")]


def test_top_p_goes_only_beside_a_temperature():
    assert formats.with_one_sampler({"temperature": 0, "top_p": 1}) == {"temperature": 0}
    assert formats.with_one_sampler({"top_p": 1}) == {"top_p": 1}


def test_a_renamed_internal_stops_the_start():
    with pytest.raises(AttributeError, match="transform_request"):
        formats._wraps(types.SimpleNamespace(), "transform_request")
