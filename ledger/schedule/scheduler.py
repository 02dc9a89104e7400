"""The scheduler: a ledger's goals, their place in the schedule, and the reflections on finished work."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from functools import cache, partial
from types import EllipsisType
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from reflectory.ledger.entry import Doc, Entry, kind_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.redaction import scrub
from reflectory.ledger.schedule import regoal
from reflectory.ledger.schedule.booking import Booking
from reflectory.ledger.schedule.calendars import Calendars, Paths, write_ics
from reflectory.ledger.schedule.deadlines import due_of, notices
from reflectory.ledger.schedule.habits import suggestions
from reflectory.ledger.schedule.habits.evidence import Suggestion
from reflectory.ledger.schedule.owner import current_profile, ensure_profile, profile_doc, stored_profile
from reflectory.ledger.schedule.plans.dates import read_period
from reflectory.ledger.schedule.plans.objects import as_text
from reflectory.ledger.schedule.plans.words import simplified
from reflectory.ledger.schedule.profile import Profile, merged, read_profile, refuse_slips
from reflectory.ledger.schedule.reflecting import Completion, finish, reflect, reflection_of, reflections_on
from reflectory.ledger.schedule.regoal import Regoal
from reflectory.ledger.schedule.slots import booked, time_of
from reflectory.ledger.schedule.status import (
    FINISHED,
    WORK,
    advance,
    all_work,
    check_scope,
    create,
    find,
    goal_of,
    refuse_finished,
    save,
    title_of,
    work_of,
)
from reflectory.ledger.schedule.times.notation import read_instant, read_past_instant, write_time
from reflectory.ledger.schedule.times.spans import DAY, around
from reflectory.ledger.schedule.views.agenda import Agenda
from reflectory.ledger.schedule.views.review import WeekReview, review
from reflectory.ledger.stores.base import Store

Time = datetime | str | None
Said = str | Mapping[str, Any] | None

_OUTLINE = ("status", "start", "due", "notes", "outcome", "issues", "next", "energy_match", "related_entries", "scope")


class Scheduler:
    """Does the work of the `Ledger` methods of the same names, which have the docstrings and the defaults.

    Each method is one transaction: if it raises, nothing was written. `now` stands in for the clock. A time without
    an offset is in the profile's time zone.
    """

    def __init__(self, store: Store, clock: Callable[[], datetime]) -> None:
        self.store = store
        self.clock = clock

    def add_goal(
        self, title: str, *, notes: str | None, tags: Sequence[str], due: Time, scope: str | None, now: Time
    ) -> Entry:
        with self._change(now) as change:
            fields = _details(change, notes, tags, due)
            return Entry.model_validate(create(change.tx, "goal", title, change.stamp, scope=scope, **fields))

    def add_task(
        self,
        title: str,
        *,
        goal_id: str | None,
        notes: str | None,
        tags: Sequence[str],
        due: Time,
        scope: str | None,
        now: Time,
    ) -> Entry:
        with self._change(now) as change:
            goal = None if goal_id is None else find(change.tx, goal_id, "goal")
            if goal:
                refuse_finished(goal, "given a task")
            fields = _details(change, notes, tags, due)
            task = create(change.tx, "task", title, change.stamp, goal, scope=scope, **fields)
            advance(change.tx, goal, "open", change.stamp, task["id"])
            return Entry.model_validate(task)

    def schedule(
        self,
        goal_id: str,
        plan: str | Mapping[str, Any],
        *,
        kind: str | None,
        notes: str | None,
        now: Time,
        calendars: Paths,
    ) -> Agenda:
        text = as_text(plan)
        with self._change(now, calendars, needs_profile=True) as change:
            goal = find(change.tx, goal_id, "goal")
            refuse_finished(goal, "scheduled")
            docs, reading = change.schedule(goal, text, kind, str(notes or "").strip())
            return Agenda(docs, change.profile, read_as=reading)

    def rebook(self, goal_id: str | None, *, scope: str | EllipsisType | None, now: Time, calendars: Paths) -> Agenda:
        with self._change(now, calendars) as change:
            tx = change.tx
            work = all_work(tx) if goal_id is None else work_of(tx, find(tx, goal_id, "goal")["id"])
            work = [doc for doc in work if scope in (..., doc.get("scope"))]
            moved, left = change.rebook(work)
            return Agenda(moved, change.profile, notices=left)

    def start(self, source_id: str, *, scope: str | None, now: Time) -> Entry:
        with self._change(now) as change:
            tx, zone = change.tx, change.profile.timezone
            check_scope(tx.require(source_id), scope)
            source = find(tx, source_id, *WORK)
            refuse_finished(source, "started", ("canceled",))
            began = time_of(source, "actual_start", zone) if source.get("status") == "in_progress" else None
            # The time since a run gave up was not spent on the work.
            ended = (time_of(run, "updated_at", zone) for run in reflections_on(tx, source))
            if source.get("status") != "done" and (began is None or any(end and end >= began for end in ended)):
                source.pop("actual_end", None)
                save(tx, source, change.stamp, status="in_progress", actual_start=change.stamp)
                advance(tx, goal_of(tx, source), "in_progress", change.stamp)
            return Entry.model_validate(source)

    def complete(
        self, source_id: str, *, result: Said, next: Said, started: Time, ended: Time, now: Time
    ) -> Completion:
        said = {name: _said(value) for name, value in (("result", result), ("next", next)) if value is not None}
        with self._change(now) as change:
            zone = change.profile.timezone
            source = find(change.tx, source_id, *WORK)
            refuse_finished(source, "completed", ("canceled",))
            latest = change.now
            for field, name, value in (("actual_end", "ended", ended), ("actual_start", "started", started)):
                if value is not None:
                    latest = read_past_instant(value, zone, name=name, latest=latest)
                    source[field] = write_time(latest, zone)
            if started or ended:
                source.setdefault("actual_end", change.stamp)
                first, last = (time_of(source, field, zone) for field in ("actual_start", "actual_end"))
                if first is None or last is None or last < first:
                    raise UsageError(f"{source['id']} needs a start before its end, {source['actual_end']}. Give one.")
            finish(source, change.stamp)
            return reflect(change.tx, source, _own_profile(change), change.stamp, said)

    def dispatch(self, *, now: Time) -> list[Completion]:
        with self._change(now) as change:
            tx, profile = change.tx, _own_profile(change)
            done = [doc for doc in all_work(tx) if doc.get("status") == "done"]
            left = cache(partial(regoal.unfinished, tx))  # Reflecting finishes nothing, so once a goal is enough.
            return [reflect(tx, doc, profile, change.stamp, {}, left) for doc in done if not reflection_of(tx, doc)]

    def defer(self, entry_id: str, to: Time, *, now: Time, calendars: Paths) -> Entry:
        with self._change(now, calendars) as change:
            doc = find(change.tx, entry_id, "goal", *WORK)
            refuse_finished(doc, "deferred")
            return Entry.model_validate(change.defer(doc, _words(to)))

    def cancel(self, entry_id: str, *, now: Time) -> Entry:
        with self._change(now) as change:
            doc = find(change.tx, entry_id, "goal", *WORK)
            refuse_finished(doc, "canceled", ("done",))
            for each in (doc, *(part for part in work_of(change.tx, doc["id"]) if kind_of(part["id"]) in WORK)):
                if each.get("status") not in FINISHED:
                    save(change.tx, each, change.stamp, status="canceled")
            return Entry.model_validate(doc)

    def reopen(self, entry_id: str, *, now: Time) -> Entry:
        with self._change(now) as change:
            doc = find(change.tx, entry_id, "goal", *WORK)
            refuse_finished(doc, "reopened", ("done",))
            return Entry.model_validate(change.reopen(doc) if doc.get("status") in ("canceled", "deferred") else doc)

    def apply_regoal(self, suggestion: Regoal | str, *, action: str | None, now: Time) -> Entry:
        if suggestion is None:
            raise UsageError("There is no suggestion to apply: `.regoal` is None where nothing is due.")
        if isinstance(suggestion, Regoal):
            action, suggestion = action or suggestion.action, suggestion.reflection_id
        with self._change(now) as change:
            doc = change.tx.require(suggestion)
            if kind_of(doc["id"]) == "goal" and action == "close":
                return Entry.model_validate(regoal.close(change.tx, doc, change.stamp))
            if kind_of(doc["id"]) != "reflection":
                raise UsageError(f"{doc['id']} is not a reflection. Give the R- id that completing the work returned.")
            return Entry.model_validate(regoal.apply(change.tx, doc, action, change.stamp))

    def profile(self, changes: Doc) -> Entry:
        if "id" in changes:
            raise UsageError("A profile's id cannot be changed. Leave it out.")
        with self.store.transaction() as tx:
            doc = ensure_profile(self.store, tx)
            if changes:
                refuse_slips(doc, changes)
                read_profile(merged(doc, changes))
                tx.put(doc)
            return Entry.model_validate(doc)

    def agenda(self, period: date | str, *, now: Time) -> Agenda:
        with self._change(now, write=False) as change:
            zone = change.profile.timezone
            days = _days_of(period, change.today)
            opens, closes = around(days[0], (0, DAY), zone).start, around(days[-1], (0, DAY), zone).end
            spans = (span for span in booked(change.tx, zone) if span.start < closes)
            ids = (span.label for span in spans if max(span.end, span.start + timedelta(seconds=1)) > opens)
            pressing = notices(change.tx, zone, change.now, closes)
            return Agenda(map(change.tx.require, ids), change.profile, days, notices=pressing)

    def to_ics(self) -> str:
        with self.store.read() as tx:
            return write_ics(tx.scan("schedule"), current_profile(self.store, tx).timezone)

    def goal_state(self, goal_id: str) -> dict[str, Any]:
        with self._change(None, write=False) as change:
            goal = find(change.tx, goal_id, "goal")
            work = work_of(change.tx, goal["id"])
            dues = {doc["id"]: due_of(doc, change.profile.timezone) for doc in work}
            left = [doc["id"] for doc in work if doc.get("status") not in FINISHED]
            reflections = [doc for doc in change.tx.linking(goal["id"]) if kind_of(doc["id"]) == "reflection"]
            return {
                "goal": _outline(goal),
                "entries": [_outline(doc) for doc in work],
                "counts": dict(Counter(str(doc.get("status")) for doc in work)),
                "overdue": [entry_id for entry_id in left if (dues[entry_id] or change.now) < change.now],
                "reflections": [_outline(doc) for doc in reflections],
            }

    def review_week(self, period: date | str, *, scope: str | EllipsisType | None, now: Time) -> WeekReview:
        with self._change(now, write=False) as change:
            tx = change.tx
            docs = [doc for doc in (*tx.scan("goal"), *all_work(tx)) if scope in (..., doc.get("scope"))]
            found = [] if isinstance(scope, str) else self.profile_suggestions(change.now)
            return review(tx, docs, change.profile, _days_of(period, change.today), change.now, found)

    def profile_suggestions(self, now: Time) -> list[Suggestion]:
        with self._change(now, write=False) as change:
            return suggestions.suggest(change.tx, profile_doc(self.store, change.tx), change.now)

    def apply_profile_suggestion(self, suggestion: Suggestion | Mapping[str, Any] | str, *, now: Time) -> Entry:
        with self._change(now) as change:
            if isinstance(suggestion, str):
                found = self.profile_suggestions(change.now)
                named = [each for each in found if suggestion.strip().casefold() in (each.id, each.evidence.casefold())]
                if not named:
                    ids = ", ".join(each.id for each in found) or "none"
                    raise UsageError(f"There is no suggestion {suggestion!r:.80}. Those there are now: {ids}.")
                suggestion = named[0]
            try:
                checked = Suggestion.model_validate(suggestion)
            except ValidationError:
                raise UsageError(
                    f"{suggestion!r:.80} is not a suggestion. Pass one of profile_suggestions(), or its id."
                ) from None
            doc = suggestions.apply(ensure_profile(self.store, change.tx), checked, change.stamp)
            change.tx.put(doc)
            return Entry.model_validate(doc)

    def undo_profile_suggestion(self, suggestion: Suggestion | str | None, *, now: Time) -> Entry:
        name = suggestion.id if isinstance(suggestion, Suggestion) else suggestion
        with self._change(now) as change:
            doc = suggestions.undo(profile_doc(self.store, change.tx), name, change.stamp)
            change.tx.put(doc)
            return Entry.model_validate(doc)

    @contextmanager
    def _change(
        self, now: Time, calendars: Paths = None, *, needs_profile: bool = False, write: bool = True
    ) -> Iterator[Booking]:
        parsed = Calendars(calendars)  # Before the lock is taken: a large file takes seconds.
        with self.store.transaction(write=write) as tx:
            profile = read_profile(ensure_profile(self.store, tx)) if needs_profile else current_profile(self.store, tx)
            yield Booking(tx, profile, read_instant(now or self.clock(), profile.timezone, name="now"), parsed)


def _days_of(period: date | str, today: date) -> list[date]:
    return read_period(simplified(f"{period:%Y-%m-%d}" if isinstance(period, date) else f"{period!s:.200}"), today)


def _own_profile(change: Booking) -> Profile | None:
    """Work is held only against a profile that the ledger has, never against the defaults."""
    return change.profile if stored_profile(change.tx) else None


def _words(time: Time) -> str | None:
    return time.isoformat() if isinstance(time, date) else None if time is None else as_text(time)


def _details(change: Booking, notes: str | None, tags: Sequence[str], due: Time) -> Doc:
    if not isinstance(tags, Iterable | None):
        raise UsageError(f"tags is {tags!r:.80}. Give a list of texts.")
    listed = [tags] if isinstance(tags, str) else list(tags or ())
    return {"notes": notes, "tags": listed, "due": change.due(words) if (words := _words(due)) else None}


def _said(value: Said) -> object:
    try:
        return scrub(to_jsonable_python(dict(value) if isinstance(value, Mapping) else value))
    except ValueError as error:
        raise UsageError(f"{value!r:.80} cannot be stored ({error}). Give text or a JSON object.") from None


def _outline(doc: Doc) -> Doc:
    return {"id": doc["id"], "title": title_of(doc)} | {key: doc[key] for key in _OUTLINE if doc.get(key) is not None}
