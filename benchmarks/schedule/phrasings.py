"""How many plans the parser reads as they were meant.

    python benchmarks/schedule/phrasings.py tuning --failures
    python benchmarks/schedule/phrasings.py held-out

The 150 phrasings are model-written and model-labelled, and were dealt at random into the two files. Each is read on
Wednesday 2025-11-05 at 08:30, with the default profile. The columns:

    work       minutes: `120` in all, `3x60` in sessions, `60/day` or `2x60/week` repeated; `?` if ambiguous
    days       the days allowed: `11-06`, `11-10..11-14`, a list, or `11-05..` without an end; for `?`, the readings
    time       the start (`15:00`), the hours allowed (`13:30-18:00`, `-12:00`, `18:00-`), or `by 17:00`
    day_words  the words that name the day, if there is just one

A plan is right if all of work, days and time are; an ambiguous one, if it is refused with its readings.
"""

import argparse
import csv
from collections import Counter
from datetime import UTC, date, datetime
from pathlib import Path

from reflectory.ledger import UsageError
from reflectory.ledger.schedule.plans.plan import SchedulePlan
from reflectory.ledger.schedule.plans.reader import read_plan
from reflectory.ledger.schedule.profile import DEFAULTS, read_profile
from reflectory.ledger.schedule.times.notation import write_clock
from reflectory.ledger.schedule.times.spans import DAY, days_between

NOW = datetime(2025, 11, 5, 8, 30, tzinfo=UTC)
PROFILE = read_profile(DEFAULTS | {"owner": {"timezone": "UTC"}})
Meaning = tuple[str, list[date] | str, str]


def rows(half: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(f"{half}.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def labelled(row: dict[str, str]) -> Meaning:
    if row["days"].endswith(".."):
        return row["work"], row["days"], row["time"]
    parts = [[date.fromisoformat(f"2025-{day}") for day in part.split("..")] for part in row["days"].split(",")]
    return row["work"], [day for part in parts for day in days_between(part[0], part[-1])], row["time"]


def understood(plan: SchedulePlan) -> Meaning:
    repeat = {0: "", 1: "/day", 7: "/week"}.get(plan.cycle, f"/{plan.cycle} days")
    work = f"{plan.sessions}x" * ((plan.sessions or 1) > 1) + str(plan.minutes) + repeat
    if plan.start:
        return work, [plan.start.date()], f"{plan.start:%H:%M}"
    times = [f"by {plan.deadline:%H:%M}"] if plan.deadline else []
    if plan.at is not None:
        times.append(write_clock(plan.at))
    if plan.between:
        times.append("-".join(write_clock(minute) if 0 < minute < DAY else "" for minute in plan.between))
    return work, f"{plan.days[0]:%m-%d}.." if plan.open_ended else list(plan.days), " ".join(times)


def verdict(row: dict[str, str]) -> tuple[str, object]:
    """`right`, `refused` or `misread`, and what the parser said."""
    try:
        meaning = understood(read_plan(row["plan"], NOW, PROFILE))
    except UsageError as error:
        return "right" if row["work"] == "?" and " could " in str(error) else "refused", error
    return "right" if row["work"] != "?" and meaning == labelled(row) else "misread", meaning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("half", choices=("tuning", "held-out"))
    parser.add_argument("--failures", action="store_true", help="show the plans that were not read right")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for row in rows(arguments.half):
        outcome, said = verdict(row)
        counts[outcome] += 1
        if arguments.failures and outcome != "right":
            print(f"{outcome}: {row['plan']}\n    {said}")
    print(", ".join(f"{counts[name]} {name}" for name in ("right", "refused", "misread")), f"of {counts.total()}")


if __name__ == "__main__":
    main()
