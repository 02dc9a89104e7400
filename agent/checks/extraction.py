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
_PYTHON_PROSE = re.compile(
    f"[A-Z][\\w']*+(?:,? [A-Za-z`]|[:.!]$|: [^=]*+$)|\\*\\*|[-*] |\\d++\\. |[{UNSPACED}][^=(]*+$"
)

_VERBS = "select|with|values|insert|update|delete|replace|drop|create|alter|truncate|pragma|attach|vacuum|grant|commit"
_STATEMENT = re.compile(
    r"\b(?:select\s(?!(?:the|statement|query)\b)|with\s++(?:recursive\s++)?\w++\s*+(?:\([\w\s,]*+\)\s*+)?as\s*+\("
    r"|values\s*+\(|(?:insert|replace)\s++into\s|update\s++\S{1,200}+\s++set\s|delete\s++from\s|pragma\s|attach\s"
    r"|(?:drop|create|alter|truncate)\s++(?:table|view|index|trigger|database|schema)\b)",
    re.IGNORECASE,
)
_KEYWORDS = f"{_VERBS}|from|where|group|order|having|limit|union|intersect|except|join|left|right|inner|and|or|on"
# Where prose may resume, and its first line: after a semicolon or a blank line, or at a line that starts a sentence.
_BREAK = re.compile(
    f"(?:;|(?=\\n[^\\S\\n]*+\\n|\\n(?:[A-Z][a-z]|\\*\\*|[{UNSPACED}])))(?=\\s{{0,99}}+([^\\n]{{1,500}}))"
)
_MOST_BREAKS = 8
LONGEST_QUERY = 100_000


def _source(output: Any) -> str:
    return output if isinstance(output, str) else "\n\n".join(_strings(output)) or as_wording(output)


def _strings(output: Any) -> list[str]:
    """The text fields of a record, untouched: code must not be normalized as wording is."""
    fields = output if isinstance(output, dict) else getattr(output, "__dict__", {})
    named = [fields[key] for key in ("code", "sql", "query", "content") if isinstance(fields.get(key), str)]
    return named[:1] or [value for value in fields.values() if isinstance(value, str)]


def extract_code(output: Any) -> str:
    """The Python in an answer, exactly as `python_tests` runs it. Blocks that only show its use are left out."""
    text = _source(output)
    fenced = [block for block in blocks(text) if block.language in ("python", "python3", "py", "")]
    if not fenced or _DEFINITION.match(text):
        return _unfenced_code(text)
    if not any(_DEFINITION.search(block.text) for block in fenced):
        return next((block for block in fenced if block.language), fenced[0]).text
    last = max(index for index, block in enumerate(fenced) if _DEFINITION.search(block.text))
    return "\n\n".join(
        block.text
        for block in fenced[: last + 1]
        if _DEFINITION.search(block.text) or all(map(_PREAMBLE.match, block.text.split("\n")))
    )


def _unfenced_code(text: str) -> str:
    kept: list[str] = []
    in_string = False
    for line in textwrap.dedent(text.replace("\r\n", "\n")).split("\n"):
        if not kept:
            if _PYTHON_START.match(line.lstrip()):
                kept.append(line)
        elif in_string or not (_PYTHON_PROSE.match(line) or line.startswith("```")):
            kept.append(line)
        else:
            break
        in_string ^= bool(kept) and (line.count('"""') + line.count("'''")) % 2 == 1
    return textwrap.dedent("\n".join(kept)).rstrip()


def extract_sql(output: Any) -> str:
    """The SQL in an answer, exactly as `sql` runs it. Of several fenced queries it is the last."""
    text = _source(output)
    found = blocks(text)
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
        if _is_sql(text[: found.end()]) and not _is_sql(text[: found.end(1)].rstrip(". ")):
            rest = text[found.end(1) :].partition("\n\n")[0]
            if found[0] or not re.search(f"\\n\\s?(?:{_KEYWORDS.upper()})\\b.*[^.\\n]$", rest[:2000], re.MULTILINE):
                return text[: found.end()].strip()
    return text.rstrip().removesuffix(".")


def _is_prose(line: str) -> bool:
    """One sign of SQL may be chance, as in "With this you get names." Two are not."""
    if re.match(f"[(),]|--|/\\*|(?:{_KEYWORDS.upper()}|{_KEYWORDS})\\b(?![a-z ,]++\\.$)", line):
        return False
    signs = re.match(f"(?i:{_KEYWORDS})\\b", line), re.search("[=<>]", line), not re.search(r"[.!?:。：]\W*$", line)
    return sum(map(bool, signs)) < 2


def _is_sql(text: str) -> bool:
    import sqlglot
    from sqlglot import exp

    for dialect in ("sqlite", "postgres"):
        with contextlib.suppress(sqlglot.errors.SqlglotError, RecursionError):
            kinds = (exp.Query, exp.Values, exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Semicolon)
            return all(isinstance(each, kinds) for each in sqlglot.parse(text, dialect) if each)
    return False
