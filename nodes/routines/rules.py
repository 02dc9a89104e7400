"""The small language in which a routine picks records, and finding the rules in it that fit the examples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import Any, NamedTuple

from reflectory.ledger.terms import terms
from reflectory.nodes.origins.identifiers import is_identifier, words_of
from reflectory.nodes.origins.reading import WORD
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import Text, is_date, number_in, plain
from reflectory.nodes.plans.routine import Condition, Rule

_MOST_CONDITIONS, _LONGEST_CATEGORY = 24, 40
_STATES = {"state", "status", "stage", "phase", "type", "kind"}
TIMES = {
    "before": terms("overdue past expired previous missed"),
    "after": terms("next upcoming future coming remaining"),
}
"""The words by which a task speaks of a date before today, or after."""


class Setting(NamedTuple):
    """What a condition is tested against: the day, and the values of the blanks."""

    today: str
    values: Mapping[str, Any]


class Choice(NamedTuple):
    """What an example picked among `records`."""

    records: Sequence[Record]
    picked: Sequence[Record]
    setting: Setting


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
        case "is just":
            return plain(value) == plain(setting.values.get(str(wanted)))
        case "before" | "after":
            return is_date(value) and (str(value)[:10] < setting.today) == (condition.test == "before")
    return (number := number_in(value)) is not None and (number > 0 if condition.test == "above zero" else number == 0)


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
    best = _best(rule, left)
    return None if len(best) > 1 and rule.take != "all" else best


def _best(rule: Rule, records: list[Record]) -> list[Record]:
    if rule.take in ("only", "all") or not records:
        return records
    if rule.take in ("first", "last"):
        return [records[0 if rule.take == "first" else -1]]
    values: list[Any] = [_ordered(record.fields.get(rule.by)) for record in records]
    if len(set(map(type, values))) > 1 or values[0] is None:
        return records
    end = (min if rule.take == "least" else max)(values)
    return [record for record, value in zip(records, values, strict=True) if value == end]


def learn(
    choices: Sequence[Choice], words: frozenset[str], required: Sequence[Condition]
) -> tuple[list[Rule], list[Condition]]:
    """The simplest rules that fit every choice, and what else was true of all that was picked and may have mattered.

    `words` are the task's. A condition that they speak of is never set aside as too far-fetched.
    """
    true = [each for each in dict.fromkeys(_conditions(choices, words)) if _is_true_of_all_picked(each, choices)]
    true.sort(key=lambda each: not _is_spoken_of(each, words))
    meeting = {
        each: [{record for record in choice.records if holds(each, record, choice.setting)} for choice in choices]
        for each in [*true, *required]
    }
    telling = [
        each
        for each in true
        if each not in required
        and any(len(met) < len(one.records) for met, one in zip(meeting[each], choices, strict=True))
    ][:_MOST_CONDITIONS]
    fitting: list[Rule] = []
    for count in range(3):
        for chosen in combinations(telling, count):
            left = [
                [
                    record
                    for record in choice.records
                    if all(record in meeting[each][at] for each in (*required, *chosen))
                ]
                for at, choice in enumerate(choices)
            ]
            for rule in _fitting((*required, *chosen), left, choices):
                if not any(_is_plainer(other, rule) for other in fitting):
                    fitting.append(rule)
    least = min(map(_size, fitting), default=0)
    rules = [
        rule
        for rule in fitting
        if _size(rule) == least or all(each in required or _is_spoken_of(each, words) for each in rule.conditions)
    ]
    rules.sort(key=lambda rule: not terms(" ".join(words_of(rule.by))) & words)  # The first is the one to describe.
    usual = [each for each in true if _may_matter(each, words, choices)]
    return rules, [*usual, *_cautions([*required, *usual], choices)]


def _cautions(conditions: Sequence[Condition], choices: Sequence[Choice]) -> Iterator[Condition]:
    """What a loose test would miss: "Mary Ann" also has "Ann", and an open ticket's title may say "resolved"."""
    exact = (each.model_copy(update={"test": "is just"}) for each in conditions if each.test == "has")
    others = [each for choice in choices for each in choice.records if each not in choice.picked]
    words = Counter(name for each in others for name in each.fields if name.startswith(WORD))
    barred = (Condition(test="is not", field=name, value=True) for name, count in words.items() if count > 1)
    return (each for each in dict.fromkeys([*exact, *barred]) if _is_true_of_all_picked(each, choices))


def _fitting(conditions: tuple[Condition, ...], left: Sequence[list[Record]], choices: Sequence[Choice]) -> list[Rule]:
    if all(set(records) == set(choice.picked) for records, choice in zip(left, choices, strict=True)):
        return [Rule(conditions=conditions, take="all" if any(len(each) > 1 for each in left) else "only")]
    if any(len(choice.picked) != bool(records) for records, choice in zip(left, choices, strict=True)):
        return []
    model = next(choice.picked[0] for choice in choices if choice.picked)
    ordered = [name for name, value in model.fields.items() if _ordered(value) is not None and not _is_id(name, value)]
    rules = [Rule(conditions=conditions, take=take) for take in ("first", "last")]
    rules += [Rule(conditions=conditions, take=take, by=name) for name in ordered for take in ("least", "greatest")]
    return [rule for rule in rules if _explains(rule, left, choices)]


