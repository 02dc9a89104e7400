"""Finding the rules that fit what the examples picked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import FILLERS, terms
from reflectory.nodes.origins.identifiers import is_identifier, words_of
from reflectory.nodes.origins.reading import WORD
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import is_date, plain
from reflectory.nodes.plans.routine import Condition, Rule
from reflectory.nodes.routines.rules import Setting, ends_of, holds, ordered, text_of

_MOST_CONDITIONS, _LONGEST_CATEGORY = 24, 40
_FEWEST_PASSED_OVER = 3
"""Among fewer records, some field or place tells them apart by chance."""

_STATES = frozenset(words_of("state status stage phase type kind"))
TIMES = {
    "before": terms("overdue past expired previous missed"),
    "after": terms("next upcoming future coming remaining"),
}
"""The words by which a task speaks of a date before today, or after."""


class Choice(NamedTuple):
    """What an example picked among `records`."""

    records: Sequence[Record]
    picked: Sequence[Record]
    setting: Setting


def learn(
    choices: Sequence[Choice],
    words: frozenset[str],
    topics: frozenset[str],
    required: Sequence[Condition],
    *,
    is_wary: bool,
) -> tuple[list[Rule], list[Condition]]:
    """The simplest rules that fit every choice, and what else was true of all that was picked and may have mattered.

    `words` are the task's. A condition that they speak of is never set aside as too far-fetched. `topics` are those to
    look for in a record's texts. If it `is_wary`, any value that all the picked records share may have mattered.
    """
    mentions = (each for choice in choices for record in choice.picked[:1] for each in _mentions(record, topics))
    worth_trying = dict.fromkeys([*_conditions(choices, words), *mentions])
    true = [each for each in worth_trying if _is_true_of_all_picked(each, choices)]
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
    usual = [each for each in true if _may_matter(each, words) or (is_wary and each.test == "is")]
    return rules, [*usual, *_cautions([*required, *usual], choices)]


def doubt_about(rules: Sequence[Rule], choices: Sequence[Choice], words: frozenset[str], *, ranks: bool) -> str | None:
    """Why rules that fit may still be guesses. `ranks` says that the task has a word such as "oldest"."""
    takes = {rule.take for rule in rules}
    if ranks and takes & {"first", "last"} and not any(rule.by for rule in rules) and (name := _unsortable(choices)):
        return f"it may go by `{name}`, whose values are neither plain numbers nor dates like 2027-03-01"
    is_named = (
        (ranks or rule.take in ("only", "all")) and all(_is_spoken_of(each, words) for each in rule.conditions)
        for rule in rules
    )
    if any(is_named) or sum(len(each.records) - len(each.picked) for each in choices) >= _FEWEST_PASSED_OVER:
        return None
    return f"its task does not name what picks the records, and fewer than {_FEWEST_PASSED_OVER} were passed over"


def _unsortable(choices: Sequence[Choice]) -> str | None:
    """A field with figures that code cannot put in order, such as "03/01/2027" or "USD 50"."""
    fields = (field for choice in choices for record in choice.picked for field in record.fields.items())
    short = ((name, value) for name, value in fields if isinstance(value, str) and len(value.split()) <= 4)
    with_figures = ((name, value) for name, value in short if re.search(r"(?<![A-Za-z])\d", value))
    return next((name for name, value in with_figures if ordered(value) is None and not _is_id(name, value)), None)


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
    sortable = [name for name, value in model.fields.items() if ordered(value) is not None and not _is_id(name, value)]
    rules = [Rule(conditions=conditions, take=take) for take in ("first", "last")]
    rules += [Rule(conditions=conditions, take=take, by=name) for name in sortable for take in ("least", "greatest")]
    return [rule for rule in rules if _explains(rule, left, choices)]


def _explains(rule: Rule, left: Sequence[list[Record]], choices: Sequence[Choice]) -> bool:
    """A tie does not speak against a rule, but one that only ever ties explains nothing."""
    best = [ends_of(rule, records) for records in left]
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
                elif number_in(value) is not None and _is_state(name):
                    yield Condition(test="is", field=name, value=str(value))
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


def _mentions(record: Record, topics: frozenset[str]) -> Iterator[Condition]:
    """As in "the ticket about the printer": the task's words that a title or a list of tags has."""
    titles = [name for name, value in record.fields.items() if isinstance(value, str) and " " in value]
    tags = [name for name, items in record.lists.items() if all(isinstance(each, str) for each in items)]
    for name in (*titles, *tags):
        for word in re.findall(r"\w+", text_of(record, name)[: 5 * _LONGEST_CATEGORY].casefold()):
            if (own := terms(word)) and own <= topics:
                yield Condition(test="mentions", field=name, value=word)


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
    if len(value) > _LONGEST_CATEGORY or _is_id(name, value) or ordered(value) is not None:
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
    if condition.test in ("has", "is one of"):
        return True
    if isinstance(condition.value, str):
        return bool((own := terms(condition.value)) and own <= words)
    name = condition.field.removeprefix(WORD)
    return names(words, name) or (not condition.value and names(words, f"un{words_of(name)[-1]}"))


def names(words: frozenset[str], field: str) -> bool:
    """Whether a task with these words names the field, as "late" does `is_late`."""
    return bool((own := terms(" ".join(words_of(field))) - FILLERS) and own <= words)


def _may_matter(condition: Condition, words: frozenset[str]) -> bool:
    """Where the examples had no record without it, they allow a rule that needs it."""
    is_switch = isinstance(condition.value, bool) and not condition.field.startswith(WORD)
    has_not_happened = condition.value is None and words_of(condition.field)[-1] in ("at", "on", "by", "date")
    is_state = condition.test == "is" and (is_switch or has_not_happened or _is_state(condition.field))
    return is_state or _is_spoken_of(condition, words)


def _is_state(name: str) -> bool:
    return not _STATES.isdisjoint(words_of(name))


def _is_id(name: str, value: Any) -> bool:
    return is_identifier(name, str(value))
