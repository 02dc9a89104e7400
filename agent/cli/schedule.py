"""`goal`, `schedule`, `start`, `done`, `regoal` and their neighbours."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from reflectory.cli.options import JsonOption, LedgerOption, open_ledger
from reflectory.cli.schedule_views import (
    show_agenda,
    show_completion,
    show_entry,
    show_list,
    show_notices,
    show_profile,
    show_review,
    show_suggestions,
)
from reflectory.cli.transfer import write_calendar
from reflectory.display.terminal import one_line, print_json, say
from reflectory.ledger.errors import UsageError

Id = Annotated[str, typer.Argument(metavar="ID", help="An entry's id, such as S-001.")]
Title = Annotated[list[str] | None, typer.Argument(metavar="[TITLE]")]
Notes = Annotated[str | None, typer.Option(metavar="TEXT")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="May be repeated.")]
Due = Annotated[str | None, typer.Option(metavar="WHEN", help="Such as Friday or 2025-11-07.")]
Scope = Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this scope can work on the entry.")]
Now = Annotated[str | None, typer.Option(metavar="TIME", help="Act as if it were this ISO 8601 time.")]
Calendars = Annotated[
    list[Path] | None, typer.Option("--calendar", metavar="FILE.ics", help="Busy times to avoid. May be repeated.")
]


def goal(
    title: Title = None,
    notes: Notes = None,
    tags: Tags = None,
    due: Due = None,
    scope: Scope = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open a goal or, without a title, list the goals."""
    with open_ledger(ledger, must_exist=not title) as book:
        if title:
            added = book.add_goal(" ".join(title), notes=notes, tags=tags or (), due=due, scope=scope, now=now)
            show_entry(added, as_json)
        else:
            show_list(list(book.entries("goal")), as_json)


