"""Short keys for any JSON values. Stored ledgers hold them, so the recipe never changes."""

import hashlib
import json


def digest(*parts: object) -> int:
    """A 64-bit key. Any text can be part of one, which is not so for a text column."""
    return int.from_bytes(hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest(), "big", signed=True)


def mark_key(kind: str, *parts: object) -> str:
    """The key of a mark. It holds none of the parts' text, so it may stay when that text is erased."""
    return f"{kind}:{hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()}"
