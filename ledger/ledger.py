"""The ledger as users meet it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Self

from reflectory.ledger.classifier.proposing import Classifier
from reflectory.ledger.entry import Entry, stamp
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.embeddings import Embeddings, as_embeddings
from reflectory.ledger.learning.learner import Learning, given
from reflectory.ledger.learning.repertoire import Repertoire
from reflectory.ledger.location import Location, open_store, path_of, require_existing
from reflectory.ledger.schedule.calendars import Paths
from reflectory.ledger.schedule.habits.evidence import Suggestion
from reflectory.ledger.schedule.reflecting import Completion
from reflectory.ledger.schedule.regoal import Regoal
from reflectory.ledger.schedule.scheduler import Said, Scheduler, Time
from reflectory.ledger.schedule.views.agenda import Agenda
from reflectory.ledger.schedule.views.review import WeekReview
from reflectory.ledger.stats import Stats, summarize
from reflectory.ledger.stores.memory import MemoryStore
from reflectory.ledger.switches import require_switches
from reflectory.ledger.transfer.copying import export_folder, load
from reflectory.ledger.transfer.spreadsheet import export_csv
from reflectory.ledger.trust.weighing import Trust
from reflectory.ledger.verification import Verification, verify

if TYPE_CHECKING:
    from pandas import DataFrame


class Ledger(Learning):
    """An agent's runs and what it learned from them, beside goals, tasks and a schedule. It needs no model.

    `location` is a folder of JSON files, a SQLite file (`*.db`) or a `postgresql://` URL. Without one the ledger is
    in memory and keeps its newest runs. `clock` gives the time. Threads may share a ledger, and processes may share
    its location.

    `embeddings` adds meaning to recall. It is any LangChain `Embeddings`, or "local" for a small English model that
    runs on this machine and needs the `embeddings` extra. The vectors are stored in the ledger under the object's
    class and settings. If you write such a class yourself, give it a `model` attribute that names its model.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        embeddings: Embeddings | Literal["local"] | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self.embeddings = None if embeddings is None else as_embeddings(embeddings)
        super().__init__(open_store(location), clock=clock)
        if self.embeddings is not None:
            from reflectory.ledger.learning.vectors import VectorIndex  # NumPy is slow to import.

            self.vectors = VectorIndex(self.store, self.embeddings)
        self.classifier = Classifier(self.store, self.vectors)
        """Gives the ledger's own answer, for agents with `max_error`."""
        self.trust = Trust(self.store)
        """Weighs claims against people's verdicts."""
        self.repertoire = Repertoire(self.store)
        """Follows the examples that routines are compiled from."""

    def _on_erasure(self) -> None:
        self.repertoire.clear()
        self.classifier.clear()
        self.trust.clear()

    @property
    def in_memory(self) -> bool:
        """Whether the entries end with this process."""
        return isinstance(self.store, MemoryStore)

    @property
    def location(self) -> str:
        """Where the ledger is, without any password."""
        return self.store.location

    def stats(
        self,
        *,
        name: str | EllipsisType | None = ...,
        scope: str | EllipsisType | None = ...,
        since: datetime | date | str | None = None,
        until: datetime | date | str | None = None,
    ) -> Stats:
        """Success, rescue and cost figures over the runs: of every agent, scope and time unless one is given."""
        return summarize(self._select("reflection", since, until, given(name=name, scope=scope)), self.store)

    def to_dataframe(
        self,
        rows: Literal["runs", "attempts"] = "runs",
        *,
        name: str | EllipsisType | None = ...,
        scope: str | EllipsisType | None = ...,
        since: datetime | date | str | None = None,
        until: datetime | date | str | None = None,
    ) -> "DataFrame":
        """A row for each run that `stats` counts, or for each attempt of those runs. It needs pandas."""
        from reflectory.ledger.display.frames import ledger_frame

        return ledger_frame(self._select("reflection", since, until, given(name=name, scope=scope)), rows)

    def verify(self, *, fix: bool = False) -> Verification:
        """Report stale checksums, broken links and unreadable fields.

        `fix` renews a folder's checksums or a database's index after an edit by hand. It changes no entry.
        """
        require_switches(fix=fix)
        if fix:
            self.store.mend()
        return verify(self.store)

    def export(self, folder: Location, *, overwrite: bool = False) -> int:
        """Write every entry to a Structure DNA folder, or to a file ending in `.csv`. Returns how many.

        A file or a folder whose content would be lost is refused, unless `overwrite` is set.
        """
        require_switches(overwrite=overwrite)
        path = path_of(folder)
        if path is None or path.suffix.lower() in (".db", ".sqlite", ".sqlite3", ".json", ".ics", ".xlsx"):
            raise UsageError(
                "A ledger is exported to a folder or a .csv file. To fill a database, open that one and import this."
            )
        if path.suffix.lower() == ".csv":
            return export_csv(self._select(None, None, None, {}), path, overwrite=overwrite)
        return export_folder(self.store, path, overwrite=overwrite, now=stamp(self.clock()))

    def load(self, folder: Location, *, trust: bool = False, renumber: bool = False) -> int:
        """Add the entries of a folder, or of any other ledger, all or none. Returns how many were new.

        Imported runs are not recalled until a person confirms them, unless `trust` says that the ledger is your own.
        An id that another entry has here is refused, unless `renumber` gives the incoming entry a new one.
        """
        require_switches(trust=trust, renumber=renumber)
        require_existing(folder)
        with closing(open_store(folder)) as source:
            return load(self.store, source, trust=trust, renumber=renumber)

    def close(self) -> None:
        """Release database connections. Everything is already saved, and a later call connects again."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.entries import ledger_html

        return ledger_html(self)

    def __repr__(self) -> str:
        return "Ledger()" if self.in_memory else f"Ledger({self.location!r})"

    # Goals and the schedule. The scheduler does the work.

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler over this ledger's store. It has no state of its own, and follows a `clock` that is set."""
        return Scheduler(self.store, self.clock)

    def add_goal(
        self,
        title: str,
        *,
        notes: str | None = None,
        tags: Sequence[str] = (),
        due: Time = None,
        scope: str | None = None,
        now: Time = None,
    ) -> Entry:
        """Open a goal. `due` is a time, or words such as "Friday"."""
        return self.scheduler.add_goal(title, notes=notes, tags=tags, due=due, scope=scope, now=now)

    def add_task(
        self,
        title: str,
        *,
        goal_id: str | None = None,
        notes: str | None = None,
        tags: Sequence[str] = (),
        due: Time = None,
        scope: str | None = None,
        now: Time = None,
    ) -> Entry:
        """Add a task: work that has no place in the schedule. It takes its goal's scope."""
        return self.scheduler.add_task(title, goal_id=goal_id, notes=notes, tags=tags, due=due, scope=scope, now=now)

    def schedule(
        self,
        goal_id: str,
        plan: str | Mapping[str, Any],
        *,
        kind: str | None = None,
        notes: str | None = None,
        now: Time = None,
        calendars: Paths = None,
    ) -> Agenda:
        """Book time for a goal, such as "2 × 2h this week", and return the new S-entries.

        `kind` (creative, implementation, warmup, or a zone's name) picks the energy window; without it the work is
        classified from `notes` and the goal. `notes` becomes the title. `calendars` are .ics files to keep clear of.
        `.read_as` says how the plan was read. A block ends after the goal is due only if the plan names that day or
        time, and then with a warning.
        """
        return self.scheduler.schedule(goal_id, plan, kind=kind, notes=notes, now=now, calendars=calendars)

    def rebook(
        self,
        goal_id: str | None = None,
        *,
        scope: str | EllipsisType | None = ...,
        now: Time = None,
        calendars: Paths = None,
    ) -> Agenda:
        """Move every missed block, or those of one goal, to free time: earliest deadline first.

        A block that a changed deadline has left too late moves too. Returns the blocks that moved. Those that no
        longer fit stay as they are, and `.notices` says why.

        To keep a deadline it will leave a block's window, and then split the block, but it moves no other work. A block
        that moves keeps its id, and has its earlier times in `moved_from`.
        """
        return self.scheduler.rebook(goal_id, scope=scope, now=now, calendars=calendars)

    def start(self, source_id: str, *, scope: str | None = None, now: Time = None) -> Entry:
        """Begin a schedule entry or task, and record when. One that is under way or done stays as it is."""
        return self.scheduler.start(source_id, scope=scope, now=now)

    def complete(
        self,
        source_id: str,
        *,
        result: Said = None,
        next: Said = None,
        started: Time = None,
        ended: Time = None,
        now: Time = None,
    ) -> Completion:
        """Mark a schedule entry or task as done and write its R-entry; doing so again updates that entry.

        `next` is what should follow, and comes back as a new goal in `.regoal`. `started` and `ended` are the
        actual times, such as "19:10" or ISO 8601, for work that was not begun with `start`.
        """
        return self.scheduler.complete(source_id, result=result, next=next, started=started, ended=ended, now=now)

    def dispatch(self, *, now: Time = None) -> list[Completion]:
        """Reflect on every done schedule entry and task that has no R-entry, such as one ticked off in an editor."""
        return self.scheduler.dispatch(now=now)

    def defer(self, entry_id: str, to: Time = None, *, now: Time = None, calendars: Paths = None) -> Entry:
        """Put work off until `to` ("Friday", "tomorrow 3pm"), by default a later day.

        A schedule entry moves to a free place, by the rules of `schedule`. A goal or task gets a new `due`.
        """
        return self.scheduler.defer(entry_id, to, now=now, calendars=calendars)

    def cancel(self, entry_id: str, *, now: Time = None) -> Entry:
        """Cancel unfinished work, which frees its time. A goal takes its unfinished blocks and tasks with it."""
        return self.scheduler.cancel(entry_id, now=now)

    def reopen(self, entry_id: str, *, now: Time = None) -> Entry:
        """Take up a canceled or deferred entry again. A block whose time has been taken comes back without one."""
        return self.scheduler.reopen(entry_id, now=now)

    def apply_regoal(self, suggestion: Regoal | str, *, action: str | None = None, now: Time = None) -> Entry:
        """Carry out a re-goal suggestion, and return the goal that was closed, continued or opened.

        Pass a completion's `.regoal` or an R-entry's id; `action` (close, continue, new) overrules the suggestion.
        A goal's own id with `action="close"` closes it.
        """
        return self.scheduler.apply_regoal(suggestion, action=action, now=now)

    def profile(self, **changes: Any) -> Entry:
        """The energy profile, made on first need. Keywords change it: `profile(owner={"timezone": "Asia/Tokyo"})`.

        Objects are merged key by key, and None removes a key. A change that the scheduler cannot read is refused.
        """
        return self.scheduler.profile(changes)

    def agenda(self, period: date | str = "next 7 days", *, now: Time = None) -> Agenda:
        """What is booked in a period, such as "this week", "tomorrow", or the week from a date.

        `.notices` has what is overdue, at risk, due soon or missed, and every display leads with it.
        """
        return self.scheduler.agenda(period, now=now)

    def to_ics(self) -> str:
        """The whole schedule as iCalendar text. Its ids are stable, so importing it again updates the events."""
        return self.scheduler.to_ics()

    def goal_state(self, goal_id: str) -> dict[str, Any]:
        """A goal, its blocks, tasks and sub-goals, and the reflections on them, as plain JSON."""
        return self.scheduler.goal_state(goal_id)

    def review_week(
        self, period: date | str = "this week", *, scope: str | EllipsisType | None = ..., now: Time = None
    ) -> WeekReview:
        """Planned against done, by goal and energy zone; what slipped; and the profile's suggestions.

        `period` is as for `agenda`, such as "last week". With a `scope`, only its entries count, and a named
        scope gets no suggestions.
        """
        return self.scheduler.review_week(period, scope=scope, now=now)

    def profile_suggestions(self, now: Time = None) -> list[Suggestion]:
        """Changes to the profile that the actual times of done blocks call for. It changes nothing.

        Each has its `evidence` in a sentence. They cover a kind's window, the block length, and short estimates.

        It takes a habit. Of the last 20 days with such work, within twelve weeks, at least six must show it, and they
        must outnumber the other days by four. An agent's runs do not count, nor does evidence that has led to a change.
        """
        return self.scheduler.profile_suggestions(now)

    def apply_profile_suggestion(self, suggestion: Suggestion | Mapping[str, Any] | str, *, now: Time = None) -> Entry:
        """Carry out a suggestion, or the one with this id, and return the profile. Booked blocks stay where they are.

        The change is recorded in the profile's `applied_suggestions`, and `undo_profile_suggestion` takes it back.
        """
        return self.scheduler.apply_profile_suggestion(suggestion, now=now)

    def undo_profile_suggestion(self, suggestion: Suggestion | str | None = None, *, now: Time = None) -> Entry:
        """Take back the suggestion that was applied last, or this one, and return the profile.

        Neither this nor applying one overwrites a value that you have changed in the meantime.
        """
        return self.scheduler.undo_profile_suggestion(suggestion, now=now)
