"""The small language in which a routine picks records."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import terms
from reflectory.nodes.origins.reading import WORD
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import Text, is_date, plain
from reflectory.nodes.plans.routine import Condition, Rule


class Setting(NamedTuple):
    """What a condition is tested against: the day, and the values of the blanks."""

    today: str
    values: Mapping[str, Any]


def holds(condition: Condition, record: Record, setting: Setting) -> bool:
    name, wanted = condition.field, condition.value
    value = record.fields.get(name, False if name.startswith(WORD) else None)
    match condition.test:
        case "is" | "is not":
            is_so = value is wanted if isinstance(wanted, bool | None) else plain(value) == plain(wanted)
            return is_so == (condition.test == "is")
        case "is one of":
            return isinstance(wanted, tuple) and plain(value) in map(plain, wanted)
        case "has":
            return value is not None and _has(str(value), setting.values.get(str(wanted)))
        case "mentions":
            return terms(str(wanted)) <= terms(text_of(record, name))
        case "is just":
            return plain(value) == plain(setting.values.get(str(wanted)))
        case "before" | "after":
            return is_date(value) and (str(value)[:10] < setting.today) == (condition.test == "before")
    return (number := number_in(value)) is not None and (number > 0 if condition.test == "above zero" else number == 0)


def text_of(record: Record, name: str) -> str:
    """That of a field, or of a list such as its tags."""
    return " ".join(map(str, record.lists.get(name) or [record.fields.get(name) or ""]))


def _has(text: str, value: Any) -> bool:
    """A name is also in an address, as "ann" is in "ann.lee@example.org"."""
    return isinstance(value, str) and any(Text(each).holds(value) for each in (text, " ".join(words_of_address(text))))


def words_of_address(text: str) -> list[str]:
    return text.partition("@")[0].replace("_", ".").split(".") if "@" in text and " " not in text else []


def taken(rule: Rule, records: Sequence[Record], setting: Setting) -> list[Record] | None:
    """The records that a rule picks, or None if it has no answer, as in a tie."""
    left = [record for record in records if all(holds(each, record, setting) for each in rule.conditions)]
    for name in (each.field for each in rule.conditions if each.test == "has"):
        if len({plain(value) for each in left if words_of_address(value := str(each.fields[name]))}) > 1:
            return None  # Two people go by that name.
    best = ends_of(rule, left)
    return None if len(best) > 1 and rule.take != "all" else best


def ends_of(rule: Rule, records: list[Record]) -> list[Record]:
    """Those that the rule takes of the records that are left, with any that tie."""
    if rule.take in ("only", "all") or not records:
        return records
    if rule.take in ("first", "last"):
        return [records[0 if rule.take == "first" else -1]]
    values: list[Any] = [ordered(record.fields.get(rule.by)) for record in records]
    if len(set(map(type, values))) > 1 or values[0] is None:
        return records
    end = (min if rule.take == "least" else max)(values)
    return [record for record, value in zip(records, values, strict=True) if value == end]


def ordered(value: Any) -> Decimal | datetime | str | None:
    """A value as it sorts, or None if it has no order. A time with a zone cannot be compared with one without."""
    if not is_date(value):
        return number_in(value)
    with contextlib.suppress(ValueError):
        if (moment := datetime.fromisoformat(value)).tzinfo:
            return moment
    return str(value).replace("T", " ")
