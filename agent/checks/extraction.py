"""Finding the Python or SQL in an answer, whether it is fenced or stands in prose."""

import contextlib
import itertools
import re
import textwrap
from typing import Any

from reflectory.checks.reading import UNSPACED, as_wording, blocks

_DEFINITION = re.compile(r"^(?:(?:async )?def|class) +\w", re.MULTILINE)
_PREAMBLE = re.compile(r"import \w|from [\w.]++ import |[A-Z_][A-Z\d_]*+ *+=|#|\s|[)\]}]|$")
_PYTHON_START = re.compile(
    r"(?:async )?def \w|class \w++[(:]|import \w|from [\w.]++ import |@\w|#|(?:try|if|for|while|with)\b.*:$"
    r"|[\w.,\[\] ]++(?::[^=]++)?=|[\w.]++\("
)
_PYTHON_PROSE = re.compile(rf"[A-Z][\w']*+(?:,? [A-Za-z`]|[:.!]$|: [^=]*+$)|\*\*|[-*] |\d++\. |```|[{UNSPACED}][^=(]*$")

_VERBS = "select|with|values|insert|update|delete|replace|drop|create|alter|truncate|pragma|attach|vacuum|grant|commit"
_STATEMENT = re.compile(
    r"\b(?:select\s(?!(?:the|statement|query)\b)|with\s++(?:recursive\s++)?\w++\s*+(?:\([\w\s,]*+\)\s*+)?as\s*+\("
    r"|values\s*+\(|(?:insert|replace)\s++into\s|update\s++\S{1,200}+\s++set\s|delete\s++from\s|pragma\s|attach\s"
    r"|(?:drop|create|alter|truncate)\s++(?:table|view|index|trigger|database|schema)\b)",
    re.IGNORECASE,
)
_KEYWORDS = f"{_VERBS}|from|where|group|order|having|limit|union|intersect|except|join|left|right|inner|and|or|on"
# Where prose may resume, and its first line: after a semicolon or a blank line, or at a line that starts a sentence.
_BREAK = re.compile(rf"(?:;|(?=\n[^\S\n]*+\n|\n(?:[A-Z][a-z]|\*\*|[{UNSPACED}])))(?=\s{{0,99}}+([^\n]{{1,500}}))")
_MOST_BREAKS = 8
LONGEST_QUERY = 100_000


def _source(output: Any) -> str:
    """Text, or the text fields of a record, untouched: code must not be normalized as wording is."""
    fields = {"code": output} if isinstance(output, str) else output if isinstance(output, dict) else None
    texts = {k: v for k, v in (fields or getattr(output, "__dict__", {})).items() if isinstance(v, str)}
    named = [texts[key] for key in ("code", "sql", "query", "content") if key in texts]
    return "\n\n".join(named[:1] or texts.values()) or as_wording(output)


def extract_code(output: Any) -> str:
    """The Python in an answer, exactly as `python_tests` runs it. Blocks that only show its use are left out."""
    text = _source(output)
    fenced = [block for block in blocks(text) if block.language in ("python", "python3", "py", "")]
    if not fenced or _DEFINITION.match(text):
        return _unfenced_code(text)
    if not (defining := [index for index, block in enumerate(fenced) if _DEFINITION.search(block.text)]):
        return next((block for block in fenced if block.language), fenced[0]).text
    codes = [block.text for block in fenced[: defining[-1] + 1]]
    return "\n\n".join(c for c in codes if _DEFINITION.search(c) or all(map(_PREAMBLE.match, c.split("\n"))))


def _unfenced_code(text: str) -> str:
    lines = textwrap.dedent(text.replace("\r\n", "\n")).split("\n")
    kept, in_string = list[str](), False
    for line in itertools.dropwhile(lambda line: not _PYTHON_START.match(line.lstrip()), lines):
        if kept and not in_string and _PYTHON_PROSE.match(line):
            break
        kept.append(line)
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1
    return textwrap.dedent("\n".join(kept)).rstrip()


def extract_sql(output: Any) -> str:
    """The SQL in an answer, exactly as `sql` runs it. Of several fenced queries it is the last."""
    found = blocks(text := _source(output))
    fenced = [block.text for block in found if block.language is not None and _STATEMENT.search(block.text)]
    tagged = [block.text for block in found if block.language in ("sql", "sqlite", "postgresql")]
    if fenced or tagged:
        return (fenced or tagged)[-1].strip()
    if re.match(f"\\s*+(?:--|/\\*|\\(|(?:{_VERBS}|{_VERBS.upper()})\\b)", text):
        return _until_prose(text.strip())
    if inline := [span for span in re.findall(r"`([^`]++)`", text) if _STATEMENT.match(span)]:
        return str(inline[-1]).strip()
    starts = list(_STATEMENT.finditer(text))
    start = next((match for match in starts if match[0][:2].isupper()), starts[0] if starts else None)
    return _until_prose(text[start.start() :]) if start else ""


def _until_prose(text: str) -> str:
    """Cut only where a whole statement ends and prose begins. All else is kept, so that no half of a query runs."""
    breaks = (found for found in _BREAK.finditer(text[:LONGEST_QUERY]) if _is_prose(found[1]))
    for found in itertools.islice(breaks, _MOST_BREAKS):
        query, rest = text[: found.end()], text[found.end(1) : found.end(1) + 2000].partition("\n\n")[0]
        longer = query + ")" if found[0] else text[: found.end(1)].rstrip(". ")  # After a semicolon: is it a comment's?
        goes_on = not found[0] and re.search(rf"(?m)\n\s?(?:{_KEYWORDS.upper()})\b.*[^.\n]$", rest)
        if not goes_on and _is_sql(query) and not _is_sql(longer):
            return query.strip()
    return text.rstrip().removesuffix(".")


def _is_prose(line: str) -> bool:
    """A line that starts as SQL does must be plainly a sentence, as "With this you get names." is."""
    ends, has_signs = re.search(r"[.!?:。：]\W*$", line), re.search("[=<>]", line)
    is_english = re.search(r"\b(?:this|that|these|the|it|you|we|I)\b", line) and not has_signs
    if re.match(rf"[(),]|--|/\*|(?i:{_KEYWORDS}|offset|fetch|cross|natural|full|window)\b", line):
        return bool(ends and is_english and not _STATEMENT.match(line))
    return bool(ends or is_english or line.startswith(("*", "#")))


def _is_sql(text: str) -> bool:
    import sqlglot
    from sqlglot import exp

    for dialect in ("sqlite", "postgres"):
        with contextlib.suppress(sqlglot.errors.SqlglotError, RecursionError):
            kinds = (exp.Query, exp.Values, exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Semicolon)
            return all(isinstance(each, kinds) for each in sqlglot.parse(text, dialect) if each)
    return False
