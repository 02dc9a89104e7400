"""Look through a ledger for what an edit or a crash may have broken."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict, computed_field

from reflectory.ledger.entry import KINDS, Doc, Kind, has_known_status, kind_of, number_of, read_time, strings
from reflectory.ledger.stores.base import Store, Transaction

_MOST_WARNINGS = 200
_TIMES = ("created_at", "updated_at", "start", "due")


class Verification(BaseModel):
    """`errors` mean that data may be missing. `warnings`, such as a stale checksum, do not stop anything.

    `entries` counts them by kind.
    """

    model_config = ConfigDict(frozen=True)

    entries: dict[str, int]
    errors: tuple[str, ...]
    warnings: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not self.errors


def verify(store: Store) -> Verification:
    errors, warnings = store.inspect()
    counts, unlisted = dict.fromkeys(map(str, KINDS), 0), 0
    with store.read() as tx:
        for kind in KINDS:
            for doc in tx.scan(kind):
                counts[kind] += 1
                for fault in _faults(tx, kind, doc):
                    if len(warnings) < _MOST_WARNINGS:
                        warnings.append(f"{doc['id']} {fault}.")
                    else:
                        unlisted += 1
    if unlisted:
        warnings.append(f"And {unlisted} more.")
    return Verification(entries=counts, errors=tuple(errors), warnings=tuple(warnings))


def _faults(tx: Transaction, kind: Kind, doc: Doc) -> Iterator[str]:
    if kind_of(doc["id"]) != kind or not number_of(doc["id"]):
        yield f"is not the id of a {kind} entry"
    if not (doc.get("title") or doc.get("action")):
        yield "has no title"
    if kind != "profile":
        if not has_known_status(doc):
            yield f"has the unknown status {doc.get('status')!r}"
        yield from (f"has no {name}" for name in _TIMES[:2] if doc.get(name) is None)
    for name in _TIMES:
        if doc.get(name) is not None and read_time(doc[name]) is None:
            yield f"has {name} {doc[name]!r}, which is no ISO 8601 time"
    for target in dict.fromkeys(strings([doc.get("goal_id")]) + strings(doc.get("related_entries"))):
        if target and tx.stored(target) is None:
            yield f"links to {target}, which does not exist"
