"""A typed answer is what the model wrote, or it is refused."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from reflectory.nodes.llm.parsing import json_object, typed

NUMBERS, TOTAL = TypeAdapter(list[int]), TypeAdapter(dict[str, float])


@pytest.mark.parametrize(
    ("reply", "adapter", "value"),
    [
        ("{'total': 7.5,}", TOTAL, {"total": 7.5}),
        ("{total: 7.5 // in euros\n}", TOTAL, {"total": 7.5}),
        ("{'paid': True, 'note': None}", TypeAdapter(dict), {"paid": True, "note": None}),
        ('It is {"total": 7}, see [1].', TOTAL, {"total": 7}),
        ('```json\n{"total": 7.5}\n```\nWith no lines it would be {} or {"total": 0}.', TOTAL, {"total": 7.5}),
        ('Shares lie in [0, 1).\n```json\n{"total": 0.5}\n```', TOTAL, {"total": 0.5}),
        ('Shares lie in [0, 1), so {"total": 0.5}', TOTAL, {"total": 0.5}),
        ('Shares lie in [0, 1[ :-{\n```\n{"total": 0.5}\n```', TOTAL, {"total": 0.5}),
        ('{"total": 7}\nAgain: {"total": 7}', TOTAL, {"total": 7}),
        ("Sure! [1, 2, 3]", NUMBERS, [1, 2, 3]),
        ("Here it is:\n[7]", NUMBERS, [7]),
        ("null", TypeAdapter(dict | None), None),
        ("None found.\n```json\nnull\n```", TypeAdapter(dict | None), None),
        ("The primes are [2, 3, 5], see [1]", NUMBERS, [2, 3, 5]),
        ("```json\n[2]\n```\nWithout any I would return [], as in [1, 2].", NUMBERS, [2]),
        ("As [1] shows, there are none:\r\n[]\r\n", NUMBERS, []),
        ("Here:\n[2, 3,]", NUMBERS, [2, 3]),
    ],
)
def test_a_slip_or_a_remark_leaves_the_value_as_it_was_meant(reply, adapter, value):
    assert typed(reply, adapter) == value


@pytest.mark.parametrize("written", ["3 + 4.5", "12 * 3", "10 - 2", "1,000", "7 or 8", "1/2", "7 million", ""])
def test_what_is_not_one_number_is_never_cut_down_to_one(written):
    with pytest.raises(ValueError, match="no complete JSON value"):
        typed(f'{{"total": {written}}}', TOTAL)


def test_a_citation_does_not_stand_in_for_a_list_that_is_wrong():
    with pytest.raises(ValueError, match="does not fit the schema"):
        typed('["two", "three"]\nSee [1].', NUMBERS)


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot answer, see [1].",
        "I cannot answer [1, 2].",
        "No data [2020].",
        "I cannot answer.\n\nSources:\n[1]",
        "Unknown.[1][2]",
        "- [ ] find out",
        "I could not read row[100, 200].",
        "null",
    ],
)
def test_the_brackets_of_prose_are_no_list(reply):
    with pytest.raises(ValueError, match="JSON"):
        typed(reply, NUMBERS)


@pytest.mark.parametrize(
    "reply",
    [
        '{"total": 7.5}\nWith no lines it would be {"total": 0}.',
        'Not {"total": 100} but {"total": 7}.',
        '```json\n{"total": 1}\n```\nor\n```json\n{"total": 2}\n```',
        'In the form {"total": 0}, it is {"total": 7',
        'In the form {"total": 0}, it is {"total": 3 + 4}',
        '{"total": 7} ' * 50 + '{"total": 8}',
    ],
)
def test_of_two_values_that_differ_none_is_chosen(reply):
    for read in (json_object, lambda text: typed(text, TOTAL)):
        with pytest.raises(ValueError, match="more than one JSON value"):
            read(reply)


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999", '"nan"'])
def test_a_number_that_json_lacks_is_refused(number):
    for reply, adapter in ((f'{{"total": {number}}}', TOTAL), (number, TypeAdapter(float))):
        with pytest.raises(ValueError, match="not JSON values"):
            typed(reply, adapter)


TEXT = st.lists(st.sampled_from([*'a {}[]()",:\\\n', "```"]), max_size=6).map("".join)
SCALAR = st.integers(-9, 9) | TEXT | st.none()
VALUE = SCALAR | st.lists(SCALAR, max_size=3) | st.dictionaries(TEXT, SCALAR, max_size=2)
RECORD = st.dictionaries(TEXT, VALUE, min_size=1, max_size=3)
REMARKS = ["Sure.", " see [1] ", "[0, 1)", "{}", "(a", " it's ", "{name}", "\n", "[a](b)", '"', "[2][3]"]
PROSE = st.lists(st.sampled_from(REMARKS), max_size=5).map("".join)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(RECORD, PROSE, PROSE, st.sampled_from([None, 2]))
def test_a_planted_value_is_found_in_a_fence_and_never_changed_outside_one(record, before, after, indent):
    written = json.dumps(record, indent=indent)
    assert typed(f"{before}\n```json\n{written}\n```\n{after}", TypeAdapter(dict)) == record
    found = record
    with contextlib.suppress(ValueError):
        found = typed(f"{before} {written} {after}", TypeAdapter(dict))
    assert found == record


@settings(derandomize=True, max_examples=60, deadline=None)
@given(RECORD, st.floats(0, 0.99))
def test_no_part_of_a_value_that_was_cut_short_passes_for_it(record, share):
    written = json.dumps(record)
    with pytest.raises(ValueError, match="JSON"):
        typed(f"Here: {written[: int(len(written) * share)]}", TypeAdapter(dict | list))
