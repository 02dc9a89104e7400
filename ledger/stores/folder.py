"""A Structure DNA folder, which people and other programs edit too.

Every call reads the files again and compares their bytes, so an edit is seen whatever the file's time says.
"""

import io
import json
import os
import shlex
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from reflectory.ledger.entry import KINDS, Doc, Kind, encode, kind_of, number_of, objects, stamp, system_clock
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.index import facts_of
from reflectory.ledger.stores import dna, journal
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.stores.holds import holds_beside
from reflectory.ledger.stores.table import HeldEntry
from reflectory.ledger.stores.vector_file import FolderTable

SLOW_BYTES = 3_000_000
"""Past this size of one file, a change is slow enough to feel. benchmarks/ledger_scale.py measures it."""

_MANIFEST_FILE = f"{dna.MANIFEST}.json"


class FolderStore(Store):
    """It writes nothing, not even the folder, before the first change."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), holds_beside(path / "reflectory"))
        self.path = path
        self._table = FolderTable(path)
        self._lock = threading.Lock()
        self._seen: dict[str, bytes | None] = {}
        self._listings: dict[Kind, dna.Listing] = {}
        self._pieces: dict[Kind, dict[str, dna.Piece]] = {}
        self._warned = False
        with journal.explained(path):
            nearest = next(folder for folder in (path, *path.parents) if folder.exists())
            if not nearest.is_dir() or (nearest != path and path.suffix.lower() == ".json"):
                raise LedgerError(
                    f"{path if nearest.is_dir() else nearest} names a file, not a folder. Give the folder that "
                    "holds the JSON files, or a file ending in .db."
                )
            if nearest != path and not os.access(nearest, os.W_OK):
                raise LedgerError(f"{path} cannot be made, since {nearest} is not writable. Choose another place.")
        with self.read():
            pass

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Transaction]:
        with self._lock:
            if write:
                with self._writing():
                    yield self._table
                return
            # A reader takes the lock only when a change is under way or was cut short, so it can read a read-only copy.
            files = self._read_files()
            if os.path.exists(self.path / journal.JOURNAL) or (files != self._seen and files != self._read_files()):
                with journal.locked(self.path):
                    files = self._read_files()
            self._load(files)
            yield self._table

    @contextmanager
    def _writing(self, also: Collection[Kind] | None = None) -> Iterator[None]:
        with journal.locked(self.path):
            self._load(self._read_files())
            if not self._warned and (advice := self._advice()):
                self._warned = True
                warnings.warn(advice, stacklevel=2)
            envelopes = self._table.envelopes.copy()
            with self._table.change():
                yield
                touched = (self._table.rows.get(entry_id, old) for entry_id, old in self._table.before.items())
                changed = {row.kind for row in touched if row}
                changed.update(kind for kind in KINDS if self._table.envelopes.get(kind) != envelopes.get(kind))
                if self._table.marks_before:
                    changed.add(dna.HOME_OF_MARKS)
                if changed or also is not None:
                    with journal.explained(self.path):
                        self._save(changed.union(also or ()))

    def _read_files(self) -> dict[str, bytes | None]:
        with journal.explained(self.path):
            return {name: journal.read(self.path / name) for name in journal.FILES}

    def _load(self, files: dict[str, bytes | None]) -> None:
        """Take in the files that differ from what was last seen. All are checked before any is taken in."""
        if files == self._seen:
            return
        parsed: dict[Kind, tuple[Doc | None, list[Doc], dna.Listing | None]] = {}
        for kind in KINDS:
            path = self.path / f"{kind}.json"
            raw = files[path.name]
            if raw is None:
                parsed[kind] = (None, [], None)
            elif raw != self._seen.get(path.name):
                document = dna.parse_json(path, raw)
                if isinstance(document, dict):
                    dna.check_schema(path, document)
                listing = dna.listing_of(document)
                parsed[kind] = (*dna.split(path, document), listing)
        raw = files[_MANIFEST_FILE]
        manifest = None if raw is None else dna.parse_manifest(self.path / _MANIFEST_FILE, raw)
        homes = {entry_id: kind for kind in KINDS if kind not in parsed for entry_id in self._table.order[kind]}
        for kind, (_, entries, _) in parsed.items():
            for entry in entries:
                if entry["id"] in homes:
                    fault = f"repeats the id {entry['id']!r}, which {homes[entry['id']]}.json already has"
                    raise dna.damaged(self.path / f"{kind}.json", fault, "give one of the two an unused id")
                homes[entry["id"]] = kind

        for entry_id in [entry_id for entry_id, row in self._table.rows.items() if homes.get(entry_id) != row.kind]:
            self._table.place(entry_id, None)
        for kind, (envelope, entries, found) in parsed.items():
            self._take(kind, envelope, entries)
            self._listings.pop(kind, None)
            if found:
                self._listings[kind] = found
        self._keep_envelope(dna.MANIFEST, manifest)
        self._seen = files

    def _take(self, kind: Kind, envelope: Doc | None, entries: list[Doc]) -> None:
        table = self._table
        for entry in entries:
            text = encode(entry)
            if table.stored(entry["id"]) != text:
                row = HeldEntry(kind, text, facts_of(entry))
                table.place(entry["id"], row)
                table.reserve(kind, number_of(entry["id"]))
                for target in row.facts.links:  # The id of an entry that was deleted by hand is not given out again.
                    if target_kind := kind_of(target):
                        table.reserve(target_kind, number_of(target))
        table.order[kind] = {entry["id"]: None for entry in entries}
        table.reserve(kind, number_of(dna.metadata_of(envelope or {}).get("last_id")))
        if kind == dna.HOME_OF_MARKS:
            table.mark_texts = {key: encode(mark) for key, mark in dna.take_marks(envelope).items()}
        self._keep_envelope(kind, envelope)

    def _keep_envelope(self, name: str, envelope: Doc | None) -> None:
        self._table.envelopes.pop(name, None)
        if envelope is not None:
            self._table.set_envelope(name, envelope)

    def _save(self, kinds: Collection[Kind]) -> None:
        now, listings, written = stamp(system_clock()), dict(self._listings), {}
        for kind in (kind for kind in KINDS if kind in kinds):
            known = self._pieces.get(kind, {})
            pieces = {text: known.get(text) or dna.piece_of(text) for text in self._table.texts(kind)}
            self._pieces[kind] = pieces
            buffer, last = io.BytesIO(), self._table.last_number(kind)
            envelope = dna.with_marks(kind, self._table.envelope(kind), self._table.marks)
            listings[kind] = dna.write_file(buffer.write, kind, envelope, pieces.values(), last=last, now=now)
            written[f"{kind}.json"] = buffer.getvalue()
        written[_MANIFEST_FILE] = dna.render_manifest(self._table.envelope(dna.MANIFEST), listings, now=now)
        with journal.Change(self.path) as change:
            for name, raw in written.items():
                with change.file(name) as file:
                    file.write(raw)
            change.commit(self._seen)
        self._table.set_envelope(dna.MANIFEST, json.loads(written[_MANIFEST_FILE]))
        self._seen, self._listings = {**self._seen, **written}, listings

    def _advice(self) -> str | None:
        size = max(len(raw or b"") for raw in self._seen.values())
        if size < SLOW_BYTES:
            return None
        source, target = shlex.quote(str(self.path)), shlex.quote(f"{self.path}.db")
        return (
            f"The ledger at {self.path} rewrites {size / 1e6:.0f} MB at each change. Move it to SQLite, and then use "
            f"that file as the ledger: reflectory import {source} --trust --ledger {target}"
        )

    def inspect(self) -> tuple[list[str], list[str]]:
        with self.read() as tx:
            manifest, listings, advice = tx.envelope(dna.MANIFEST), dict(self._listings), self._advice()
        stale = [f"{kind}.json" for kind, listing in listings.items() if listing.stale]
        missing = []
        if manifest is not None:
            stated = {str(row.get("module")): row.get("checksum") for row in objects(manifest.get("ledgers"))}
            missing = [f"{kind}.json" for kind in KINDS if dna.is_checksum(stated.get(kind)) and kind not in listings]
            behind = any(stated.get(kind) not in (None, listing.checksum) for kind, listing in listings.items())
            if behind or dna.listing_of(manifest, manifest=True).stale:
                stale.append(_MANIFEST_FILE)
        notes = [
            f"{name}: the checksum does not match, as after an edit by hand. `reflectory verify --fix` renews it."
            for name in stale
        ]
        errors = [
            f"{path.name} holds a change that a crash cut short before the file was edited. Merge it, then delete it."
            for path in sorted(self.path.glob(f"*{journal.UNAPPLIED}"))
        ]
        errors += [
            f"{name} is missing, though {_MANIFEST_FILE} has its checksum. Restore it, or delete its row there."
            for name in missing
        ]
        return errors, notes + ([advice] if advice else [])

    def mend(self) -> None:
        if not self.path.exists():
            return
        with self.read():
            stale = [kind for kind, listing in self._listings.items() if listing.stale]
        with self._lock, self._writing(also=stale):
            pass
        self.purge()

    def purge(self) -> None:
        with self.read():
            self._table.sweep_vectors()
