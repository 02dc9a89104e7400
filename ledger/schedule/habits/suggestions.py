"""The suggestions for a profile, and carrying one out so that it can be undone."""

from collections.abc import Mapping
from copy import deepcopy
from datetime import UTC, datetime

from reflectory.ledger.entry import Doc, objects, part_of, read_time
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.habits.evidence import Suggestion, Worked, worked_blocks
from reflectory.ledger.schedule.habits.lengths import (
    allowance_of,
    block_length_of,
    suggest_block_length,
    suggest_estimate,
)
from reflectory.ledger.schedule.habits.windows import suggest_window, window_of, with_window
from reflectory.ledger.schedule.kinds import UNCLASSIFIED
from reflectory.ledger.schedule.profile import Profile, merged, read_profile, section_of
from reflectory.ledger.schedule.times.notation import read_hours
from reflectory.ledger.stores.base import Transaction

HISTORY = "applied_suggestions"


def suggest(tx: Transaction, doc: Doc, now: datetime) -> list[Suggestion]:
    """`doc` is the profile."""
    profile = read_profile(doc)
    blocks = worked_blocks(tx, profile, now)
    used = {record.get("id"): read_time(record.get("seen_until"), UTC) for record in _standing(doc)}

    def fresh(name: str, kind: str | None = None) -> list[Worked]:
        """Evidence that has led to a change is not used again."""
        since = used.get(name)
        return [block for block in blocks if kind in (None, block.kind) and not (since and block.actual.start <= since)]

    kinds = sorted({block.kind for block in blocks})
    found = [
        *(suggest_window(kind, fresh(f"{kind}-window", kind), doc) for kind in kinds if kind != UNCLASSIFIED),
        suggest_block_length(fresh("block-length"), profile),
        *(suggest_estimate(kind, fresh(f"{kind}-estimate", kind), profile) for kind in kinds),
    ]
    return [suggestion for suggestion in found if suggestion]


def apply(doc: Doc, suggestion: Suggestion, stamp: str) -> Doc:
    """The profile with the suggestion carried out and recorded. Doing it twice changes nothing more."""
    current = _value(suggestion, read_profile(doc))
    if current == suggestion.new:
        return doc
    if current != suggestion.old:
        raise UsageError(
            f"The suggestion {suggestion.id} was made for {suggestion.old}, but the profile now has {current}. "
            "Nothing was changed; ask for the suggestions again."
        )
    if suggestion.setting == "window":
        if (hours := read_hours(suggestion.new)) is None:
            raise UsageError(f"{suggestion.new!r:.80} is not a window. Write it like 10:00-12:00.")
        changed = with_window(doc, str(suggestion.kind), hours)
    else:
        style: Doc = {"preferred_block_length": suggestion.new}
        if suggestion.setting == "estimate":
            style = {"estimate_factors": {suggestion.kind: _number(suggestion.new)}}
        changed = doc | {"work_style": merged(deepcopy(dict(section_of(doc, "work_style"))), style)}
    read_profile(changed)
    record = suggestion.model_dump(mode="json") | {"applied_at": stamp}
    record |= {"before": _patch(changed, doc), "after": _patch(doc, changed)}
    return changed | {HISTORY: [*_history(doc), record]}


def undo(doc: Doc, name: str | None, stamp: str) -> Doc:
    """The profile without the last change that was applied, or the last with this id."""
    doc = deepcopy(doc)
    standing = _standing(doc)
    record = next((record for record in reversed(standing) if name in (None, record.get("id"))), None)
    if record is None:
        others = ", ".join(str(each.get("id")) for each in standing)
        fact = f"{name!r:.80} has not been applied" if name else "No suggestion has been applied"
        raise UsageError(f"{fact}, so there is nothing to undo. Applied: {others or 'none'}.")
    for later in standing[standing.index(record) + 1 :]:
        if "window" == later.get("setting") == record.get("setting") and _shares_the_day(record):
            raise UsageError(f"{later.get('id')} was applied later and may rest on {record.get('id')}. Undo it first.")
    if merged(deepcopy(doc), part_of(record, "after")) != doc:
        raise UsageError(
            f"The profile has been changed since {record.get('id')} was applied, and undoing it would lose that. "
            f"Nothing was changed; before, it had {record.get('before')}."
        )
    record["undone_at"] = stamp
    read_profile(_restored(doc, part_of(record, "before")))
    return doc


def _shares_the_day(record: Doc) -> bool:
    """Whether a change went beyond its own zone, to the working day, a break or the activity words."""
    return set(part_of(record, "after")) != {"energy_curve"}


def _restored(doc: Doc, before: Doc) -> Doc:
    """As `merged`, but an object that the change added goes only if nothing else has been put in it."""
    for key, value in before.items():
        if isinstance(value, Mapping) and isinstance(doc.get(key), dict):
            if not _restored(doc[key], dict(value)):
                del doc[key]
        elif value is None:
            doc.pop(key, None)
        else:
            doc[key] = value
    return doc


def _history(doc: Doc) -> list[object]:
    history = doc.get(HISTORY) or []
    return history if isinstance(history, list) else [history]


def _standing(doc: Doc) -> list[Doc]:
    return [record for record in objects(doc.get(HISTORY)) if not record.get("undone_at")]


def _value(suggestion: Suggestion, profile: Profile) -> str:
    if suggestion.setting == "block-length":
        return block_length_of(profile)
    return (window_of if suggestion.setting == "window" else allowance_of)(str(suggestion.kind), profile)


def _number(text: str) -> float | str:
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def _patch(old: Doc, new: Doc) -> Doc:
    """What turns `old` into `new`, value by value. None stands for a key that goes."""
    patch: Doc = {}
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if was != now:
            nested = isinstance(was, dict) and isinstance(now, dict | None)
            patch[key] = _patch(old[key], now or {}) if nested else now
    return patch
