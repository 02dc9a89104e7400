"""`lessons` and `feedback`: read and correct what an agent learned."""

from typing import Annotated

import typer

from reflectory.cli.loading import own_agent
from reflectory.cli.options import (
    ByOption,
    HappenedOption,
    JsonOption,
    LedgerOption,
    NameFilter,
    OwnAgent,
    RunId,
    RunScope,
    ScopeFilter,
    StampOption,
    decider,
    filters,
    open_ledger,
)
from reflectory.display.terminal import one_line, print_json, say
from reflectory.ledger.errors import UsageError


def lessons(
    name: NameFilter = None, scope: ScopeFilter = None, ledger: LedgerOption = None, as_json: JsonOption = False
) -> None:
    """List the lessons, and how the runs that recalled them ended."""
    with open_ledger(ledger) as book:
        found = book.lessons(**filters(name=name, scope=scope))
    if as_json:
        print_json(found)
        return
    if not found:
        say("No lessons. One comes from a check that failed and then passed, or from `reflectory feedback ID --note`.")
    for lesson in found:
        facts = [
            lesson.state,
            f"from a {lesson.source}",
            f"then {lesson.successes} succeeded and {lesson.failures} failed",
            lesson.name and f"agent {lesson.name}",
            lesson.scope and f"scope {lesson.scope}",
            len(lesson.ids) > 1 and f"also {', '.join(other for other in lesson.ids if other != lesson.id)}",
        ]
        say(f"{lesson.id}  " + " | ".join(one_line(fact) for fact in facts if fact))
        say(f"  {one_line(lesson.text, 1000)}\n  task: {one_line(lesson.task, 100)}")


def feedback(
    entry_id: RunId,
    correct: Annotated[bool | None, typer.Option("--correct/--wrong", help="Whether the answer was right.")] = None,
    answer: Annotated[str | None, typer.Option(help="The right answer, to be recalled as an example.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The right value of a field. With none, it is empty.")
    ] = None,
    right: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A field that is right.")] = None,
    note: Annotated[str | None, typer.Option(help="Advice for similar tasks, to be recalled as a lesson.")] = None,
    happened: HappenedOption = None,
    by: ByOption = None,
    stamp: StampOption = None,
    scope: RunScope = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
    agent: OwnAgent = None,
) -> None:
    """Confirm or correct a run. With --agent, the answer is held to its output type, labels and checks."""
    own = None if agent is None else own_agent(agent, {"ledger": ledger})
    fields = _fields(field or [], right or [])
    with own.ledger if own else open_ledger(ledger) as book:
        entry = (own or book).feedback(
            entry_id,
            correct=correct,
            answer=answer,
            fields=fields or None,
            note=note,
            happened=happened,
            by=decider(by),
            stamp=stamp,
            scope=scope or None,
        )
    if as_json:
        print_json(entry)
        return
    if happened is not None:
        say(f"The call of {entry.id} is on record as having taken {'effect' if happened else 'no effect'}.")
    if fields:
        waiting = f" Still waiting: {one_line(', '.join(entry.open_fields), 300)}." if entry.open_fields else ""
        say(f"{entry.id} has your word on {one_line(', '.join(fields), 300)}.{waiting}")
    elif answer is not None:
        say(f"{entry.id} is corrected: your answer will be recalled for similar tasks.")
    elif correct:
        say(f"{entry.id} is confirmed, and will be recalled for similar tasks.")
    elif correct is False:
        say(f"{entry.id} is marked wrong: its answer will not be recalled.")
    if note is not None:
        say(f"Your note on {entry.id} is now a lesson.")


def _fields(values: list[str], right: list[str]) -> dict[str, object]:
    fields: dict[str, object] = dict.fromkeys(right, True)
    for key, sign, value in (each.partition("=") for each in values):
        if not sign:
            raise UsageError(f"--field takes KEY=VALUE, not {key!r}. To say that it is right, use --right {key}.")
        if key in fields:
            raise UsageError(f"The field {key} is named twice. Keep one.")
        fields[key] = value or None
    return fields
