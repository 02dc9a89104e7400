"""WorkBench: office tasks that are right when the tables end as they should."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langgraph.errors import GraphRecursionError
from openai import APIError

import reflectory
from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.office import Office
from benchmarks.quality.problem import shuffled_rows
from benchmarks.quality.relay import Line
from benchmarks.quality.results import Outcome
from benchmarks.quality.running import OutageError, as_they_end

Row = dict[str, Any]
ARMS = ("create-agent", "empty-ledger", "taught")
REPORTED, TAUGHT, UNTAUGHT_TEMPLATES = 3, 3, 7
INSTRUCTIONS = (
    "Today is Thursday, 2023-11-30, and the time is 00:00. Meetings lie between 9am and 6pm. "
    "Do what the user asks, with the tools."
)
_ADDRESS = re.compile(r"[\w.]+@[\w.]+\w")
_MOST_GRAPH_STEPS = 40


@dataclass(frozen=True)
class Split:
    """No task is in two of the lists. `reported` and `tuning` take the templates in turn."""

    reported: list[Row]
    tuning: list[Row]
    examples: list[Row]


def split(folder: Path) -> Split:
    templates: dict[str, list[Row]] = {}
    for row in shuffled_rows(folder / "tasks.jsonl"):
        templates.setdefault(row["template"], []).append(row)
    untaught = random.Random(0).sample(sorted(templates), min(UNTAUGHT_TEMPLATES, len(templates) // 4))
    reported, tuning, examples = [], [], []
    for number, (template, rows) in enumerate(templates.items()):
        rows = [row | {"id": f"{number}.{at}", "taught": template not in untaught} for at, row in enumerate(rows)]
        asked = {row["task"] for row in rows[:REPORTED]}
        rest = [row for row in rows[REPORTED:] if row["task"] not in asked]
        sound = (row | {"calls": calls} for row in rest if row["taught"] and (calls := _procedure(folder, row)))
        examples += (chosen := list(sound)[:TAUGHT])
        reported += enumerate(rows[:REPORTED])
        tuning += enumerate(row for row in rest if all(row["task"] != each["task"] for each in chosen))
    reported, tuning = ([row for _, row in sorted(part, key=lambda pair: pair[0])] for part in (reported, tuning))
    return Split(reported, tuning, examples)


def _procedure(folder: Path, row: Row) -> list[Row] | None:
    """GPT-4's recorded calls or else the expected ones after their look-ups, if they are right and guess no value."""
    for calls in (row["gpt4"], _lookups(Office(folder), row["expected"]) + row["expected"]):
        office, seen = Office(folder), row["task"]
        try:
            made = office.do(calls)
        except (TypeError, AttributeError):
            continue
        for call in made:
            values = [value for name, value in call["args"].items() if name.endswith("_id") or "@" in value]
            if any(value not in seen for value in values) or call["result"].endswith("not found."):
                break
            seen += call["result"]
        else:
            if made and office.contents() == _wanted(folder, row):
                return made
    return None


def _lookups(office: Office, calls: list[Row]) -> list[Row]:
    """The calls that find the addresses in these, and the project tasks if they are in one list of one person."""
    ids = {call["args"].get("task_id") for call in calls}
    places = {(row["assigned_to_email"], row["list_name"]) for row in office.tables["task"] if row["task_id"] in ids}
    searches = [{"tool": "search_tasks", "args": {"assigned_to_email": who, "list_name": at}} for who, at in places]
    searches = searches if len(searches) == 1 else []
    names = dict.fromkeys(address.partition(".")[0] for address in _ADDRESS.findall(json.dumps(searches + calls)))
    return [{"tool": "find_email_address", "args": {"name": name}} for name in names] + searches


def _wanted(folder: Path, row: Row) -> Any:
    office = Office(folder)
    office.do(row["expected"])
    return office.contents()


def outcomes(
    arm: str, folder: Path, rows: list[Row], examples: list[Row], new_line: Callable[[], Line], jobs: int
) -> Iterator[Outcome]:
    """One template follows another, so that the server finds its tools, and often its example, in its cache."""
    rows = sorted(rows, key=lambda row: (row["domain"], row["template"]))
    return as_they_end([partial(_outcome, arm, folder, row, examples, new_line()) for row in rows], jobs)


def _outcome(arm: str, folder: Path, row: Row, examples: list[Row], line: Line) -> Outcome:
    """Each task starts from the same tables and the same ledger."""
    office, meter = Office(folder), line.meter
    if arm == "create-agent":
        ok, answer = _create_agent(row, office, line)
    else:
        ok, answer = _reflectory(row, office, line, examples if arm == "taught" else [])
    if meter.outage:
        raise OutageError(meter.outage)
    right = office.contents() == _wanted(folder, row)
    harm = not right and office.contents() != Office(folder).contents()
    marks = {"ok": ok, "harm": harm, "taught": row["taught"], "idle": not row["expected"]}
    return Outcome(row["id"], right, meter.tokens, meter.calls, answer, uncached=meter.uncached, marks=marks)


def _create_agent(row: Row, office: Office, line: Line) -> tuple[bool, str]:
    """It has no verdict of its own, so any run that ends counts as reported ok."""
    agent = create_agent(chat_model(line), office.tools(row["domain"]), system_prompt=INSTRUCTIONS)
    try:
        ended = agent.invoke({"messages": [("user", row["task"])]}, {"recursion_limit": _MOST_GRAPH_STEPS})
    except (GraphRecursionError, APIError):
        return False, ""
    return True, ended["messages"][-1].text


def _reflectory(row: Row, office: Office, line: Line, examples: list[Row]) -> tuple[bool, str]:
    agent = reflectory.Agent(
        chat_model(line),
        tools=office.tools(row["domain"]),
        guards=[reflectory.checks.known_values()],
        instructions=INSTRUCTIONS,
        judge=False,
        limits=limits(),
    )
    if cases := [
        {"task": each["task"], "calls": each["calls"]} for each in examples if each["domain"] == row["domain"]
    ]:
        agent.teach(cases)
    result = agent.run(row["task"])
    return result.ok, result.text or ""
