"""Text on its way in from a file, and on its way out to a terminal or a page."""

import codecs
import re

from reflectory.ledger.errors import UsageError

# Control characters other than tab and newline, direction overrides, and halves of surrogate pairs.
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"[^\W\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")


def decoded(data: bytes, source: object) -> str:
    """A file's text as editors save it: UTF-8, or UTF-16 with a byte-order mark, and with any line endings."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source} line {line} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{source} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def safe(text: object) -> str:
    """The text with escape codes and other control characters spelled out, such as `\\x1b`."""
    return INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def estimate(text: str) -> int:
    """About four characters a token, and about one a token in scripts such as Chinese."""
    wide = 0 if text.isascii() else (len(text.encode("utf-8", "replace")) - len(text)) // 2
    return (len(text) - wide + 3) // 4 + wide


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def clip(text: str, chars: int) -> str:
    """The start and the end of a long text, with the cut marked."""
    if len(text) <= chars:
        return text
    head = chars * 2 // 3
    return f"{text[:head]} [… {len(text) - chars} characters cut …] {text[len(text) - (chars - head) :]}"
