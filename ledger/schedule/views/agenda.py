"""Schedule entries together with the profile that they are laid over, and their picture in a notebook."""

from collections.abc import Iterable
from datetime import date, datetime

from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.schedule.deadlines import Notice
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import energy_zone, planned_span
from reflectory.ledger.schedule.times.spans import Span, days_between
from reflectory.ledger.schedule.views.chart import chart, short_day, tone
from reflectory.ledger.text import safe

MOST_BLOCKS = 40


class Agenda(list[Entry]):
    """A list of entries in order of time. `profile` has the energy zones and breaks; `days` are the days it covers.

    `notices` are the entries that need attention, and `read_as` says how the plan that made these was read.
    """

    def __init__(
        self,
        docs: Iterable[Doc],
        profile: Profile,
        days: Iterable[date] = (),
        *,
        notices: Iterable[Notice] = (),
        read_as: str | None = None,
    ) -> None:
        super().__init__(map(Entry.model_validate, docs))
        self.profile, self.notices, self.read_as = profile, list(notices), read_as
        self.sort(key=lambda entry: self.times(entry)[0].timestamp())
        self.days = list(days) or (days_between(*(self.times(self[n])[0].date() for n in (0, -1))) if self else [])

    @property
    def warnings(self) -> list[str]:
        """A sentence for each new block that ends after its goal's deadline."""
        return [f"{entry.id}: {entry['warning']}" for entry in self if self.read_as and "warning" in entry]

    def rows(self) -> list[Doc]:
        """The entries as plain JSON. Where a plan made them, the first has its `read_as`."""
        first = {"read_as": self.read_as} if self.read_as else {}
        return [{"id": e.id, **(e.model_extra or {}), **({} if number else first)} for number, e in enumerate(self)]

    def times(self, entry: Entry) -> tuple[datetime, datetime]:
        """The start and end of one of its entries, in the profile's time zone."""
        zone = self.profile.timezone
        span = planned_span(entry.to_dict(), zone)
        if span is None:
            raise UsageError(f"{entry.id} has no start. Pass an entry of this agenda.")
        return span.start.astimezone(zone), span.end.astimezone(zone)

    def __repr__(self) -> str:
        lines = [*map(str, self.notices), *([f"Read as: {self.read_as}"] if self.read_as else []), *self.warnings]
        return "\n".join([*map(safe, lines), super().__repr__()])

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.entries import about
        from reflectory.ledger.display.markup import render

        bars = []
        for entry in self[:MOST_BLOCKS]:
            (start, end), doc = self.times(entry), entry.to_dict()
            zone = energy_zone(doc, self.profile)
            row = {
                "id": entry.id,
                "title": about(StoredRun(doc)),
                "status": entry.status,
                "zone": zone,
                "tone": tone(zone),
            }
            bars.append((Span(start, end), row | {"day": short_day(start), "time": f"{start:%H:%M}–{end:%H:%M}"}))
        picture = chart(self.profile, self.days, bars, whole=len(self) <= MOST_BLOCKS)
        return render("week", agenda=self, chart=picture, rows=[row for _, row in bars])
