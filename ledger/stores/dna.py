"""Read and write the files of a Structure DNA folder, keeping whatever they hold that we do not know."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from reflectory.ledger.entry import IMPORTED, Doc, Kind, format_id, objects, strings
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.text import decoded

SCHEMA = "StructureDNA-v1.0"
MANIFEST = "manifest"
HOME_OF_MARKS: Kind = "reflection"
"""The file whose `metadata.marks` holds the ledger's marks."""
_PENDING = "sha256:pending"
_SKILLS = {
    "goal": "goal.manager",
    "schedule": "personal.schedule.manager",
    "task": "personal.schedule.manager",
    "reflection": "reflection.manager",
    "profile": "auto.profile.generator",
}
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class Piece(NamedTuple):
    """One entry, ready to be written. Rendering is the slow part of a write, so a folder keeps these."""

    id: str
    pretty: bytes
    canonical: bytes
    imported: bool


class Listing(NamedTuple):
    """What the manifest says of a file."""

    version: object
    checksum: str
    stale: bool


def damaged(path: Path, fault: str, remedy: str = "mend it") -> LedgerError:
    return LedgerError(f"{path} {fault}. Nothing was changed; {remedy} and try again.")


def parse_json(path: Path, raw: bytes) -> Any:
    """JSON as editors save it. What cannot be read, or written back whole, is a LedgerError."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Doc:
        found = dict(pairs)
        if len(found) < len(pairs):  # Writing it back would drop one of the two values.
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise damaged(path, f"has the key {key!r} twice in {found.get('id', 'one object')}", "remove one")
        return found

    if not raw.strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe"):
        raise damaged(path, "line 1 is empty, not JSON", "restore the file, or delete it to start an empty one,")
    try:
        return json.loads(decoded(raw, path, "surrogatepass"), object_pairs_hook=without_repeats)
    except UsageError as error:
        raise LedgerError(f"{error} Nothing was changed.") from None
    except json.JSONDecodeError as error:
        raise damaged(path, f"line {error.lineno} is not JSON ({_slip(error)})", "mend that line") from None
    except (RecursionError, ValueError):
        raise damaged(path, "is nested too deeply or holds an endless number") from None


def _slip(error: json.JSONDecodeError) -> str:
    """These are not read past, since writing the file back would drop a person's comments."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#", "```")):
        return "JSON has no comments or code fences"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return f"the comma before its {rest[0]} must go"
    return f"{error.msg}, column {error.colno}"


def split(path: Path, document: Any) -> tuple[Doc, list[Doc]]:
    """A file's envelope and its entries. A bare list of entries, or one bare entry, has an empty envelope."""
    if isinstance(document, list) or (isinstance(document, dict) and "id" in document and "data" not in document):
        document = {"data": document}
    if not isinstance(document, dict):
        raise damaged(path, "holds neither an envelope nor a list of entries")
    check_schema(path, document)
    if "data" not in document and set(document) - {"module", "schema", "last_updated", "metadata"}:
        raise damaged(path, f'has no "data" list (its keys are {", ".join(document)[:200]})', "put its entries there")
    data = document.get("data")
    entries = [] if data in (None, {}) else [data] if isinstance(data, dict) else data
    if not isinstance(entries, list):
        raise damaged(path, 'has a "data" that is not a list of entries')
    imported = set(strings(metadata_of(document).get("unconfirmed_imports")))
    for position, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str) or not entry["id"].strip():
            example = format_id(path.stem, position)  # type: ignore[arg-type]
            raise damaged(path, f'entry {position} has no "id" in text', f'give it an unused one like "{example}"')
        if entry["id"] in imported:
            entry[IMPORTED] = True
    return {**document, "data": []}, entries


def check_schema(path: Path, document: Doc) -> None:
    version = re.search(r"v(\d{1,9})\.", str(document.get("schema")), re.IGNORECASE)
    if version and int(version[1]) > 1:
        raise damaged(path, f"is in the format {document['schema']}, newer than {SCHEMA}", "upgrade reflectory")
    if not isinstance(document.get("metadata") or {}, dict):
        raise damaged(path, 'has a "metadata" that is not an object')


def metadata_of(document: Mapping[str, Any]) -> Doc:
    return dict(document.get("metadata") or {})


def take_marks(envelope: Doc | None) -> dict[str, Doc]:
    """Remove the marks from an envelope that was read, and return them."""
    marks = ((envelope or {}).get("metadata") or {}).pop("marks", None)
    return {key: mark for key, mark in marks.items() if isinstance(mark, dict)} if isinstance(marks, dict) else {}


def with_marks(kind: Kind, envelope: Doc | None, marks: Callable[[], dict[str, Doc]]) -> Doc | None:
    """An envelope as it is written to this kind's file."""
    if kind != HOME_OF_MARKS or not (every := marks()):
        return envelope
    return {**(envelope or {}), "metadata": metadata_of(envelope or {}) | {"marks": every}}


