"""The one reader of stored runs and taught examples."""

from datetime import datetime
from typing import Literal, Self

from reflectory.ledger.decisions import Decision, ItemKind, ToolCall, readable, stamp_of
from reflectory.ledger.entry import IMPORTED, Doc, Entry, amount, objects, part_of, read_time, strings
from reflectory.ledger.records.parts import (
    Stored,
    StoredAttempt,
    StoredCall,
    StoredClaim,
    StoredEvidence,
    StoredFeedback,
    StoredField,
    StoredIssue,
    StoredUsage,
    flag,
    fraction,
    number,
    spelled,
    text,
)
from reflectory.ledger.records.written import (
    CALIBRATION,
    CONTEXT,
    EXAMPLE_ID,
    RECORD,
    TAUGHT,
    WEIGHED_CALLS,
    WEIGHED_FIELDS,
)


class StoredRun(Stored):
    """The R-entry of a run or of a taught example. `RunFields` is what was written.

    Any other entry can be read too: it is no run, and has none of a run's fields.
    """

    __slots__ = ()

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls({"id": entry.id, **(entry.model_extra or {})})

    # What the entry is, and whose.

    @property
    def id(self) -> str:
        """The entry's id, such as R-007. An entry has one once it is stored."""
        entry_id: str = self.doc["id"]
        return entry_id

    @property
    def run_id(self) -> str | None:
        return text(self.doc.get("run_id"))

    @property
    def key(self) -> str | None:
        """What finds a run or a taught example again. Other entries have none."""
        return text(self.doc.get("run_id") or self.doc.get(EXAMPLE_ID))

    @property
    def is_run(self) -> bool:
        """Whether an agent's run wrote the entry. A taught example is no run."""
        return bool(self.doc.get("run_id"))

    @property
    def is_listed_as_run(self) -> bool:
        """Whether figures and tables include the entry. They also keep a run whose id was blanked by hand."""
        return self.doc.get("run_id") is not None

    @property
    def is_taught(self) -> bool:
        return bool(self.doc.get(TAUGHT))

    @property
    def is_shared(self) -> bool:
        """Whether the entry is an example that was taught for every scope."""
        return self.doc.get(TAUGHT) is True and self.doc.get("shared") is True

    @property
    def is_imported(self) -> bool:
        """Whether the entry came from another ledger, and no person has confirmed it here."""
        return bool(self.doc.get(IMPORTED))

    @property
    def is_forgotten(self) -> bool:
        return bool(self.doc.get("forgotten"))

    @property
    def name(self) -> str | None:
        """The agent's name."""
        return spelled(self.doc.get("name"))

    @property
    def scope(self) -> str | None:
        """The tenant or user. One that was typed as a number must not read as None, which is a scope of its own."""
        return spelled(self.doc.get("scope"))

    @property
    def owner(self) -> tuple[str | None, str | None]:
        """The agent's name and the scope."""
        return spelled(self.doc.get("name")), spelled(self.doc.get("scope"))

    @property
    def created_at(self) -> datetime | None:
        return read_time(self.doc.get("created_at"))

    @property
    def changed_at(self) -> datetime | None:
        """When the entry was last updated, or else when it was created."""
        return read_time(self.doc.get("updated_at")) or self.created_at

    @property
    def related_entries(self) -> list[str]:
        """The ids of the goals and work that the entry is linked to. People also write them as text with commas."""
        related = self.doc.get("related_entries")
        return [part.strip() for part in related.split(",")] if isinstance(related, str) else strings(related)

    @property
    def energy_zone(self) -> str | None:
        """The zone of the schedule that the linked work belongs to."""
        return spelled(self.doc.get("energy_zone") or None)

    @property
    def energy_match(self) -> bool | None:
        """Whether the linked work ran in its preferred window."""
        return flag(self.doc.get("energy_match"))

    # The work.

    @property
    def task(self) -> str | None:
        return text(self.doc.get("task"))

    @property
    def context(self) -> str | None:
        """A glimpse of what the run worked from."""
        return text(self.doc.get(CONTEXT))

    @property
    def output(self) -> str | None:
        """The run's own answer, whatever a person has said of it."""
        return text(self.doc.get("output"))

    @property
    def calls(self) -> list[Doc] | None:
        """The tool calls, each with `tool`, `args` and perhaps `result`. None for an agent without tools."""
        calls = self.doc.get("calls")
        return objects(calls) if isinstance(calls, list) else None

    @property
    def attempts(self) -> list[StoredAttempt]:
        return list(map(StoredAttempt, objects(self.doc.get("attempts"))))

    @property
    def tries(self) -> list[StoredAttempt]:
        """The attempts without the ledger's answer."""
        return [attempt for attempt in self.attempts if not attempt.is_from_ledger]

    @property
    def attempt_count(self) -> int:
        """The ledger's answer counts as an attempt only where it is the only one, so that it never reads as a retry."""
        return len(self.tries) or len(self.attempts)

    @property
    def issues(self) -> list[StoredIssue]:
        return list(map(StoredIssue, objects(self.doc.get("issues"))))

    @property
    def usage(self) -> StoredUsage:
        return StoredUsage(part_of(self.doc, "usage"))

    @property
    def seconds(self) -> float:
        return amount(self.doc.get("seconds"))

    # How the run ended.

    @property
    def outcome(self) -> str | None:
        return text(self.doc.get("outcome"))

    @property
    def succeeded(self) -> bool:
        return self.doc.get("outcome") == "success"

    @property
    def abstained(self) -> bool:
        """Whether its answer is that the sources do not tell."""
        return self.doc.get("abstained") is True

    @property
    def stop_reason(self) -> str | None:
        return text(self.doc.get("stop_reason"))

    @property
    def score(self) -> float | None:
        return number(self.doc.get("score"))

    @property
    def is_proved(self) -> bool:
        """Whether a check that proves an answer passed it, so that it may be learned without a person's verdict."""
        return self.doc.get("proved") is True and self.succeeded

    @property
    def ending(self) -> Literal["withdrawn", "unsure", "unsuccessful", "first", "rescued"]:
        """How the run ended. A success came at the first try, or was rescued by a retry."""
        if self.is_withdrawn:
            return "withdrawn"
        if not self.succeeded:
            return "unsure" if self.review_reason else "unsuccessful"
        attempts = self.attempts
        return "first" if len(attempts) < 2 or attempts[0].succeeded else "rescued"

    # The error bound.

    @property
    def source(self) -> str | None:
        """Who answered: "ledger", "model" or "person"."""
        return text(self.doc.get("source"))

    @property
    def confidence(self) -> float | None:
        return fraction(self.doc.get("confidence"))

    @property
    def max_error(self) -> float | None:
        return fraction(self.doc.get("max_error"))

    @property
    def is_weighed(self) -> bool:
        """Whether any answer of the run was weighed."""
        return isinstance(self.doc.get("guesses"), list)

    @property
    def claims(self) -> list[StoredClaim]:
        """What each source would have answered."""
        return list(map(StoredClaim, objects(self.doc.get("guesses"))))

    @property
    def reported_claim(self) -> StoredClaim:
        """The claim that became the run's answer. It is empty for a run that failed its checks."""
        return next((claim for claim in self.claims if claim.is_reported), StoredClaim({}))

    @property
    def booked(self) -> dict[tuple[str, int], StoredClaim]:
        """The claims that count in an account, by their key and number."""
        claims = (*self.claims, *self.weighed_fields, *self.weighed_calls)
        return {(claim.key, claim.number): claim for claim in claims if claim.number}

    @property
    def record(self) -> Doc | list[object] | None:
        """The agent's output as JSON, if it has fields."""
        return record if isinstance(record := self.doc.get(RECORD), dict | list) else None

    @property
    def weighed_fields(self) -> list[StoredField]:
        """The claims of the record's fields, under `max_error`. An example has those that `calibrate` got."""
        return list(map(StoredField, objects(self.doc.get(WEIGHED_FIELDS))))

    def is_wrong_field(self, claim: StoredField) -> bool | None:
        """None if nobody has said. If a person calls the record wrong and names no field, all that waited are."""
        said = self.feedback
        if claim.is_replaced:
            return True
        if (right := said.is_right(claim.field)) is not None:
            return not right
        if said.is_partial or self.verdict is None:
            return None
        return False if self.verdict else claim.was_asked or None

    @property
    def open_fields(self) -> list[StoredField]:
        """The fields that wait for a person."""
        return [claim for claim in self.weighed_fields if claim.was_asked and self.is_wrong_field(claim) is None]

    @property
    def weighed_calls(self) -> list[StoredCall]:
        """The calls that were weighed or that waited. An example has those that `calibrate` got for its task."""
        return list(map(StoredCall, objects(self.doc.get(WEIGHED_CALLS))))

    def is_wrong(self, call: StoredCall) -> bool | None:
        """Whether a person has found a call wrong, or None if nobody has said.

        The decision on a call that waited is its verdict. One that was made alone has the verdict on its run.
        """
        if call.wrong is not None:
            return call.wrong
        if not call.tool and self.stop_reason == "accepted_by_person":
            return False
        if not call.was_asked:
            return None if self.verdict is None else not self.verdict
        decision = next((each for each in self.decisions if each.call and each.call.id == call.id), None)
        return None if decision is None else not decision.approves

    @property
    def is_on_trial(self) -> bool:
        """Whether the agent vouched for the answer, which had to wait for a person all the same."""
        if held := [claim for claim in self.weighed_fields if claim.was_asked and not claim.passed]:
            return all(claim.number for claim in held)
        shown = self.reported_claim
        return any(claim.number and not claim.passed for claim in ([shown] if shown.doc else self.claims))

    @property
    def calibration(self) -> list[StoredClaim]:
        """What the sources answered when `calibrate` put the entry's task to them. Each has its verdict."""
        return list(map(StoredClaim, objects(self.doc.get(CALIBRATION))))

    @property
    def balance(self) -> float | None:
        """That of the account, when the answer was weighed."""
        return number(self.doc.get("balance"))

    @property
    def verdicts_needed(self) -> int | None:
        """About how many more it then took before answers of its source went out. None is for never."""
        needed = number(self.doc.get("verdicts_needed"))
        return None if needed is None else int(amount(needed))

    @property
    def doubt(self) -> str | None:
        """Why the answer was not sure enough."""
        return spelled(self.doc.get("doubt") or None)

    @property
    def needs_review(self) -> bool:
        """Whether the run was unsure or was drawn for an audit. It stays true after the verdict."""
        return self.doc.get("needs_review") is True

    @property
    def review_reason(self) -> Literal["unsure", "audit"] | None:
        """Why a bound sent the run to a person. It stays so after the verdict."""
        doc = self.doc
        asked = doc.get("source") == "person" and doc.get("max_error") and doc.get("guesses")
        if doc.get("stop_reason") == "unsure" or asked or doc.get("doubt"):
            return "unsure"
        return "audit" if self.succeeded and self.needs_review else None

    # What waits for a person.

    @property
    def thread_id(self) -> str | None:
        """What `resume` takes, if the run had a checkpointer."""
        return spelled(self.doc.get("thread_id"))

    @property
    def is_paused(self) -> bool:
        """Whether the run is kept on a thread to go on. It stays so from a decision until the run stops again."""
        if "pause" in self.doc:
            return isinstance(self.doc["pause"], str)
        # Entries from before the field `pause` show it in this way.
        return self.stop_reason == "needs_input" and bool(self.doc.get("thread_id")) and not self.feedback.is_judged

    @property
    def is_unsettled(self) -> bool:
        """Whether the run is paused or has no verdict. An abandoned one needs none, unless a call's outcome is open."""
        if not self.is_run or self.is_forgotten or self.is_imported:
            return False
        if self.doc.get("abandoned") is True and not self.unknown_calls:
            return False
        if WEIGHED_FIELDS in self.doc and any(claim.was_asked for claim in self.weighed_fields):
            return self.is_paused or bool(self.open_fields)
        said = self.feedback
        return self.is_paused or not (said.is_judged or said.has_answer or self.stop_reason == "accepted_by_person")

    @property
    def waits(self) -> bool:
        """Whether the run is in the queue: it is unsettled, and did not succeed or was drawn for an audit."""
        return (not self.succeeded or self.needs_review) and self.is_unsettled

    @property
    def item_kind(self) -> ItemKind:
        if self.waiting:
            return "call"
        if self.is_paused or self.unknown_calls:
            return "question"
        if reason := self.review_reason:
            return "doubt" if reason == "unsure" else "audit"
        return "answer" if self.succeeded or self.is_taught else "failure"

    @property
    def stamp(self) -> str:
        return stamp_of(self.doc)

    @property
    def waiting(self) -> list[ToolCall]:
        """The calls that wait for approval."""
        return readable(ToolCall, self.doc.get("waiting"))

    @property
    def question(self) -> str | None:
        """What a paused run asks, until that is decided."""
        return text(self.doc.get("question"))

    @property
    def unknown_calls(self) -> list[Doc]:
        """The calls of which nobody knows whether they took effect. `UnknownCall` is what was written."""
        return objects(self.doc.get("unknown_calls"))

    @property
    def evidence(self) -> StoredEvidence:
        return StoredEvidence(part_of(self.doc, "evidence"))

    # What people said.

    @property
    def decisions(self) -> list[Decision]:
        return readable(Decision, self.doc.get("decisions"))

    @property
    def feedback(self) -> StoredFeedback:
        """What a person said about the run in this ledger. An import's feedback does not count until confirmed."""
        return StoredFeedback({} if self.doc.get(IMPORTED) else part_of(self.doc, "feedback"))

    @property
    def feedback_from_anywhere(self) -> StoredFeedback:
        """What a person said about the run, here or in the ledger that it was imported from."""
        return StoredFeedback(part_of(self.doc, "feedback"))

    @property
    def verdict(self) -> bool | None:
        """Whether a person found the run's own answer right. A taught example is no run, and has no verdict."""
        return self.feedback.correct if "feedback" in self.doc and self.is_run else None

    @property
    def is_withdrawn(self) -> bool:
        """Whether the run was forgotten or called wrong."""
        return self.is_forgotten or ("feedback" in self.doc and self.feedback_from_anywhere.correct is False)

    @property
    def answered_by_person(self) -> bool:
        """Whether `output` is what a person gave to `resume`, and is to be learned."""
        return bool(self.doc.get("answered_by_person"))

    @property
    def corrected_at(self) -> str | None:
        """When a person last declined or edited a call. Their reason is then the lesson, and an edit the example."""
        return text(self.doc.get("corrected_at"))

    # What the run drew on, and what it teaches.

    @property
    def recalled(self) -> list[str]:
        """The ids of the entries that the run was reminded of."""
        return strings(self.doc.get("recalled"))

    @property
    def recalled_lessons(self) -> list[str]:
        """Those of `recalled` whose lesson was shown, and not only their example. All, if the entry does not say."""
        return strings(self.doc.get("recalled_lessons", self.doc.get("recalled")))

    @property
    def texts(self) -> list[str]:
        """What a record may have been read from, as far as the entry has it: the sources, the results and the task."""
        evidence = self.evidence
        results = [str(step.get("result") or "") for step in evidence.steps]
        return [*(evidence.sources or filter(None, [self.context])), *results, *evidence.history, self.task or ""]

    @property
    def answered_from(self) -> list[str]:
        """The ids of the examples behind an answer of the ledger."""
        return strings(self.doc.get("answered_from"))

    @property
    def lessons_followed(self) -> list[str]:
        """The keys of the lessons whose record the run counts in."""
        return strings(self.doc.get("lessons_followed"))

    @property
    def is_suspended(self) -> bool:
        """Whether the run drew on one that was withdrawn, and so teaches nothing until a person confirms it."""
        return bool(self.doc.get("suspended_by"))

    @property
    def suspended_by(self) -> list[str]:
        """The ids of the withdrawn runs that this one drew on."""
        return strings(self.doc.get("suspended_by"))

    @property
    def lesson(self) -> str | None:
        """The run's lesson, whether or not it may be recalled. A person's note replaces what a check taught."""
        return self.lesson_after(self.feedback)

    def lesson_after(self, feedback: StoredFeedback) -> str | None:
        """The lesson that the run has if this feedback counts."""
        lesson = feedback.note if feedback.has_note else text(self.doc.get("lesson"))
        return lesson if lesson and lesson.strip() else None
