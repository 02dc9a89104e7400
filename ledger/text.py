"""Text on its way in from a file, and on its way out to a terminal or a page."""

import json
import re

from reflectory.ledger.errors import UsageError

# Control characters other than tab and newline, direction overrides, and halves of surrogate pairs.
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"[^\W\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")


def decoded(data: bytes, source: object, errors: str = "strict") -> str:
    """A file's text as editors save it: UTF-8, UTF-16 or UTF-32, with any line endings.

    A reader that judges the text for itself names one of Python's error handlers, and gets NUL characters too.
    """
    # How `json.loads` tells these apart, with or without a byte-order mark. Python documents no call that does.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source} line {line} is not UTF-8 text. Save it as UTF-8.") from None
    unmarked = encoding.endswith(("-le", "-be"))  # Told by a zero byte, which a binary file may start with too.
    if errors == "strict" and ("\0" in text or (unmarked and not re.match(r"[\t\n\r -~]{4}", text))):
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


def is_clipped(text: str) -> bool:
    """Whether it has the mark that `clip` leaves."""
    return len(pieces_of(text)) > 1


def pieces_of(text: str) -> list[str]:
    """What `clip` has left of a text, without its mark."""
    return re.split(r" \[… \d+ characters cut …\] ", text)
