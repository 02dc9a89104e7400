"""Where a source says a value, and how two records are held to each other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectory.ledger.fields.keys import fields_in
from reflectory.ledger.fields.quoting import Sources
from reflectory.ledger.fields.verdicts import Judging


@pytest.mark.parametrize(
    ("value", "source", "quote"),
    [
        (9.5, "Total: RM9.50", "9.50"),
        ("9.5", "Total.....9,50 €", "9,50"),
        (1234.5, "1.234,50 EUR", "1.234,50"),
        (900, "Total 9.00", None),
        (42, "Order 1042, 42.50", None),
        ("2027-03-04", "on 4 March 2027", "4 March 2027"),
        ("2027-03-04", "Mar. 4th, 2027", "Mar. 4th, 2027"),
        ("2027-03-04", "04.03.27 10:00", "04.03.27"),
        ("2027-03-04", "2027年3月4日", "2027年3月4日"),
        ("2027-03-04", "05/03/2027", None),
        ("12 Main St., Zürich", "at 12, MAIN ST\nZURICH 8000", "12, MAIN ST\nZURICH"),
        ("Acme (M) Ltd.", "ACME (M) LTD. Invoice", "ACME (M) LTD."),
        ("Ann", "Planning", None),
        ("北京", "地址：北京市", "北京"),
        ("--", "a -- b", None),
        (True, "True", None),
    ],
)
def test_a_value_is_found_in_another_spelling_but_not_inside_another(value, source, quote):
    found = Sources([source]).quote(value)
    assert (found and found.text) == quote


def test_a_value_that_stands_twice_is_taken_after_its_name_or_in_its_own_line():
    source = Sources(["Tea 2 5.00\nPie 2 0.00\nCash 5.00\nTotal 5.00"])
    record = {"lines": [{"item": "Tea", "count": 2}, {"item": "Pie", "count": 2}], "total": 5}
    passages = {key: source.passage(quote) for key, quote in source.quotes(fields_in(record)).items()}
    assert (passages["total"], passages["lines.1.count"]) == ("Total 5.00", "Pie 2 0.00")


SINGLE = st.sampled_from([None, "a", "b", True, False])
LINES = st.lists(
    st.fixed_dictionaries({"item": SINGLE, "tags": st.lists(st.sampled_from("xyz"), max_size=3)}), max_size=4
)
RECORDS = st.fixed_dictionaries({"top": SINGLE, "inner": st.fixed_dictionaries({"a": SINGLE}), "lines": LINES})


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(item) for key, item in sorted(value.items())}
    return sorted(map(unordered, value), key=repr) if isinstance(value, list) else repr(value)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(RECORDS, RECORDS)
def test_the_right_record_gives_every_field_a_verdict_and_can_be_made_from_those(own, right):
    judging = Judging(own)
    judging.hold_to(right)
    assert judging.is_complete and all(field.key in judging.verdicts for field in fields_in(own))
    assert unordered(judging.corrected()) == unordered(right)
    assert judging.is_wrong == (unordered(own) != unordered(right))
