"""A typed answer is what the model wrote, or it is refused."""

import pytest
from pydantic import TypeAdapter

from reflectory.nodes.llm.parsing import typed

NUMBERS, TOTAL = TypeAdapter(list[int]), TypeAdapter(dict[str, float])


@pytest.mark.parametrize(
    ("reply", "adapter", "value"),
    [
        ("{'total': 7.5,}", TOTAL, {"total": 7.5}),
        ("{total: 7.5 // in euros\n}", TOTAL, {"total": 7.5}),
        ("{'paid': True, 'note': None}", TypeAdapter(dict), {"paid": True, "note": None}),
        ('Not {"total": 100} but {"total": 7}, see [1].', TOTAL, {"total": 7}),
        ("The primes are [2, 3, 5], see [1]", NUMBERS, [2, 3, 5]),
        ("```json\n[2]\n```\nWithout any I would return [], as in [1, 2].", NUMBERS, [2]),
        ("As [1] shows, there are none:\r\n[]\r\n", NUMBERS, []),
        ("[1, 2, 4]\nSorry, that is wrong:\n[2, 3,]", NUMBERS, [2, 3]),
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
