"""Takes a stored thread to its end, and reports what happened.

As a program, it does so for each case that is named and prints the reports: LangGraph reads its strict mode at import.
"""

import json
import logging
import logging.handlers
import sys
import tempfile
import warnings
from pathlib import Path

from langgraph.checkpoint.serde import jsonplus

from tests.released.dumps import FIXTURES, read_json, restore
from tests.released.stories import SCOPE, WAYS, World

CALLS_BEFORE = read_json("threads.json")


def resumed(case, folder, **options):
    way, stop = case.split(".")
    restore(f"threads/{case}.sql", folder / "threads.db")
    if (FIXTURES / f"threads/{case}.ledger.sql").exists():
        restore(f"threads/{case}.ledger.sql", folder / "runs.db")
    for name, seen in vars(jsonplus).items():  # LangGraph warns of each class once in a process, and has no reset.
        if name.startswith("_warned_"):
            seen.clear()
    world, log = World(folder, stop, list(CALLS_BEFORE[case]), **options), logging.handlers.BufferingHandler(10_000)
    log.setLevel(logging.WARNING)
    log.addFilter(lambda record: record.name != "asyncio")  # It logs the tasks of earlier tests as they are collected.
    logging.root.addHandler(log)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            # The collector raises these for what earlier tests left behind.
            warnings.simplefilter("ignore", ResourceWarning)
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            story = WAYS[way](world)
            result, asked = story.finish()
    finally:
        logging.root.removeHandler(log)
    with story.options["ledger"] as ledger:
        entries = [[each.id, each.outcome, each.scope == SCOPE] for each in ledger.entries("reflection")]
    return {
        "ending": f"{result.status} {result.stop_reason} {result.output!r}",
        "attempts": [repr(attempt.output) for attempt in result.attempts],
        "asked": asked,
        "calls": world.calls,
        "counted": result.usage.calls,
        "entry": result.entry and result.entry.id,
        "entries": entries,
        "warnings": [record.getMessage() for record in log.buffer] + [str(each.message) for each in caught],
    }


if __name__ == "__main__":
    for case, stock_saver in json.loads(sys.argv[1]):
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(resumed(case, Path(folder), stock_saver=stock_saver)), flush=True)
