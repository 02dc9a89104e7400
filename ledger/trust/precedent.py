"""What people's verdicts on earlier calls of a tool say of the next one. It decides who is asked, never the promise."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reflectory.ledger.trust.shapes import WHOLE, Gap, Part, Shape

FEW = 3
"""So many approvals make a precedent. One may have been careless."""

_ALIKE = 0.6
"""The share of their wording that two tasks of one kind have in common."""

_KIN = 6
"""So many calls on tasks of one kind have rules of their own. Fewer share too much by chance."""

_NEAR = 2
"""Sizes that differ by no more are within a factor of two to three."""

_OFTEN_NEW = 0.25
"""Where this share of approved calls had a rare value, as a title or a letter is, a new one is no surprise."""

_FEW_EXCEPTIONS = 0.2
_RECENT, _ODDEST = 100, 0.03
_PRIOR = 0.2
"""How many verdicts on the very same kind of call the tool's whole record is worth."""


class Judged(NamedTuple):
    shape: Shape
    wrong: bool


class Comparison(NamedTuple):
    gaps: list[Gap]
    likeness: float
    """How far the task is like those of the nearest approved calls."""
    log_odds: float
    """Of being wrong, by the verdicts on such calls."""


def compare(shape: Shape, earlier: Sequence[Judged]) -> Comparison:
    """`earlier` has the judged calls of the same tool, oldest first."""
    judged = [(each, likeness(shape, each.shape)) for each in earlier if each.shape.version == shape.version]
    approved = [(each, alike) for each, alike in judged if not each.wrong]
    nearest = sorted((alike for _, alike in approved), reverse=True)[:FEW]
    like = nearest[-1] if len(nearest) == FEW else 0.0
    if len(approved) < FEW:
        gaps = [Gap("changed" if len(judged) < len(earlier) else "tool", approved=len(approved))]
    else:
        gaps = [gap for key, part in shape.parts.items() for gap in _gaps(key, part, judged)]
        gaps.sort(key=lambda gap: gap.part == WHOLE)
        if like <= _least_likeness([each for each, _ in approved]):
            gaps.append(Gap("task"))
    if next((each.wrong for each, _ in reversed(judged) if _is_same(each.shape, shape)), False):
        gaps.insert(0, Gap("declined"))
    return Comparison(gaps, round(like, 4), round(_log_odds(shape, judged), 4))


def best_reading(shape: Shape, others: Iterable[Shape], earlier: Sequence[Judged]) -> tuple[Shape, Comparison]:
    """A call has a precedent if any true reading of it has. If none has, the first stands."""
    first = compare(shape, earlier)
    if first.gaps and all(gap.kind in ("part", "trait") for gap in first.gaps):
        for other in others:
            if not (comparison := compare(other, earlier)).gaps:
                return other, comparison
    return shape, first


def likeness(one: Shape, other: Shape) -> float:
    """The share of their tasks' wording that two calls have in common."""
    return _overlap(one.wording, other.wording)


def lacks_a_call(shape: Shape, calls: Sequence[Judged], idle: Sequence[Judged], max_error: float) -> bool:
    """Whether a run that made no call is in doubt: such tasks took one, and people have not found such runs right.

    `calls` are those of one tool, and `idle` the earlier runs that made none.
    """
    kin = [each.shape for each in calls if not each.wrong and likeness(shape, each.shape) >= _ALIKE]
    if not kin or not frozenset.intersection(*(each.wording for each in kin)) <= shape.wording:
        return False
    same = [each for each in idle if each.shape.args == shape.args and likeness(shape, each.shape) >= _ALIKE]
    wrong = sum(each.wrong for each in same)
    return len(same) - wrong < FEW or wrong > max_error * len(same)


def _gaps(key: int, part: Part, judged: Sequence[tuple[Judged, float]]) -> Iterator[Gap]:
    holders = [(each.shape.parts[key], alike) for each, alike in judged if key in each.shape.parts and not each.wrong]
    if len(holders) < FEW:
        yield Gap("part", key, approved=len(holders))
        return
    enough = _enough(len(holders))
    if part.values:
        seen = Counter(value for each, _ in holders for value in each.values)
        rare = sum(any(seen[value] < max(enough, 2) for value in each.values) for each, _ in holders)
        if rare < max(FEW, _OFTEN_NEW * len(holders)):
            yield from (Gap("value", key, value, seen[value]) for value in part.values if seen[value] < enough)
    if part.sizes:
        sizes = Counter(size for each, _ in holders for size in each.sizes)
        for size in part.sizes:
            if (near := sum(sizes[size + step] for step in range(-_NEAR, _NEAR + 1))) < enough:
                yield Gap("size", key, size, near)
    least = _ALIKE if sum(alike >= _ALIKE for _, alike in holders) >= _KIN else 0.0
    kin = [each for each, alike in holders if alike >= least]
    refused = [
        each.shape.parts[key] for each, alike in judged if each.wrong and alike >= least and key in each.shape.parts
    ]
    yield from _broken_rules(key, part, kin, refused)


def _broken_rules(key: int, part: Part, kin: Sequence[Part], refused: Sequence[Part]) -> Iterator[Gap]:
    """A rule is a trait with hardly an exception, or with few that people have refused as often as they approved."""
    # A trait that nearly all have is in one of the first few.
    for question, answer in sorted(
        {trait for each in kin[:FEW] for trait in each.traits.items()} - part.traits.items()
    ):
        allowed, stopped = (sum(each.traits.get(question) != answer for each in some) for some in (kin, refused))
        if allowed < _enough(len(kin)) or allowed <= min(stopped, _FEW_EXCEPTIONS * len(kin)):
            yield Gap("trait", key, question, allowed, usual=answer)


def _enough(approved: int) -> int:
    """How many exceptions show that something is no rule. Among few calls, one does."""
    return min(FEW, approved // 10 + 1)


def _least_likeness(approved: Sequence[Judged]) -> float:
    """A task is unlike the others if nearly every approved call's task was more like those before it."""
    usual = sorted(each.shape.likeness for each in approved[-_RECENT:] if each.shape.likeness)
    return 0.9 * usual[int(_ODDEST * len(usual))] if usual else 0.0


def _log_odds(shape: Shape, judged: Sequence[tuple[Judged, float]]) -> float:
    """The verdicts, each weighed by how alike the tasks and the calls are. The powers let the nearest decide."""
    right = wrong = 0.0
    for each, alike in judged:
        weight = alike**4 * _overlap(shape.outline, each.shape.outline) ** 2
        right, wrong = (right, wrong + weight) if each.wrong else (right + weight, wrong)
    usual = (sum(each.wrong for each, _ in judged) + 1) / (len(judged) + 2)
    return math.log((wrong + _PRIOR * usual) / (right + _PRIOR * (1 - usual)))


def _overlap(one: frozenset[int], other: frozenset[int]) -> float:
    shared = len(one & other)
    return shared / total if (total := len(one) + len(other) - shared) else 1.0


def _is_same(one: Shape, other: Shape) -> bool:
    return one.args == other.args and one.wording == other.wording
