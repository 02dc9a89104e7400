"""Work that is longer or shorter than it is planned: the length of blocks, and an allowance for short estimates."""

from collections.abc import Callable
from statistics import median

from reflectory.ledger.schedule.habits.evidence import Suggestion, Worked, by_day, days_with, is_habit, subject
from reflectory.ledger.schedule.profile import MOST_ALLOWANCE, Profile
from reflectory.ledger.schedule.times.notation import write_total

_CLEARLY = 1.15
"""By this factor one length differs from another."""
_Test = Callable[[Worked], bool]


def block_length_of(profile: Profile) -> str:
    return "{}-{}min".format(*profile.block)


def allowance_of(kind: str, profile: Profile) -> str:
    return f"{profile.allowances.get(kind, 1):g}"


def suggest_estimate(kind: str, blocks: list[Worked], profile: Profile) -> Suggestion | None:
    factor = profile.allowances.get(kind, 1)
    days = by_day(block for block in blocks if block.timed and block.factor == factor)
    every = [block for day in days for block in day]
    ways = [(_longer, _shorter, "longer")] + [(_shorter, _longer, "less time")] * (factor > 1)
    for holds, opposite, word in ways:
        if _always(days, holds, opposite):
            new = min(max(round(factor * median(block.ratio for block in every), 1), 1), MOST_ALLOWANCE)
            if abs(new - factor) < 0.15:
                return None
            seen = [block for block in every if holds(block)]
            planned = _usual([block.planned.minutes for block in seen])
            actual = _usual([block.actual.minutes for block in seen])
            proposal = f"{new:g} times the time" if new > 1 else "just the time"
            return Suggestion(
                id=f"{kind}-estimate",
                setting="estimate",
                kind=kind,
                old=allowance_of(kind, profile),
                new=f"{new:g}",
                evidence=f"{subject(kind)} took {word} than planned {len(seen)} of {len(every)} times, usually "
                f"{actual} for {planned}. Book {proposal} that a plan asks for?",
                seen_until=every[-1].actual.start,
            )
    return None


def suggest_block_length(blocks: list[Worked], profile: Profile) -> Suggestion | None:
    """From the blocks that were planned at the preferred length, and ended well outside it."""
    shortest, longest = profile.block
    preferred = [block for block in blocks if block.timed and block.factor == 1]
    days = by_day(block for block in preferred if shortest <= block.planned.minutes <= longest)
    every = [block for day in days for block in day]
    ways: list[tuple[_Test, _Test]] = [
        (lambda block: _shorter(block) and block.actual.minutes < shortest, _longer),
        (lambda block: _longer(block) and block.actual.minutes > longest, _shorter),
    ]
    for holds, opposite in ways:
        if _always(days, holds, opposite):
            lengths = [block.actual.minutes for block in every if holds(block)]
            grain = 15 if median(lengths) > 40 else 5
            usual = grain * round(median(lengths) / grain)
            new = f"{max(5, 5 * round(usual * 0.75 / 5))}-{usual}min"
            if not shortest <= usual <= longest:
                return Suggestion(
                    id="block-length",
                    setting="block-length",
                    kind=None,
                    old=block_length_of(profile),
                    new=new,
                    evidence=f"Blocks were planned at {block_length_of(profile)} {len(every)} times and lasted "
                    f"about {write_total(usual)} {len(lengths)} times. Cut work into blocks of {new}?",
                    seen_until=every[-1].actual.start,
                )
    return None


def _longer(block: Worked) -> bool:
    return block.ratio >= _CLEARLY


def _shorter(block: Worked) -> bool:
    return block.ratio <= 1 / _CLEARLY


def _always(days: list[list[Worked]], holds: _Test, opposite: _Test) -> bool:
    """A habit, and not lengths that scatter both ways."""
    count = len(days_with(days, holds))
    return is_habit(count, len(days)) and 6 * len(days_with(days, opposite)) < count


def _usual(lengths: list[int]) -> str:
    return write_total(5 * round(median(lengths) / 5))