def task(
    title: Title = None,
    goal: Annotated[str | None, typer.Option(metavar="ID", help="The goal that it serves.")] = None,
    notes: Notes = None,
    tags: Tags = None,
    due: Due = None,
    scope: Scope = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a task or, without a title, list the tasks."""
    with open_ledger(ledger, must_exist=not title) as book:
        if title:
            added = book.add_task(
                " ".join(title), goal_id=goal, notes=notes, tags=tags or (), due=due, scope=scope, now=now
            )
            show_entry(added, as_json)
        else:
            of_goal: dict[str, Any] = {"goal_id": book.get(goal).id} if goal else {}
            show_list(list(book.entries("task", **of_goal)), as_json)


def schedule(
    goal_id: Annotated[str, typer.Argument(metavar="GOAL_ID")],
    plan: Annotated[list[str], typer.Argument(metavar="PLAN", help="Such as '2 x 2h this week', or a JSON object.")],
    kind: Annotated[str | None, typer.Option(help="creative, implementation, warmup or a zone's name.")] = None,
    notes: Annotated[str | None, typer.Option(metavar="TEXT", help="What the work is; it becomes the title.")] = None,
    calendars: Calendars = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Book time for a goal, in the energy window that suits the work."""
    with open_ledger(ledger) as book, _warnings_in_the_reply():
        blocks = book.schedule(goal_id, _value(" ".join(plan)), kind=kind, notes=notes, now=now, calendars=calendars)
    show_agenda(blocks, as_json, free_days=False)


def rebook(
    goal_id: Annotated[str | None, typer.Argument(metavar="[GOAL_ID]", help="Default: every goal.")] = None,
    calendars: Calendars = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move the missed blocks to free time, earliest deadline first."""
    with open_ledger(ledger) as book:
        moved = book.rebook(goal_id, now=now, calendars=calendars)
    if as_json:
        print_json({"moved": moved, "no_room": moved.notices})
    elif moved:
        show_agenda(moved, False, free_days=False)
    elif moved.notices:
        show_notices(moved.notices)
    else:
        say("No block was missed.")


def week(
    period: Annotated[
        list[str] | None, typer.Argument(metavar="[PERIOD]", help="Such as 'last week'. Default: this week.")
    ] = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review the week: planned against done, what slipped, and suggestions."""
    with open_ledger(ledger) as book:
        show_review(book.review_week(" ".join(period or ["this week"]), now=now), as_json)


def suggestions(
    apply: Annotated[str | None, typer.Option(metavar="ID", help="Carry one out, such as creative-window.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the one that was applied last.")] = False,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what the actual times of your work suggest for the profile, or apply that."""
    if undo and apply is not None:
        raise UsageError("--apply and --undo cannot be used together. Give one.")
    with open_ledger(ledger) as book:
        if undo:
            show_profile(book.undo_profile_suggestion(now=now), as_json)
        elif apply is not None:
            show_profile(book.apply_profile_suggestion(apply, now=now), as_json)
            say("Blocks that are booked stay where they are. To undo: reflectory suggestions --undo", err=as_json)
        elif as_json:
            print_json(book.profile_suggestions(now))
        elif found := book.profile_suggestions(now):
            show_suggestions(found)
        else:
            say("There is nothing to suggest. It takes a clear habit, on six days or more, in blocks that have")
            say("actual times: use `start` and `done`, or `done --started 19:10 --ended 21:00`.")


def agenda(
    period: Annotated[
        list[str] | None, typer.Argument(metavar="[PERIOD]", help="Such as 'next week'. Default: the next 7 days.")
    ] = None,
    ics: Annotated[
        Path | None, typer.Option(metavar="FILE.ics", help="Write the whole schedule as a calendar; - prints it.")
    ] = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what is overdue or at risk, then the week; or export the schedule as a calendar."""
    with open_ledger(ledger) as book:
        if str(ics) == "-":
            typer.echo(book.to_ics().encode(), nl=False)
            return
        days = book.agenda(" ".join(period or ["next 7 days"]), now=now)
        if ics:
            write_calendar(ics, book.to_ics())
            say(f"Wrote {ics}.", err=True)
        show_agenda(days, as_json, free_days=True)


def start(
    entry_id: Id, scope: Scope = None, now: Now = None, ledger: LedgerOption = None, as_json: JsonOption = False
) -> None:
    """Begin a schedule entry or task, and record when."""
    with open_ledger(ledger) as book:
        show_entry(book.start(entry_id, scope=scope, now=now), as_json)


def done(
    entry_id: Id,
    result: Annotated[str | None, typer.Option(metavar="TEXT", help="What came of it.")] = None,
    next_step: Annotated[str | None, typer.Option("--next", metavar="TEXT", help="A goal to follow it.")] = None,
    started: Annotated[str | None, typer.Option(metavar="TIME", help="When it really began, such as 19:10.")] = None,
    ended: Annotated[str | None, typer.Option(metavar="TIME", help="When it really ended.")] = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Complete a schedule entry or task, and write its reflection."""
    with open_ledger(ledger) as book:
        completion = book.complete(
            entry_id, result=_value(result), next=_value(next_step), started=started, ended=ended, now=now
        )
        found = book.profile_suggestions(now)
    if as_json:
        print_json({**dict(completion), "suggestions": found})
    else:
        show_completion(completion)
        show_suggestions(found)


def regoal(
    entry_id: Annotated[str, typer.Argument(metavar="ID", help="A reflection; or a goal, with --action close.")],
    action: Annotated[str | None, typer.Option(help="close, continue or new. Default: the suggestion.")] = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Do what a reflection suggests: close its goal, continue it, or open a new one."""
    with open_ledger(ledger) as book:
        show_entry(book.apply_regoal(entry_id, action=action, now=now), as_json)


def defer(
    entry_id: Id,
    to: Annotated[
        list[str] | None, typer.Argument(metavar="[WHEN]", help="Such as 'Friday 3pm'. Default: a later day.")
    ] = None,
    calendars: Calendars = None,
    now: Now = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a schedule entry to a later free place, or give a goal or task a new due time."""
    with open_ledger(ledger) as book, _warnings_in_the_reply():
        moved = book.defer(entry_id, " ".join(to) if to else None, now=now, calendars=calendars)
    show_entry(moved, as_json)
    for label, field in (("Read as", "read_as"), ("Warning", "warning")):
        if field in moved and not as_json:
            say(f"{label}: {one_line(moved[field], 300)}")


def cancel(entry_id: Id, now: Now = None, ledger: LedgerOption = None, as_json: JsonOption = False) -> None:
    """Cancel an entry. A goal takes its unfinished work with it."""
    with open_ledger(ledger) as book:
        show_entry(book.cancel(entry_id, now=now), as_json)


def reopen(entry_id: Id, now: Now = None, ledger: LedgerOption = None, as_json: JsonOption = False) -> None:
    """Take up a canceled or deferred entry again."""
    with open_ledger(ledger) as book:
        show_entry(book.reopen(entry_id, now=now), as_json)


def dispatch(now: Now = None, ledger: LedgerOption = None, as_json: JsonOption = False) -> None:
    """Reflect on every done entry that has no reflection yet."""
    with open_ledger(ledger) as book:
        completions = book.dispatch(now=now)
    if as_json:
        print_json(completions)
        return
    for completion in completions:
        show_completion(completion)
    if not completions:
        say("Every done entry has its reflection.")


def profile(
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as owner.timezone=Europe/Berlin.")
    ] = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or change the energy profile."""
    changes: dict[str, Any] = {}
    for setting in settings or ():
        path, equals, value = setting.partition("=")
        *sections, key = path.strip().split(".")
        part = changes
        for section in sections:
            part = part.setdefault(section, {}) if isinstance(part, dict) else part
        if not (equals and key and isinstance(part, dict)):
            raise UsageError(f"{setting!r} is not a setting. Write it like constraints.must_stop_by=21:00.")
        part[key] = _value(value) if value else None
    with open_ledger(ledger, must_exist=not changes) as book:
        show_profile(book.profile(**changes), as_json)


COMMANDS: tuple[Callable[..., None], ...] = (
    *(goal, task, schedule, agenda, start, done, regoal),
    *(defer, rebook, cancel, reopen, dispatch, week, suggestions, profile),
)


def _warnings_in_the_reply() -> "warnings.catch_warnings[None]":
    from reflectory.ledger.schedule.deadlines import DeadlineWarning

    return warnings.catch_warnings(action="ignore", category=DeadlineWarning)


def _value(text: str | None) -> Any:
    """A JSON object as one; anything else as the text that it is."""
    try:
        return json.loads(text) if text and text.lstrip().startswith("{") else text
    except (ValueError, RecursionError):
        return text
