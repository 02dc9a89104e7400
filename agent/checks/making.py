"""What the built-in checks share: reading their arguments and wording their verdicts."""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from reflectory.checks.reading import UNSPACED, normalized
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.checks import Check, Verdict

PASS = Verdict(True)

# Below the 0.5 of a partial success: closeness ranks failed attempts, but a broken rule is still a failure.
_NEAR_MISS = 0.4
_SPACED_LETTER = f"[^\\W_{UNSPACED}\uac00-\ud7a3\u0e00-\u0eff]"
# A number with its sign, groups and decimals. Those of "5,6,7" stand apart, and $100.00 may end before its zeros.
_NUMBER = re.compile(
    r"(?:(?<![^\s(:=])[-−]?\.?|(?<!\d))(?:\d{1,3}(?:,\d{3}(?!\d))++|(?<![,\[])\d++,\d++(?!,\d)|\d++)"
    r"(?:(\.0++(?!\.?\d))|(?:\.\d++)*+)"
)
_NO_OUTPUT: Any = object()


@dataclass(frozen=True)
class Preset(Check):
    """A check that works as it stands, and that gives a configured one when called without an output."""

    make: Callable[..., Check] | None = None

    def __call__(self, output: Any = _NO_OUTPUT, **options: Any) -> Any:
        if output is _NO_OUTPUT and self.make:
            return self.make(**options)
        return super().__call__(output, **options)


def preset(make: Callable[[], Check]) -> Preset:
    """Let `checks.is_json` and `checks.is_json()` both be checks."""
    default = make()
    made = Preset(default.fn, default.name, default.requirement, make=make, _bans=default._bans)
    object.__setattr__(made, "__doc__", make.__doc__)
    return made


def fail(feedback: str, closeness: float = 0.0) -> Verdict:
    """A failing verdict. `closeness`, from 0 to 1, says how nearly the answer met the rule."""
    return Verdict(False, score=round(_NEAR_MISS * closeness, 4), feedback=feedback)


def whole_number(value: Any, where: str) -> int:
    """`value` as a count."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise UsageError(f"{where} takes a whole number from 0 up, not {repr(value)[:60]}.")
    return int(value)


def time_limit(value: Any, where: str) -> float:
    """`value` as seconds."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UsageError(f"{where} takes seconds above 0, such as seconds=10, not {value!r}.")
    return float(value)


def texts(given: Sequence[str | Iterable[str]], where: str) -> list[str]:
    """The texts of `f("a", "b")` or `f(["a", "b"])`."""
    flat = [t for item in given for t in (item if isinstance(item, Iterable) and not isinstance(item, str) else [item])]
    if not flat or not all(isinstance(text, str) and text.strip() for text in flat):
        raise UsageError(f'{where} takes one or more texts that are not blank, as in {where}("total"), not {flat!r}.')
    return list(dict.fromkeys(normalized(text) for text in flat))


def finder(text: str, *, ignore_case: bool, whole_words: bool, at: str = "{}") -> Callable[[str], list[re.Match[str]]]:
    """Finds `text` across any spacing. Scripts that join words together have no word edges to respect.

    `at` anchors it, and then the spacing counts. Among whole words, "6" is not in "6.5".
    """
    pattern = r"\s++".join(map(re.escape, text.split())) if at == "{}" else re.escape(text)
    if whole_words and re.match(_SPACED_LETTER, text.strip()[0]):
        pattern = f"(?<!{_SPACED_LETTER}){pattern}"
    if whole_words and re.match(_SPACED_LETTER, text.strip()[-1]):
        pattern = f"{pattern}(?!{_SPACED_LETTER}|'t\\b)"
    regex = re.compile(at.format(pattern), re.IGNORECASE if ignore_case else 0)

    def find(answer: str) -> list[re.Match[str]]:
        numbers = _NUMBER.finditer(answer) if whole_words and re.search(r"\d", text) else ()
        inside = {i for each in numbers for i in range(each.start() + 1, each.end()) if i != each.start(1)}
        return [match for match in regex.finditer(answer) if inside.isdisjoint(match.span())]

    return find


def compiled(pattern: str | re.Pattern[str], where: str) -> re.Pattern[str]:
    """`pattern` as a regular expression."""
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise UsageError(f"{where} takes a regular expression as text, not {pattern!r}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"{where} cannot read the pattern {pattern!r} ({error}). For plain text use contains."
        ) from None


def quoted(items: Iterable[str], joint: str = ", ") -> str:
    """The items in double quotes."""
    return joint.join(f'"{item}"' for item in items)


def plural(count: int, unit: str) -> str:
    """Such as "1 word" or "3 words"."""
    return f"{count} {unit}" if count == 1 else f"{count} {unit}s"
