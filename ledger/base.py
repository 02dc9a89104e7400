"""Reading a ledger. Learning, the displays and the report stand on this."""

import difflib
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any

from reflectory.ledger.entry import KINDS, OPTIONAL, Doc, Entry, as_kind, read_time, standard_status, system_clock
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.written import RunFields
from reflectory.ledger.stores.base import Store

_AGO = re.compile(r"(\d{1,5})\s*([hdw])")
_HOURS = {"h": 1, "d": 24, "w": 168}
_ARGUMENTS = ("kind", "since", "until", "limit", "newest_first")
_FIELDS = {
    *("id", "title", "action", "tags", "related_entries", "source_id", "feedback", "suspended_by", "forgotten"),
    *("taught", "shared", "example_id", "decisions", *OPTIONAL, *RunFields.model_fields),
}


class LedgerBase:
    """A `store`, and a `clock` that gives aware times."""

    def __init__(self, store: Store, *, clock: Callable[[], datetime] | None = None) -> None:
        self.store = store
        self.clock = clock or system_clock

    def get(self, entry_id: str) -> Entry:
        """The entry with this id, such as `R-001`. Raises NotFoundError where there is none."""
        with self.store.read() as tx:
            return Entry.model_validate(tx.require(entry_id))

    def entries(
        self,
        kind: str | None = None,
        *,
        since: datetime | date | str | None = None,
        until: datetime | date | str | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        **fields: Any,
    ) -> Iterator[Entry]:
        """The entries of one kind (goal, schedule, task, reflection, profile) or of all, oldest first, lazily.

        Any other keyword keeps the entries whose field has that value: `name="invoices"`, `outcome="failure"`,
        `status="done"`, `goal_id="G-001"`, `scope=None`. `since` (inclusive) and `until` (exclusive) bound
        `created_at`, and take a time, a date, ISO 8601 text or an age such as `"7d"`.

        A near miss of a known field, such as `stop_reasn`, is an error unless some entry has that field.
        """
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise UsageError(f"limit is {limit!r}. Give a whole number from 0 up, or None for all entries.")
        for name in fields.keys() - _FIELDS:
            self._refuse_a_slip(name)
        docs = self._select(kind, since, until, fields, newest_first=newest_first)
        return map(Entry.model_validate, islice(docs, limit))

    def _refuse_a_slip(self, name: str) -> None:
        """A name near a known one is taken for a field of the user's own only if some entry has it."""
        meant = difflib.get_close_matches(name.lower(), [*_FIELDS, *_ARGUMENTS], n=1, cutoff=0.75)
        if meant and not any(name in doc for doc in self._select(None, None, None, {})):
            raise UsageError(f"No entry has a field {name!r}. Did you mean {meant[0]!r}?")

    def _select(
        self, kind: str | None, since: object, until: object, fields: Doc, *, newest_first: bool = False
    ) -> Iterator[Doc]:
        kinds = KINDS if kind is None else (as_kind(kind),)
        start, end = self._bound("since", since), self._bound("until", until)
        if isinstance(fields.get("status"), str):
            fields = {**fields, "status": standard_status(fields["status"])}

        def matches(doc: Doc) -> bool:
            if any(doc.get(name) != value for name, value in fields.items()):
                return False
            if start is None and end is None:
                return True
            created = read_time(doc.get("created_at"))
            return created is not None and (start is None or created >= start) and (end is None or created < end)

        return (doc for each in kinds for doc in self.store.scan(each, newest_first=newest_first) if matches(doc))

    def _bound(self, name: str, value: object) -> datetime | None:
        if value is None:
            return None
        if isinstance(value, str) and (ago := _AGO.fullmatch(value.strip().lower())):
            return self.clock() - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])
        moment = read_time(value)
        if moment is None:
            raise UsageError(f"{name} is {value!r}, which is no time. Write it as 2025-11-03, 2025-11-03T09:00 or 7d.")
        return moment
