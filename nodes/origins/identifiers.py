"""Which arguments of a call are ids or addresses, and where one stands in a text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reflectory.nodes.values import as_text

_ADDRESS = re.compile(r"[^\s@,;<>]{1,64}@[^\s@,;<>.]{1,63}(?:\.[^\s@,;<>.]{1,63})+|[a-z]{3,5}://\S+", re.I)
_CODE = re.compile(r"#\d+|[A-Z]{1,4}\d[A-Z\d-]*|[A-Za-z]{1,12}(?:[-_][A-Za-z]*\d[\w-]*)|[\da-fA-F-]{32,36}|0\d{4,}")
_IS_KEY = {"id", "uuid", "guid", "sku"}
_IS_ID = {*_IS_KEY, "email", "address", "recipient", "url", "uri", "iban", "phone", "cc", "bcc"}
_HAS_ID = {"order", "customer", "user", "account", "invoice", "ticket", "booking", "ref", "reference", "payment"}
_IS_NUMBER = {"number", "no", "num", "code"}
_IS_NO_ID = {"format", "encoding", "quarter", "period", "size", "model", "version", "unit", "date", "time", "timezone"}
_IS_PROSE = {"body", "text", "message", "content", "subject", "title", "note", "comment", "reason", "description"}


def identifiers(
    value: Any, named: Sequence[str] | None = None, name: str = "", chosen: bool = False
) -> Iterator[tuple[str, str]]:
    """The name and value of each id at any depth, or with `named`, of everything under those names."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from identifiers(item, named, key, chosen or key in (named or ()))
    elif isinstance(value, list):
        for item in value:
            yield from identifiers(item, named, name, chosen)
    elif (named is None or chosen) and not isinstance(value, bool | None) and (text := as_text(value).strip()):
        yield from ((name, each) for each in _parts(text) if chosen or is_identifier(name, each))


def words_of(name: str) -> list[str]:
    """The words of an argument's or a tool's name, in the singular: "orderIds" has "order" and "id"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [""]
    return [re.sub(r"(?<=ss)es$|(?<!s)s$", "", word.lower()) for word in words]


def is_key(name: str) -> bool:
    """Whether an argument of this name picks out a record, as `order_id` and `invoice_number` do."""
    *before, last = words_of(name)
    return last in _IS_KEY or (last in _IS_NUMBER and not _HAS_ID.isdisjoint(before[-1:]))


def places(value: str, text: str, *, any_punctuation: bool = False) -> Iterator[re.Match[str]]:
    """Where a value stands as a whole: 42 is not in 1042 or 42.50, nor is bob@x.org in jim.bob@x.org.

    With `any_punctuation`, Z-999 also stands in "z999" and in "Z 999".
    """
    pattern = r"\s++".join(map(re.escape, value.removeprefix("#").split()))
    if any_punctuation:
        pattern = r"[\W_]{0,3}".join(re.findall(r"[^\W\d_]+|\d+", value)) or pattern
    joined = r"[.+-]" if "@" in value else r"\d[.:]|\d-"
    for match in re.finditer(rf"(?<![a-z0-9_]){pattern}(?![a-z0-9_@]|[.-][a-z0-9]|:\d)", text, re.I):
        if not re.search(rf"(?:{joined})\Z", text[max(match.start() - 2, 0) : match.start()]):
            yield match


def _parts(text: str) -> list[str]:
    """The addresses in "Ann <a@x.org>, b@x.org", or else the text itself."""
    addresses = _ADDRESS.findall(text) if "@" in text and len(text) < 2000 else []
    return addresses if addresses and len(text.split()) <= 4 * len(addresses) else [text]


def is_identifier(name: str, text: str) -> bool:
    last = words_of(name)[-1]
    if last in _IS_ID or is_key(name) or _ADDRESS.fullmatch(text):
        return True
    if last in _IS_NO_ID or last in _IS_PROSE:
        return False
    return bool(_CODE.fullmatch(text) or (last in _HAS_ID and re.fullmatch(r"\S*\d\S*", text)))
