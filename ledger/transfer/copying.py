"""Copy entries out to a Structure DNA folder, and in from another ledger."""

import json
from pathlib import Path

from reflectory.ledger.digests import digest
from reflectory.ledger.entry import IMPORTED, KINDS, Doc, Kind, format_id
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores import dna, journal
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.stores.folder import FolderStore

_LINK_FIELDS = (
    "id",
    "goal_id",
    "source_id",
    "related_entries",
    "recalled",
    "recalled_lessons",
    "suspended_by",
    "depends_on",
)
_NAMED = 5


def export_folder(store: Store, folder: Path, *, overwrite: bool, now: str) -> int:
    if isinstance(store, FolderStore) and folder.resolve() == store.path.resolve():
        raise UsageError(f"{folder} is this ledger's own folder. Export to another one.")
    count, listings = 0, {}
    with journal.locked(folder), journal.explained(folder), store.read() as tx, journal.Change(folder) as change:
        seen = {name: journal.read(folder / name) for name in journal.FILES}
        if not overwrite:
            _refuse_to_lose(tx, folder, seen)
        for kind in KINDS:
            envelope, last = dna.with_marks(kind, tx.envelope(kind), tx.marks), tx.last_number(kind)
            if envelope is None and seen[f"{kind}.json"] is None and next(tx.texts(kind), None) is None:
                continue
            with change.file(f"{kind}.json") as file:
                pieces = (dna.piece_of(text) for text in tx.texts(kind) if (count := count + 1))
                listings[kind] = dna.write_file(file.write, kind, envelope, pieces, last=last, now=now)
        with change.file(f"{dna.MANIFEST}.json") as file:
            file.write(dna.render_manifest(tx.envelope(dna.MANIFEST), listings, now=now))
        change.commit(seen)
    return count


def _refuse_to_lose(tx: Transaction, folder: Path, files: dict[str, bytes | None]) -> None:
    for kind in KINDS:
        path = folder / f"{kind}.json"
        if (raw := files[path.name]) is not None:
            for doc in dna.split(path, dna.parse_json(path, raw))[1]:
                if not _same(tx.stored(doc["id"]), doc):
                    raise LedgerError(
                        f"{path} holds a {doc['id']} that this export would replace. Nothing was changed; export to "
                        "a new folder, or pass overwrite=True (--overwrite)."
                    )


def load(store: Store, source: Store, *, trust: bool, renumber: bool) -> int:
    """All or nothing. Returns how many entries were new."""
    if source.location == store.location:
        raise UsageError(f"{source.location} is this ledger itself. Give the ledger to import from.")
    added = 0
    with source.read() as theirs, store.transaction() as ours:
        if all(theirs.envelope(name) is None and not theirs.last_number(name) for name in KINDS):
            raise LedgerError(
                f"{source.location} holds no ledger. Give the folder that has goal.json, schedule.json or "
                "reflection.json in it."
            )
        renamed = _plan(ours, theirs, renumber=renumber)
        for kind in KINDS:
            for text in theirs.texts(kind):
                doc = _relink(json.loads(text), renamed)
                stored = ours.stored(doc["id"])
                if stored is None:
                    ours.write(kind, doc | {IMPORTED: True} if not trust and StoredRun(doc).key else doc)
                    added += 1
                elif trust and stored and IMPORTED in stored and _same(stored, doc):
                    ours.write(kind, doc)  # It was first imported without trust.
            ours.reserve(kind, theirs.last_number(kind))
        for name in (*KINDS, dna.MANIFEST):
            if ours.envelope(name) is None and (envelope := theirs.envelope(name)) is not None:
                ours.set_envelope(name, envelope)
        for key, mark in theirs.marks().items() if trust else ():  # Or a call made there would be made again here.
            if ours.mark(key) is None:
                ours.set_mark(key, mark)
    return added


def _plan(ours: Transaction, theirs: Transaction, *, renumber: bool) -> dict[str, str]:
    """The id here of each incoming entry that cannot keep its own: a new one, or the one it already has."""
    renamed: dict[str, str] = {}
    clashes: dict[Kind, dict[str, int]] = {}
    for kind in KINDS:
        for text in theirs.texts(kind):
            doc = json.loads(text)
            stored = ours.stored(doc["id"])
            if _same(stored, doc):
                continue
            if (key := StoredRun(doc).key) and (run := ours.run(key)):
                renamed[doc["id"]] = run["id"]  # One entry a run: ours stays, with any feedback given here.
            elif stored is not None:
                clashes.setdefault(kind, {})[doc["id"]] = _content(doc)
    if clashes and not renumber:
        taken = [entry_id for some in clashes.values() for entry_id in some]
        ids = ", ".join(taken[:_NAMED]) + (" and more" if taken[_NAMED:] else "")
        raise LedgerError(
            f"This ledger already has other entries with the ids {ids}. Nothing was changed; import into a new "
            "ledger, or pass renumber=True (--renumber) to give the incoming ones new ids."
        )
    for kind, some in clashes.items():
        last = max(ours.last_number(kind), theirs.last_number(kind))
        twins: dict[int, list[str]] = {content: [] for content in some.values()}  # Left here by an earlier import.
        for doc in map(json.loads, ours.texts(kind)):
            if (content := _content(doc)) in twins and not _same(theirs.stored(doc["id"]), doc):
                twins[content].append(doc["id"])
        for entry_id, content in some.items():
            if twins[content]:
                renamed[entry_id] = twins[content].pop(0)
                continue
            last += 1
            while ours.stored(format_id(kind, last)) or theirs.stored(format_id(kind, last)):
                last += 1  # Someone filed an entry with this letter under another kind.
            renamed[entry_id] = format_id(kind, last)
    return renamed


def _content(doc: Doc) -> int:
    """The same for an entry before and after renumbering."""
    return digest({key: value for key, value in doc.items() if key not in (*_LINK_FIELDS, IMPORTED)})


def _relink(doc: Doc, renamed: dict[str, str]) -> Doc:
    for field in _LINK_FIELDS if renamed else ():
        value = doc.get(field)
        if isinstance(value, str):
            doc[field] = renamed.get(value, value)
        elif isinstance(value, list):
            doc[field] = [renamed.get(item, item) if isinstance(item, str) else item for item in value]
    return doc


def _same(stored: str | None, doc: Doc) -> bool:
    return stored is not None and {**json.loads(stored), IMPORTED: None} == {**doc, IMPORTED: None}
