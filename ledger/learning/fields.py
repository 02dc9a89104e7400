"""A person's feedback on a record, as a verdict on each field. A field that nobody looked at gets none."""

import contextlib
import itertools
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from reflectory.ledger.answers import structure_in
from reflectory.ledger.decisions import VERDICT_TYPES, Decision, too_late
from reflectory.ledger.entry import Doc, encode, part_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.reading import Types
from reflectory.ledger.fields.teaching import with_surroundings
from reflectory.ledger.fields.verdicts import Judging, Verdicts
from reflectory.ledger.numerals import in_json
from reflectory.ledger.queue.settling import decisions_of, require_open
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import RECORD, TYPES
from reflectory.ledger.redaction import MARK, Redact, is_mangled, note_on, scrub

_BY_FIELD = "by_field"
OF_FIELDS = ("fields", "partial", RECORD, _BY_FIELD)
"""What feedback has on a record: the verdicts, whether some are open, the corrected record, and how they came."""


def read_fields(fields: object) -> Doc | None:
    """`fields=`, checked, as JSON."""
    if fields is None:
        return None
    if not (isinstance(fields, Mapping) and fields and all(isinstance(key, str) for key in fields)):
        raise UsageError(f'fields is {repr(fields)[:80]}. Give a mapping such as {{"total": 9.5, "date": True}}.')
    try:
        said = {key: in_json(value) if isinstance(value, Decimal) else value for key, value in fields.items()}
        return dict(json.loads(json.dumps(to_jsonable_python(said, by_alias=False), allow_nan=False)))
    except ValueError as error:
        raise UsageError(f"fields holds a value that is not JSON ({error}).") from None


def as_kept(fields: Doc, redact: Redact) -> Doc:
    """Without secrets. A single value that had one is all `MARK`, since what is left may look like the agent's."""
    kept = zip(scrub(fields, secrets=redact, ours="").items(), fields.values(), strict=False)
    return {key: MARK if isinstance(new, str) and (new != old or MARK in new) else new for (key, new), old in kept}


def judging_of(run: StoredRun) -> Judging:
    """With the verdicts so far. An agent without an output type may have answered in JSON too."""
    if (record := run.record if run.record is not None else structure_in(run.output or "")) is None:
        raise UsageError(f"The answer of {run.id} is no record, so it has no fields. Give the right one as the answer.")
    return Judging(record, run.feedback.fields, Types(part_of(run.doc, TYPES)))


def adds_to_the_fields(run: StoredRun, said: Doc) -> bool:
    """A bare yes or no after verdicts on single fields is about the others, and must not undo a correction."""
    return "fields" in said or ("correct" in said and "answer" not in said and run.feedback.doc.get(_BY_FIELD) is True)


class Lateness:
    """What people have said of a record since a reviewer looked at it. `stamp` is what the reviewer saw."""

    def __init__(self, run: StoredRun, stamp: object) -> None:
        self._run, self._stamp, self._judging = run, stamp, judging_of(run)
        decisions = [each for each in decisions_of(run) if each.type in VERDICT_TYPES and each.asked == run.output]
        self._since = list(itertools.dropwhile(lambda each: each.stamp != str(stamp).strip().lower(), decisions))
        self._by_key: dict[str, Decision] = {
            key: decision
            for decision in self._since
            for word in decision.fields.items()
            for key in self._judging.reach_of(*word)
        }
        self._on_the_whole = next((each for each in reversed(self._since) if not each.fields), None)

    def require_unjudged(self, fields: Doc) -> None:
        """As `require_open`, but nobody is late for a field that has had no verdict since, or still lacks its value."""
        reach: Verdicts = {key: each for word in fields.items() for key, each in self._judging.reach_of(*word).items()}
        taken = (self._by_key[key] for key, each in reach.items() if key in self._by_key and not self._mends(key, each))
        if decision := self._on_the_whole or next(taken, None):
            raise too_late(decision, f"To replace that verdict, look at {self._run.id} again.")
        require_open(self._run, None if self._since else self._stamp)

    def _mends(self, key: str, verdict: Doc) -> bool:
        """Whether it only adds what a verdict of wrong left open: the value, or which lines."""
        standing = self._judging.verdicts.get(key, {})
        is_open = "named" in verdict or not standing.keys() & {"value", "extra"}
        return standing.get("right") is False and not verdict["right"] and is_open


def without_secrets(run: StoredRun, fields: Doc) -> Doc:
    """What a person said, as it is put on record."""
    judging = judging_of(run)
    secret = [key for key, value in fields.items() if judging.types.of(judging.path_of(key)) == "secret"]
    return fields | {key: MARK for key in secret if not isinstance(fields[key], bool)}


def on_some_fields(run: StoredRun, said: Doc) -> Doc:
    """The feedback that these fields make, together with the earlier ones. `correct=True` confirms all the others."""
    judging = judging_of(run)
    run.doc[RECORD] = judging.record
    for key, value in said.get("fields", {}).items():
        judging.take(key, value)
    if said.get("correct") or (run.verdict and not run.feedback.fields):
        judging.confirm_the_rest()
    is_complete, is_wrong = judging.is_complete, judging.is_wrong
    told = {name: said[name] for name in ("note",) if name in said} | _kept(run, judging) | {_BY_FIELD: True}
    if said.get("correct") is False and not is_wrong:
        return told | {"correct": False}
    if not is_complete:
        return told | {"partial": True} | ({"correct": False} if is_wrong else {})
    if not is_wrong:
        return told | {"correct": True}
    answer = encode(told[RECORD])
    lacks_a_secret = MARK in answer or is_mangled(run.output or "", run.doc)
    return told | {"correct": False, "answer": answer} | ({"redacted": note_on(answer)} if lacks_a_secret else {})


def spread_over_the_fields(run: StoredRun) -> None:
    """After a verdict on the whole answer: what that says of each field."""
    said = run.feedback_from_anywhere
    right = said.doc.pop(RECORD, None)
    if run.record is None:
        return
    if not said.has_answer:
        right = run.record if said.correct else None
    elif right is None:
        with contextlib.suppress(UsageError):  # Without its agent, an answer that has the aliases cannot be read.
            right = judging_of(run).types.read((), structure_in(said.answer or ""))
    if isinstance(right, type(run.record)):
        said.doc.update(of_a_reply(run, {RECORD: right}))
        if said.correct is False and all(each.get("right") for each in said.fields.values()):
            del said.doc["fields"]  # It differs where the entry cannot see, as in a secret.


def of_a_reply(run: StoredRun, reply: Doc) -> Doc:
    """The verdicts that follow from the right `record`, or from a word on some `fields`."""
    if RECORD in reply:
        return _kept(run, _whole(run, reply[RECORD])) | {RECORD: reply[RECORD]}
    judging = Judging(run.record)
    for key in reply["fields"]:
        judging.confirm(key)
    return _kept(run, judging) | {"partial": True}


def _whole(run: StoredRun, right: Any) -> Judging:
    judging = Judging(run.record, types=Types(part_of(run.doc, TYPES)))
    judging.hold_to(right)
    return judging


def _kept(run: StoredRun, judging: Judging) -> Doc:
    return {"fields": with_surroundings(judging, run.texts), RECORD: judging.as_known()}
