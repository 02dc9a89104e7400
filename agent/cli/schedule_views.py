"""How the schedule's commands show goals, the week and the profile."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from reflectory.display.terminal import one_line, print_json, print_table, say

if TYPE_CHECKING:
    from reflectory.ledger.entry import Entry
    from reflectory.ledger.schedule.agenda import Agenda
    from reflectory.ledger.schedule.reflecting import Completion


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
    if as_json:
        print_json(agenda)
        return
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
    print_table((entry.id, "", ""), rows)
