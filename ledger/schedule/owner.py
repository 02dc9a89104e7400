"""The profile entry in a store: found, made on first need, and taught by reflections."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from reflectory.ledger.entry import Doc
from reflectory.ledger.schedule.profile import DEFAULTS, Profile, read_profile
from reflectory.ledger.schedule.times.timezones import machine_zone_name
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.stores.dna import damaged, parse_json


def stored_profile(tx: Transaction) -> Doc | None:
    return next(tx.scan("profile"), None)


def profile_doc(store: Store, tx: Transaction) -> Doc:
    """The stored profile, or the one that `ensure_profile` would store."""
    return stored_profile(tx) or _first_profile(store)


def current_profile(store: Store, tx: Transaction) -> Profile:
    return read_profile(profile_doc(store, tx))


def ensure_profile(store: Store, tx: Transaction) -> Doc:
    if doc := stored_profile(tx):
        return doc
    if tx.envelope("profile") is None and (envelope := _template(store, "profile.schema.json")):
        tx.set_envelope("profile", {key: value for key, value in envelope.items() if key != "data"})
    return tx.add("profile", _first_profile(store))


def count_match(tx: Transaction, old: Doc | None, new: Doc) -> None:
    """Add a reflection to `learning_metrics`, in place of what an `old` version of it added."""
    profile = stored_profile(tx)
    if profile is None:
        return
    for reflection, sign in ((old or {}, -1), (new, 1)):
        zone, matched = reflection.get("energy_zone"), reflection.get("energy_match")
        if isinstance(zone, str) and isinstance(matched, bool):
            tally = _part(_part(profile, "learning_metrics"), zone)
            count = max(0, _whole(tally.get("count")) + sign)
            match = min(count, max(0, _whole(tally.get("match")) + sign * matched))
            tally.update(count=count, match=match, accuracy=match / count if count else 0.0)
            tx.put(profile)


def _part(doc: Doc, key: str) -> Doc:
    if not isinstance(doc.get(key), dict):
        doc[key] = {"earlier": doc[key]} if doc.get(key) else {}
    part: Doc = doc[key]
    return part


def _whole(value: Any) -> int:
    return int(float(value)) if str(value).removesuffix(".0").isdecimal() else 0


def _first_profile(store: Store) -> Doc:
    doc = _template(store, "profile.defaults.json") or deepcopy(DEFAULTS)
    if isinstance(doc.get("data"), list) and doc["data"] and isinstance(doc["data"][0], dict):
        doc = doc["data"][0]
    owner = _part(doc, "owner")
    owner["timezone"] = owner.get("timezone") or machine_zone_name()
    return doc


def _template(store: Store, name: str) -> Doc | None:
    path = Path(store.location, name)
    if store.location == "memory" or not path.is_file():
        return None
    try:
        doc = parse_json(path, path.read_bytes())
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None
    if not isinstance(doc, dict):
        raise damaged(path, "is not a JSON object")
    return doc