def _explains(rule: Rule, left: Sequence[list[Record]], choices: Sequence[Choice]) -> bool:
    """A tie does not speak against a rule, but one that only ever ties explains nothing."""
    best = [_best(rule, records) for records in left]
    if not all(set(choice.picked) <= set(each) for each, choice in zip(best, choices, strict=True)):
        return False
    return any(len(each) == 1 < len(records) for each, records in zip(best, left, strict=True))


def _is_plainer(rule: Rule, other: Rule) -> bool:
    takes_alike = (rule.take, rule.by) == (other.take, other.by) or rule.take == "only"
    return takes_alike and set(rule.conditions) < set(other.conditions)


def _size(rule: Rule) -> int:
    return len(rule.conditions) + (rule.take not in ("only", "all"))


def _conditions(choices: Sequence[Choice], words: frozenset[str]) -> Iterator[Condition]:
    """Those worth trying. A text that each record has one of its own of, such as a title, is no category."""
    yield from _alternatives(choices, words)
    for choice in choices:
        for record in choice.picked[:1]:
            for name, value in record.fields.items():
                if is_date(value):
                    yield from (Condition(test=test, field=name) for test in ("before", "after"))
                elif number_in(value) is not None and not _is_id(name, value):
                    yield from (Condition(test=test, field=name) for test in ("above zero", "zero"))
                elif _is_category(name, value, choices, words):
                    yield Condition(test="is", field=name, value=value)
                if isinstance(value, str) and len(value) <= 2 * _LONGEST_CATEGORY:
                    yield from (Condition(test="has", field=name, value=blank) for blank in choice.setting.values)
        others = {
            (name, value) for each in choice.records if each not in choice.picked for name, value in each.fields.items()
        }
        for name, value in sorted(others, key=str):
            is_spoken_of = name.startswith(WORD) and bool(terms(name.removeprefix(WORD)) & words)
            if is_spoken_of or (
                isinstance(value, str) and _is_state(name) and _is_category(name, value, choices, words)
            ):
                yield Condition(test="is not", field=name, value=value)


def _alternatives(choices: Sequence[Choice], words: frozenset[str]) -> Iterator[Condition]:
    """As in "solved or closed": two or more values of one field, each of which the task speaks of."""
    spoken: defaultdict[str, set[str]] = defaultdict(set)
    for name, value in (field for choice in choices for record in choice.records for field in record.fields.items()):
        if isinstance(value, str) and len(value) <= _LONGEST_CATEGORY and (own := terms(value)) and own <= words:
            spoken[name].add(value)
    return (Condition(test="is one of", field=name, value=tuple(sorted(s))) for name, s in spoken.items() if len(s) > 1)


def _is_category(name: str, value: Any, choices: Sequence[Choice], words: frozenset[str]) -> bool:
    if not isinstance(value, str):
        return isinstance(value, bool | None)
    if len(value) > _LONGEST_CATEGORY or _is_id(name, value) or _ordered(value) is not None:
        return False
    if any(plain(value) == plain(given) for choice in choices for given in choice.setting.values.values()):
        return False
    sharing = (sum(each.fields.get(name) == value for each in choice.records) for choice in choices)
    return _is_state(name) or bool(terms(value) & words) or any(count > 1 for count in sharing)


def _is_true_of_all_picked(condition: Condition, choices: Sequence[Choice]) -> bool:
    return all(holds(condition, record, choice.setting) for choice in choices for record in choice.picked)


def _is_spoken_of(condition: Condition, words: frozenset[str]) -> bool:
    if condition.test in TIMES:
        return bool(TIMES[condition.test] & words)
    said = (
        condition.value if isinstance(condition.value, str) else " ".join(words_of(condition.field.removeprefix(WORD)))
    )
    return condition.test in ("has", "is one of") or bool((own := terms(said)) and own <= words)


def _may_matter(condition: Condition, words: frozenset[str], choices: Sequence[Choice]) -> bool:
    """Where the examples had no record without it, they allow a rule that needs it."""
    is_switch = isinstance(condition.value, bool) and not condition.field.startswith(WORD)
    is_state = condition.test == "is" and (is_switch or _is_state(condition.field))
    return is_state or _is_spoken_of(condition, words)


def _is_state(name: str) -> bool:
    return not _STATES.isdisjoint(words_of(name))


def _is_id(name: str, value: Any) -> bool:
    return is_identifier(name, str(value))


def _ordered(value: Any) -> Decimal | str | None:
    return value if is_date(value) else number_in(value)
