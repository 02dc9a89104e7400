"""Does a schedule get better once its profile's suggestions are applied? Simulated people, through the public API.

    python benchmarks/schedule/simulation.py                    # seeds 0-199
    python benchmarks/schedule/simulation.py --first-seed 1000  # other people

For eight weeks, a person books 2h of creative work on each weekday and does it at their own usual hour, give or take
an hour. One day in five is odd: the work starts at any time from 07:00 to 21:00. Its length varies by a quarter of an
hour either way. The suggestions are asked for each Sunday. A block is done when planned if it began within an hour of
its planned start.
"""

import argparse
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import mean, median, stdev
from zoneinfo import ZoneInfo

from reflectory.ledger import Ledger

ZONE = "Europe/Berlin"
MONDAY = datetime(2025, 9, 29, 6, tzinfo=ZoneInfo(ZONE))  # The clocks change at the end of the fourth week.
WEEKS = 8
PLANNED_HOUR = 19
OTHER_HOURS = [half / 2 for half in range(14, 34)]  # 07:00 to 16:30


@dataclass
class Life:
    on_time: list[float] = field(default_factory=list)
    """The share of each week's blocks that were done when planned."""
    suggested: list[tuple[int, str]] = field(default_factory=list)
    """The week after which each suggestion came, and its id."""


def live(seed: int, usual_hour: float, *, applies: bool) -> Life:
    rng, life, ledger = random.Random(seed), Life(), Ledger()
    ledger.profile(owner={"timezone": ZONE})
    goal = ledger.add_goal("Write the book", now=MONDAY)
    for week in range(WEEKS):
        monday = MONDAY + timedelta(weeks=week)
        blocks = ledger.schedule(goal.id, "2h every weekday this week", kind="creative", now=monday)
        on_time = 0
        for block in blocks:
            planned, end = blocks.times(block)
            hour = rng.uniform(7, 21) if rng.random() < 1 / 5 else usual_hour + rng.uniform(-1, 1)
            started = planned.replace(hour=0, minute=0) + timedelta(minutes=round(hour * 60))
            ended = started + (end - planned) + timedelta(minutes=rng.randint(-15, 15))
            ledger.complete(block.id, started=started, ended=ended, now=ended)
            on_time += abs(started - planned) <= timedelta(hours=1)
        life.on_time.append(on_time / len(blocks))
        sunday = monday + timedelta(days=6)
        for suggestion in ledger.profile_suggestions(sunday):
            life.suggested.append((week + 1, suggestion.id))
            if applies:
                ledger.apply_profile_suggestion(suggestion, now=sunday)
    return life


def usual_hour(seed: int) -> float:
    return random.Random(f"hour {seed}").choice(OTHER_HOURS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    ignored = [live(seed, usual_hour(seed), applies=False) for seed in seeds]
    applied = [live(seed, usual_hour(seed), applies=True) for seed in seeds]
    right = [live(seed, PLANNED_HOUR, applies=True) for seed in seeds]

    print("| Done when planned, in week | " + " | ".join(str(week + 1) for week in range(WEEKS)) + " |")
    print("|---" * (WEEKS + 1) + "|")
    arms = {"wrong profile, suggestions ignored": ignored, "wrong profile, applied": applied, "right profile": right}
    for name, lives in arms.items():
        shares = (f"{mean(life.on_time[week] for life in lives):.0%}" for week in range(WEEKS))
        print(f"| {name} | {' | '.join(shares)} |")
    gains = [mean(a.on_time[4:]) - mean(b.on_time[4:]) for a, b in zip(applied, ignored, strict=True)]
    margin = 1.96 * stdev(gains) / len(gains) ** 0.5
    print(f"\nWeeks 5-8, applied against ignored: {mean(gains):+.1%} ± {margin:.1%} (95%, paired)")
    print(f"Better in {sum(gain > 0 for gain in gains)} of {len(gains)}, worse in {sum(gain < 0 for gain in gains)}")
    firsts = [life.suggested[0][0] for life in applied if life.suggested]
    print(f"Wrong profile: a suggestion in {len(firsts)}, at the median after week {median(firsts or [0]):g}")
    print(f"  applied: {dict(Counter(name for life in applied for _, name in life.suggested))}")
    print(f"Right profile: no suggestion in any week in {sum(not life.suggested for life in right)} of {len(right)}")


if __name__ == "__main__":
    main()
