"""Schedule entries together with the profile that they are laid over."""

from collections.abc import Iterable
from datetime import date, datetime

from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import planned_span
from reflectory.ledger.schedule.spans import days_between


class Agenda(list[Entry]):
    """A list of entries in order of time. `profile` has the energy zones and breaks; `days` are the days it covers."""

    def __init__(self, docs: Iterable[Doc], profile: Profile, days: Iterable[date] = ()) -> None:
        super().__init__(map(Entry.model_validate, docs))
        self.profile = profile
        self.sort(key=lambda entry: self.times(entry)[0].timestamp())
        self.days = list(days) or (days_between(*(self.times(self[n])[0].date() for n in (0, -1))) if self else [])

    def times(self, entry: Entry) -> tuple[datetime, datetime]:
        """The start and end of one of its entries, in the profile's time zone."""
        zone = self.profile.timezone
        span = planned_span(entry.to_dict(), zone)
        if span is None:
            raise UsageError(f"{entry.id} has no start. Pass an entry of this agenda.")
        return span.start.astimezone(zone), span.end.astimezone(zone)

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.week import agenda_html

        return agenda_html(self)
