"""Would a date library read the day of a plan better than the parser does? It needs dateparser and parsedatetime.

    python benchmarks/schedule/libraries.py

Each gets only the words that name the day, of the tuning phrasings that name one: the part that a library could
take over. Those words were tuned on, so the figures favour the parser; they show whether a library would add to it.
"""

from collections import Counter
from datetime import date

import dateparser
import parsedatetime
from phrasings import NOW, PROFILE, labelled, rows

from reflectory.ledger import UsageError
from reflectory.ledger.schedule.plans.reader import read_plan

WALL = NOW.replace(tzinfo=None)


def by_the_parser(words: str) -> date | None:
    try:
        return read_plan(words, NOW, PROFILE, minutes=1).days[0]
    except UsageError:
        return None


def by_dateparser(words: str) -> date | None:
    settings = {"RELATIVE_BASE": WALL, "PREFER_DATES_FROM": "future"}
    found = dateparser.parse(words, languages=["en", "zh"], settings=settings)
    return found.date() if found else None


def by_parsedatetime(words: str) -> date | None:
    found, context = parsedatetime.Calendar(version=parsedatetime.VERSION_CONTEXT_STYLE).parseDT(words, WALL)
    return found.date() if context.hasDateOrTime else None


def main() -> None:
    days = {row["day_words"]: labelled(row)[1][0] for row in rows("tuning") if row["day_words"]}
    for read in (by_the_parser, by_dateparser, by_parsedatetime):
        found = {words: read(words) for words in days}
        counts = Counter("right" if found[w] == day else "misread" if found[w] else "unread" for w, day in days.items())
        figures = ", ".join(f"{counts[name]} {name}" for name in ("right", "unread", "misread"))
        print(f"{read.__name__.replace('_', ' ')}: {figures} of {len(days)}")


if __name__ == "__main__":
    main()
