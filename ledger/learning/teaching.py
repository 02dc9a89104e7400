"""Examples that people already have. Each is an R-entry that a person confirmed, and is no run."""

import hashlib
import warnings
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from reflectory.ledger.entry import IMPORTED, Doc, blank_reflection, encode, stamp
from reflectory.ledger.index import has_redacted_calls, with_context
from reflectory.ledger.learning.feedback import moment_of, spread
from reflectory.ledger.learning.fields import of_a_reply
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import CONTEXT, EXAMPLE_ID, RECORD, TAUGHT, WEIGHED_FIELDS
from reflectory.ledger.redaction import Redact, for_storing
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.text import clip


class Example(NamedTuple):
    """`context` is the excerpt that a run on the same data would store."""

    task: str
    answer: str | None = None
    context: str = ""
    calls: list[dict[str, Any]] | None = None
    record: Any = None
    """The answer under its fields' own names, if it has fields."""

    @property
    def question(self) -> str:
        """Two examples with the same one are about the same thing, and the later replaces the earlier."""
        return " ".join(with_context(self.task, self.context).split())


def teach(tx: Transaction, examples: Iterable[Example], owner: Doc, now: datetime, *, redact: Redact) -> int:
    """One that is there already is left alone, with whatever a person has said of it since."""
    told: dict[str, Doc] = {}
    mangled: list[str] = []
    for example in examples:
        fields = _fields(example, redact)
        if fields["output"] != example.answer or has_redacted_calls(StoredRun(fields)):
            mangled.append(fields["task"])
        told[_key(fields, owner)] = fields
    if mangled:
        warnings.warn(
            f"Redaction changed the answer or the calls of {len(mangled):,} example(s), which is then not recalled. "
            f"The first: {clip(mangled[0], 100)!r}.",
            stacklevel=1,
        )
    common = {**owner, TAUGHT: True, "updated_at": stamp(now), "feedback": {"correct": True, "at": moment_of(now)}}
    changed, unknown = 0, []
    for key, fields in told.items():
        found, new = tx.run(key), {**fields, **common, EXAMPLE_ID: key}
        if RECORD in new:
            new["feedback"] = new["feedback"] | of_a_reply(StoredRun(new), {RECORD: new[RECORD]})
        if found is None:
            unknown.append(new)
        elif (old := StoredRun(found)).is_imported:
            del old.doc[IMPORTED]
            tx.put(old.doc | new)
        elif (old.output, old.calls) != (fields["output"], fields["calls"]):
            old.doc.pop(WEIGHED_FIELDS, None)
            tx.put(old.doc | new)
            spread(tx, old.id, suspend=True)  # As after a correction: the old answer may have misled them.
        else:
            continue
        changed += 1
    tx.add_all("reflection", (blank_reflection("Example", new) | new for new in unknown))
    return changed


def key_of(example: Example, owner: Doc, redact: Redact) -> str:
    """What finds the entry that `teach` makes of an example."""
    return _key(_fields(example, redact), owner)


def _fields(example: Example, redact: Redact) -> Doc:
    fields = {"task": example.task, CONTEXT: example.context or None, "output": example.answer, "calls": example.calls}
    return for_storing(fields | ({} if example.record is None else {RECORD: example.record}), redact)


def _key(fields: Doc, owner: Doc) -> str:
    question = Example(fields["task"], context=fields[CONTEXT] or "").question
    return "example-" + hashlib.blake2b(encode([owner, question]).encode(), digest_size=12).hexdigest()
