"""A text that the model put together, such as a statement in SQL, a command or a letter: its form and its values."""

import re
from typing import NamedTuple

from reflectory.ledger.numerals import FIGURE
from reflectory.nodes.origins.spelling import DATE

_MOST_VALUES = 12
_VALUE = re.compile(
    rf"""(?<!\w)(?P<quote>['"])(?P<quoted>[^'"\n]{{1,200}})(?P=quote)(?!\w)
    |(?<![\w.+@/-])(?:
        [a-z]{{3,5}}://[^\s'"<>)]*[\w/]
        |[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+
        |[\w.~-]*/[\w./*-]*[\w*]
        |{DATE}
        |[a-z]{{1,12}}[-_]?\d[\w-]*
        |{FIGURE}
    )""",
    re.VERBOSE | re.IGNORECASE,
)


class Composed(NamedTuple):
    form: str
    """The text with a blank for each value, as in "delete from users where id = ?"."""
    values: list[str]
    """Its ids, addresses, paths, dates, figures and quotations. Of many, the first, and then the addresses."""
    opening: str
    """Its first word, which of a URL takes in the host."""


def composed(text: str) -> Composed:
    """A text that is one value and no more has no form but itself."""
    found = [match["quoted"] or match[0] for match in _VALUE.finditer(text)]
    opening = re.match(r"(?:\w+://[^/\s]*|\W*[^\W\d]*)", text.casefold())
    first = opening[0] if opening else ""
    if found == [text.strip()]:
        return Composed(text, [], first)
    addresses = [value for value in found[_MOST_VALUES:] if "@" in value or "://" in value]
    return Composed(_VALUE.sub("?", text), [*found[:_MOST_VALUES], *addresses], first)
