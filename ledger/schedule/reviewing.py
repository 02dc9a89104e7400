"""Looking back on the schedule, and changing the profile by what really happened."""

from collections.abc import Mapping
from datetime import date
from types import EllipsisType
from typing import Any

from pydantic import ValidationError

from reflectory.ledger.entry import Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.habits import suggestions
from reflectory.ledger.schedule.habits.evidence import Suggestion
from reflectory.ledger.schedule.owner import ensure_profile, profile_doc
from reflectory.ledger.schedule.planning import Planning, Time, days_of
from reflectory.ledger.schedule.status import all_work
from reflectory.ledger.schedule.views.review import WeekReview, review


class Reviewing(Planning):
    def review_week(
        self, period: date | str = "this week", *, scope: str | EllipsisType | None = ..., now: Time = None
    ) -> WeekReview:
        """Planned against done, by goal and energy zone; what slipped; and the profile's suggestions.

        `period` is as for `agenda`, such as "last week". With a `scope`, only its entries count, and a named
        scope gets no suggestions.
        """
        with self._change(now, write=False) as change:
            tx = change.tx
            docs = [doc for doc in (*tx.scan("goal"), *all_work(tx)) if scope in (..., doc.get("scope"))]
            found = [] if isinstance(scope, str) else self.profile_suggestions(change.now)
            return review(tx, docs, change.profile, days_of(period, change.today), change.now, found)

    def profile_suggestions(self, now: Time = None) -> list[Suggestion]:
        """Changes to the profile that the actual times of done blocks call for. It changes nothing.

        Each has its `evidence` in a sentence. They cover a kind's window, the block length, and short estimates.

        It takes a habit. Of the last 20 days with such work, within twelve weeks, at least six must show it, and they
        must outnumber the other days by four. An agent's runs do not count, nor does evidence that has led to a change.
        """
        with self._change(now, write=False) as change:
            return suggestions.suggest(change.tx, profile_doc(self.store, change.tx), change.now)

    def apply_profile_suggestion(self, suggestion: Suggestion | Mapping[str, Any] | str, *, now: Time = None) -> Entry:
        """Carry out a suggestion, or the one with this id, and return the profile. Booked blocks stay where they are.

        The change is recorded in the profile's `applied_suggestions`, and `undo_profile_suggestion` takes it back.
        """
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

    def undo_profile_suggestion(self, suggestion: Suggestion | str | None = None, *, now: Time = None) -> Entry:
        """Take back the suggestion that was applied last, or this one, and return the profile.

        Neither this nor applying one overwrites a value that you have changed in the meantime.
        """
        name = suggestion.id if isinstance(suggestion, Suggestion) else suggestion
        with self._change(now) as change:
            doc = suggestions.undo(profile_doc(self.store, change.tx), name, change.stamp)
            change.tx.put(doc)
            return Entry.model_validate(doc)