def listing_of(document: Any, *, manifest: bool = False) -> Listing:
    """A file's true checksum, and whether the one that it states differs. To state none is not to be stale."""
    if not isinstance(document, dict):
        document = {"data": document}
    metadata = metadata_of(document)
    stated = metadata.pop("checksum", None)
    hashed = {**document, "metadata": metadata if manifest else {**metadata, "checksum": _PENDING}}
    actual = _sha(_CANONICAL.encode(hashed).encode())
    # The recipe does not say whether other writers escape non-ASCII text, so both ways are accepted.
    if stated not in (None, actual) and stated == _sha(
        _utf8(json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False))
    ):
        actual = stated
    return Listing(metadata.get("version"), actual, stated not in (None, actual))


def is_checksum(value: object) -> bool:
    """Whether it is a real one, and no placeholder."""
    return re.fullmatch(r"sha256:[0-9a-f]{64}", str(value)) is not None


def piece_of(text: str) -> Piece:
    entry = json.loads(text)
    imported = bool(entry.pop(IMPORTED, False))
    return Piece(entry["id"], b"\n    " + _pretty(entry, 4), _CANONICAL.encode(entry).encode(), imported)


def write_file(
    write: Callable[[bytes], object], kind: Kind, old: Doc | None, pieces: Iterable[Piece], *, last: int, now: str
) -> Listing:
    """Write one envelope entry by entry, so that a ledger of any size needs little memory."""
    envelope = {"module": kind, "schema": SCHEMA, "last_updated": now, "data": [], **(old or {})}
    envelope["last_updated"] = now
    metadata = metadata_of(envelope)
    envelope.pop("metadata", None)
    metadata.setdefault("source_skill", _SKILLS[kind])
    metadata.setdefault("version", "1.0.0" if kind == "profile" else "1.1.0")
    if last:
        metadata["last_id"] = format_id(kind, last)

    before = _CANONICAL.encode({key: value for key, value in envelope.items() if key < "data"})[:-1]
    digest = hashlib.sha256(f'{before}{"," if len(before) > 1 else ""}"data":['.encode())
    del envelope["data"]
    write(_pretty(envelope)[:-2] + b',\n  "data": [')
    imported, comma = [], b""
    for piece in pieces:
        write(comma + piece.pretty)
        digest.update(comma + piece.canonical)
        comma = b","
        if piece.imported:
            imported.append(piece.id)
    metadata.pop("unconfirmed_imports", None)
    if imported:
        metadata["unconfirmed_imports"] = imported
    metadata["checksum"] = _PENDING
    after = {key: value for key, value in envelope.items() if key > "data"} | {"metadata": metadata}
    digest.update(f"],{_CANONICAL.encode(after)[1:]}".encode())
    metadata["checksum"] = f"sha256:{digest.hexdigest()}"
    write((b"\n  " if comma else b"") + b'],\n  "metadata": ' + _pretty(metadata, 2) + b"\n}\n")
    return Listing(metadata["version"], metadata["checksum"], stale=False)


def render_manifest(old: Doc | None, listings: Mapping[Kind, Listing], *, now: str) -> bytes:
    """The manifest, with the checksum of each file. Its other rows and keys stay."""
    manifest: Doc = {"registry": "Reflectory", "schema": SCHEMA, **(old or {}), "last_sync": now}
    rows = manifest["ledgers"] = list(manifest.get("ledgers") or [])
    for kind, listing in listings.items():
        row = next((row for row in objects(rows) if row.get("module") == kind), None)
        if row is None:
            row = {"module": kind, "path": f"/ledger/{kind}.json", "schema": SCHEMA, "version": listing.version}
            rows.append(row)
        row["checksum"] = listing.checksum
    metadata = manifest["metadata"] = metadata_of(manifest)
    metadata.pop("checksum", None)
    status = "modified" if any(listing.stale for listing in listings.values()) else "verified"
    metadata.update(total_ledgers=len(rows), integrity_status=status, last_updated=now)
    metadata["checksum"] = listing_of(manifest, manifest=True).checksum
    return _pretty(manifest) + b"\n"


def parse_manifest(path: Path, raw: bytes) -> Doc:
    manifest = parse_json(path, raw)
    if not isinstance(manifest, dict) or not isinstance(manifest.get("ledgers") or [], list):
        raise damaged(path, 'is not an object with a "ledgers" list', "delete it to have it rebuilt,")
    check_schema(path, manifest)
    return manifest


def _pretty(value: object, indent: int = 0) -> bytes:
    return _utf8(json.dumps(value, ensure_ascii=False, indent=2).replace("\n", "\n" + " " * indent))


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _sha(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
