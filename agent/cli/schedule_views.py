"""How the schedule's commands show goals, the week and the profile."""

import shlex
from collections.abc import Sequence
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING

from reflectory.display.terminal import one_line, print_json, print_table, say

if TYPE_CHECKING:
    from reflectory.ledger.entry import Entry
    from reflectory.ledger.schedule.deadlines import Notice
    from reflectory.ledger.schedule.habits.evidence import Suggestion
    from reflectory.ledger.schedule.reflecting import Completion
    from reflectory.ledger.schedule.views.agenda import Agenda
    from reflectory.ledger.schedule.views.review import WeekReview

MOST_MISSED = 5


def show_entry(entry: "Entry", as_json: bool) -> None:
    if as_json:
        print_json(entry)
        return
    when = f"{entry.start} to {entry.due}" if entry.start else f"due {entry.due}" if entry.due else None
    say("  ".join(one_line(part) for part in (entry.id, entry.status, when, entry.title) if part))


def show_list(entries: Sequence["Entry"], as_json: bool) -> None:
    if as_json:
        print_json(entries)
    elif entries:
        print_table(("id", "status", "due", "title"), ((e.id, e.status, e.due, e.title) for e in entries))
    else:
        say("There are none yet. Give a title to add one.")


def show_agenda(agenda: "Agenda", as_json: bool, *, free_days: bool) -> None:
    # The JSON is the list of blocks, so the notices go beside it.
    show_notices(agenda.notices, err=as_json)
    if as_json:
        print_json(agenda.rows())
        return
    if agenda.read_as:
        say(f"Read as: {agenda.read_as}")
    for warning in agenda.warnings:
        say(f"Warning: {one_line(warning, 300)}")
    by_day: dict[date, list[Entry]] = {day: [] for day in agenda.days}
    for entry in agenda:
        # A block that began the night before the period is shown on its first day.
        by_day[max(agenda.times(entry)[0].date(), agenda.days[0])].append(entry)
    for day, entries in by_day.items():
        if entries or free_days:
            say(f"{day:%a %Y-%m-%d}" + ("" if entries else "  free"))
        for entry in entries:
            start, end = agenda.times(entry)
            state = f"{one_line(entry.id)}  {one_line(entry.energy_zone):8}  {one_line(entry.status):11}"
            say(f"  {start:%H:%M}-{end:%H:%M}  {state}  {one_line(entry.title)}")
    say(f"Times are in {agenda.profile.timezone}.")


def show_notices(notices: Sequence["Notice"], *, err: bool = False) -> None:
    for state, group in groupby(notices, lambda notice: notice.state):
        alike = list(group)
        shown = alike[:MOST_MISSED] if state == "missed" else alike
        for notice in shown:
            say(one_line(notice, 300), err=err)
        if state == "missed":
            more = f"{len(alike) - len(shown)} more were missed. " * (len(alike) > len(shown))
            say(f"{more}To find new times: reflectory rebook", err=err)
    if notices and not err:
        say()


def show_suggestions(suggestions: Sequence["Suggestion"]) -> None:
    for suggestion in suggestions:
        say(one_line(suggestion, 400))
        say(f"  To do that: reflectory suggestions --apply {one_line(shlex.quote(suggestion.id))}")


def show_review(review: "WeekReview", as_json: bool) -> None:
    from reflectory.ledger.schedule.times.notation import write_day, write_total

    if as_json:
        print_json(review)
        return
    say(f"{write_day(review.first_day)} to {write_day(review.last_day)}: {review.summary}")
    for heading, shares in (("goal", review.goals), ("zone", review.zones)):
        if shares:
            say()
            rows = ((each.name, write_total(each.planned), write_total(each.done), each.title) for each in shares)
            print_table((heading, "planned", "done", ""), rows)
    if review.slipped:
        say()
    for notice in review.slipped:
        say(one_line(notice, 300))
    if review.suggestions:
        say()
    show_suggestions(review.suggestions)


def show_completion(completion: "Completion") -> None:
    say(one_line(completion.summary, 300))
    if completion.regoal:
        say(f"{one_line(completion.regoal.reason, 200)}. To do that: reflectory regoal {completion.entry.id}")


def show_profile(entry: "Entry", as_json: bool) -> None:
    from reflectory.ledger.schedule.profile import read_profile
    from reflectory.ledger.schedule.times.notation import write_clock, write_hours

    if as_json:
        print_json(entry)
        return
    profile = read_profile(entry.to_dict())
    metrics = entry.get("learning_metrics")
    rows = [("time zone", str(profile.timezone), "")]
    rows.append(("working day", write_hours(profile.workday), f"stop by {write_clock(profile.must_stop_by)}"))
    for zone, windows in profile.zones.items():
        tally = metrics.get(zone) if isinstance(metrics, dict) else None
        record = f"{tally.get('match')} of {tally.get('count')} ran as preferred" if isinstance(tally, dict) else ""
        rows.append((f"{zone} zone", ", ".join(map(write_hours, windows)), record))
    rows += [(name, write_hours(hours), "") for name, hours in profile.breaks.items()]
    rows.append(("blocks", "{}-{}min".format(*profile.block), f"{profile.rest}min between" if profile.rest else ""))
    rows += [(f"{kind} work", f"{factor:g} × the plan", "") for kind, factor in profile.allowances.items()]
    print_table((entry.id, "", ""), rows)
