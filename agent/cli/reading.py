"""`log` and `show`."""

from typing import Annotated, Any

import typer

from reflectory.cli.options import (
    JsonOption,
    LedgerOption,
    NameFilter,
    ScopeFilter,
    SinceFilter,
    UntilFilter,
    filters,
    open_ledger,
)
from reflectory.display.terminal import one_line, print_json, print_json_list, print_table, say
from reflectory.ledger.entry import Entry, objects
from reflectory.ledger.errors import UsageError
from reflectory.ledger.queue import wording
from reflectory.ledger.records.parts import StoredUsage
from reflectory.ledger.records.run import StoredRun

_OUTCOMES = ("success", "partial_success", "failure", "need_more_info")
_LATEST = 20
_HEADING = ("id", "title")
# Of a run: shown in a form of their own, or of use only to programs. `--json` has them all.
_NOT_LISTED = (
    *("run_id", "dispatch_to", "lessons_followed", "recalled_lessons", "attempts", "usage", "status"),
    *("answered_by_person", "guesses", "weighed_calls", "corrected_at"),
    *("needs_review", "pause", "question", "waiting", "evidence", "decisions"),
)


def log(
    kind: Annotated[str, typer.Option(help="reflection, goal, schedule, task or profile.")] = "reflection",
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many of the latest; 0 for all.")] = _LATEST,
    outcome: Annotated[str | None, typer.Option(help=f"Only one of: {', '.join(_OUTCOMES)}.")] = None,
    name: NameFilter = None,
    scope: ScopeFilter = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest entries, oldest first."""
    if outcome not in (None, *_OUTCOMES):
        raise UsageError(f"{outcome!r} is not an outcome. Use one of: {', '.join(_OUTCOMES)}.")
    chosen = filters(name=name, scope=scope, outcome=outcome, since=since, until=until)
    with open_ledger(ledger) as book:
        latest = list(book.entries(kind, newest_first=True, limit=limit + 1, **chosen)) if limit else []
        entries = reversed(latest[:limit]) if limit else book.entries(kind, **chosen)
        if as_json:
            print_json_list(entries)
        elif rows := [_row(entry) for entry in entries]:
            columns = [number for number in range(len(_HEADERS)) if any(row[number] for row in rows)]
            print_table([_HEADERS[number] for number in columns], ([row[number] for number in columns] for row in rows))
        else:
            say(f"No {kind} entries{' match' if chosen else ''} in {book.location}.")
    if len(latest) > limit:
        say(f"These are the latest {limit}. Add -n 0 for all.", err=True)


_HEADERS = ("ID", "WHEN", "RESULT", "SCORE", "ATTEMPTS", "TOKENS", "AGENT", "SCOPE", "WHAT")


def _row(entry: Entry) -> list[object]:
    run = StoredRun.of(entry)
    created, correct = run.created_at, run.feedback_from_anywhere.correct
    state = "taught" if run.is_taught else entry.outcome or entry.status or ""
    state = wording.pause_state(run) or (str(wording.standing(run)) if run.review_reason == "unsure" else state)
    mark = " (confirmed)" if correct is True and state != "taught" else " (wrong)" if correct is False else ""
    return [
        entry.id,
        created and f"{created:%Y-%m-%d %H:%M}",
        "forgotten" if run.is_forgotten else f"{state}{mark}",
        _score(run.score),
        run.attempt_count or None,
        run.usage.as_written("total_tokens"),
        one_line(entry.name, 20),
        one_line(entry.scope, 20),
        one_line(entry.task or entry.title, 60),
    ]


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


def show(
    entry_id: Annotated[str, typer.Argument(metavar="ID", help="Such as R-001.")],
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one entry in full, with a run's attempts, what it waits for, and what people decided."""
    with open_ledger(ledger) as book:
        entry = book.get(entry_id)
    if as_json:
        print_json(entry)
        return
    say(f"{entry.id}  {one_line(entry.title, 200)}\n")
    run = StoredRun.of(entry)
    is_run = run.is_listed_as_run
    left_out = _HEADING + _NOT_LISTED if is_run else _HEADING
    fields = {key: value for key, value in entry.to_dict().items() if key not in left_out}
    if is_run:
        fields["usage"] = _usage(run.usage) if isinstance(run.as_written("usage"), dict) else None
        fields |= {"doubt": None, "sent_to_review": wording.why_reviewed(run)}
        if run.balance is not None and run.verdicts_needed is None:
            fields["verdicts_needed"] = "never, as it is"
        fields |= _for_a_reviewer(run)
        if fields.get("updated_at") == fields.get("created_at"):
            fields.pop("updated_at", None)
    _print_fields(fields)
    for attempt in run.attempts if is_run else ():
        heading = f"\nAttempt {attempt.as_written('number')} ({attempt.as_written('strategy')})"
        if attempt.is_from_ledger:
            heading = "\nThe ledger's answer"
        if wording.is_under_way(run, attempt):
            say(f"{heading}: {wording.pause_state(run)}")
            continue
        verdict = "passed" if attempt.as_written("success") else "failed"
        if score := _score(attempt.score):
            verdict += f", score {score}"
        cost = f"{attempt.as_written('tokens') or 0} tokens, {attempt.seconds:.1f} s"
        say(f"{heading}: {verdict}, {cost}")
        _print_fields({key: attempt.as_written(key) for key in ("output", "feedback", "issues")}, "  ")


def _for_a_reviewer(run: StoredRun) -> dict[str, Any]:
    """Fields to add, or to put in place of the stored ones. None takes one out."""
    fields: dict[str, Any] = {"history": wording.history(run)}
    if run.evidence.sources:
        fields |= {"context_excerpt": None, "sources": wording.sources(run)}
    if run.evidence.steps:
        fields |= {"calls": None, "steps": wording.steps(run)}
    if run.is_paused:  # It has not ended, so its summary and its stop reason would mislead.
        fields |= {"outcome": wording.pause_state(run), "notes": None, "stop_reason": None}
    fields |= {"waiting": wording.calls_with_reasons(run), "question": wording.question(run), "stamp": run.stamp}
    return fields | {"decisions": wording.decisions(run)}


def _usage(usage: StoredUsage) -> str:
    tokens, calls = (usage.doc.get(count, 0) for count in ("total_tokens", "calls"))
    estimated = " (estimated)" if usage.is_estimated else ""
    dollars = f", ${usage.dollars:.4g}" if usage.as_written("dollars") else ""
    return f"{tokens} tokens{estimated}, {calls} model call(s){dollars}"


def _print_fields(fields: dict[str, Any], indent: str = "") -> None:
    """Lines after a value's first are indented, so that no text can pass for a field of its own."""
    shown = {one_line(key, 30): _text(value) for key, value in fields.items() if value not in (None, "", [], {})}
    width = max(map(len, shown), default=0) + 2
    for key, text in shown.items():
        say(f"{indent}{key:<{width}}" + text.replace("\n", f"\n{indent}{' ' * width}"))


def _text(value: Any) -> str:
    if isinstance(value, list):
        parts = [_text(item) for item in value]
        short = sum(map(len, parts)) < 60 and not objects(value)
        return ", ".join(parts) if short else "\n".join("- " + part.replace("\n", "\n  ") for part in parts)
    if isinstance(value, dict):
        texts = {key: _text(item) for key, item in value.items() if item not in (None, "", [], {})}
        parts = [f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in texts.items()]
        return "\n".join(part.replace("\n", "\n  ") for part in parts)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)
