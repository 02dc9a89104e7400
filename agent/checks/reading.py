"""Reading an output: as text, and as the words, sentences and Markdown parts that checks count.

A model writes this text, so every pattern here must stay linear on any input.
"""

import dataclasses
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

# Han and kana, which are written without spaces between words.
UNSPACED = "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"

_WORD = re.compile(f"[{UNSPACED}]|[^\\s—，。、；：！？{UNSPACED}]+")
_ALPHANUMERIC = re.compile(r"[^\W_]")
_FENCE = re.compile(r"(?<!`)`{3,}+(?=[^`]*+$)|^\s*+~{3,}+")
_LANGUAGE = re.compile(r"\s*+([\w+#-]*+)(?:\s++\w++=\S++)*+\s*+")
_RULE = re.compile(r"\s*+([-*_=])(?:\s*+\1){2,}+\s*+")
_BULLET = re.compile(r"\s*+(?:[-*+–]\s|[•・●◦]|\d{1,3}(?:[.)]\s|[、）．](?!\d)))\s*+(?=\S)")
_HEADING = re.compile(r"\s{0,3}#{1,6}\s++(\S.*)|\s*+\*\*([^*]{0,99}[^*.!。！])\*\*[:：]?\s*+")
_STOP = re.compile(r"([.!?…。！？।؟۔]++)[\"'”’»」』)）*_]*+(?: ?[\[【][\d?,， –-]{1,40}+[\]】])*+")
_ABBREVIATION = re.compile(r"(?<![\w'’])(?:(?i:mrs?|ms|dr|prof|st|jr|sr|vs|cf|fig|approx|[a-z]\.[a-z])|[A-HJ-Z])$")
_AMBIGUOUS = re.compile(r"(?<!\w)(?i:etc|inc|ltd|co|corp|al|no|[ap]\.m)$")


class Block(NamedTuple):
    """A run of prose (`language` is None) or one fenced block."""

    language: str | None
    text: str


def as_text(output: Any) -> str:
    """Text as it is, a message's text, and records and containers as JSON."""
    if isinstance(output, str):
        return output
    if output is None:
        return ""
    if isinstance(output, bytes):
        return output.decode(errors="replace")
    if hasattr(output, "content_blocks") and isinstance(getattr(output, "text", None), str):
        return str(output.text)
    if isinstance(output, BaseModel):
        return output.model_dump_json(by_alias=True)
    if dataclasses.is_dataclass(output) and not isinstance(output, type):
        output = dataclasses.asdict(output)
    if isinstance(output, dict | list | tuple | bool):
        try:
            return json.dumps(output, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            pass
    return str(output)


def as_wording(output: Any) -> str:
    """What a reader would read: of a record, its values without field names or JSON punctuation."""
    text = as_text(output)
    if not isinstance(output, str | bytes) and not hasattr(output, "content_blocks"):
        try:
            text = "\n\n".join(_values(json.loads(text)))
        except ValueError:
            text = as_text(output)
    return normalized(text)


def normalized(text: str) -> str:
    """One spelling for line ends, accents and apostrophes."""
    text = text.replace("\r\n", "\n").replace("’", "'").removeprefix("\ufeff")
    # In slices, because normalizing one long run of combining marks takes quadratic time.
    return "".join(
        unicodedata.normalize("NFC", piece) for piece in re.findall(r"(?s).{1,400}[\u0300-\u036f]{0,9}", text)
    )


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def blocks(text: str) -> list[Block]:
    """Split at code fences. A fence may open at the end of a sentence, and one left open runs to the end."""
    found: list[Block] = []
    lines: list[str] = []
    fence, language = "", ""
    for line in text.replace("\r\n", "\n").split("\n"):
        if fence:
            if not (line.rstrip().endswith(fence) or line.strip().startswith(fence + " ")):
                lines.append(line)
                continue
            if not line.lstrip().startswith(fence):
                lines.append(line.rstrip().rstrip(fence[0]))
            found.append(Block(language, textwrap.dedent("\n".join(lines)).strip("\n")))
            lines, fence = [], ""
        elif line.count("```") == 2 and (inner := line.split("```"))[1].strip():
            tag, _, rest = inner[1].strip().partition(" ")
            code = Block(tag, rest) if tag in ("python", "sql", "json") else Block("", inner[1].strip())
            found += [Block(None, "\n".join([*lines, inner[0]])), code]
            lines = [inner[2]]
        elif (opening := _FENCE.search(line)) and (info := _LANGUAGE.fullmatch(line, opening.end())):
            found.append(Block(None, "\n".join([*lines, line[: opening.start()]])))
            lines, fence, language = [], opening[0].strip(), info[1].lower()
        else:
            lines.append(line)
    rest = "\n".join(lines)
    found.append(Block(language, textwrap.dedent(rest).strip("\n")) if fence else Block(None, rest))
    return [block for block in found if block.text.strip()]


def prose(text: str) -> str:
    """The text without its fenced code."""
    return "\n\n".join(block.text for block in blocks(text) if block.language is None)


class Part(NamedTuple):
    """A heading, a list item or a paragraph, without its marker."""

    kind: str
    text: str
    depth: int = 0


def parts(text: str) -> list[Part]:
    """The headings, list items and paragraphs of the prose. `depth` is a heading's level or an item's indent."""
    found: list[tuple[str, list[str], int]] = []
    is_open = False
    for line in prose(text).split("\n"):
        if not line.strip() or _RULE.fullmatch(line):
            if is_open and found[-1][0] == "paragraph" and len(found[-1][1]) == 1 and line.startswith("==="):
                found[-1] = ("heading", found[-1][1], 1)
            is_open = False
        elif heading := _HEADING.fullmatch(line):
            found.append(("heading", [(heading[1] or heading[2]).strip("#*:： ")], line.split()[0].count("#") or 7))
            is_open = False
        elif bullet := _BULLET.match(line):
            found.append(("bullet", [line[bullet.end() :]], len(line) - len(line.lstrip())))
            is_open = True
        elif is_open:
            found[-1][1].append(line.strip())
        else:
            found.append(("paragraph", [line.strip()], 0))
            is_open = True
    return [Part(kind, "\n".join(lines), depth) for kind, lines, depth in found]


def count_words(text: str) -> int:
    """Runs between spaces that hold a letter or digit. Each Chinese or Japanese character is one word."""
    return sum(1 for word in _WORD.findall(text) if _ALPHANUMERIC.search(word))


def count_bullets(text: str) -> int:
    """Bulleted or numbered items, without those nested in another."""
    depths = [part.depth for part in parts(text) if part.kind == "bullet"]
    outermost = min(depths, default=0)
    return sum(depth < outermost + 2 for depth in depths)


def count_paragraphs(text: str) -> int:
    """Stretches of prose between blank lines, other than lone headings and rules."""
    stretches = re.split(r"\n[^\S\n]*+\n", prose(text))
    return sum(
        any(line.strip() and not _RULE.fullmatch(line) and not _HEADING.fullmatch(line) for line in stretch.split("\n"))
        for stretch in stretches
    )


def count_sentences(text: str) -> int:
    """Sentences of paragraphs and list items. The last one of each needs no full stop."""
    return sum(_sentences_in(part.text) for part in parts(text) if part.kind != "heading")


def _sentences_in(text: str) -> int:
    count = start = 0
    for stop in _STOP.finditer(text):
        if _ends_sentence(text, stop):
            count += bool(_ALPHANUMERIC.search(text, start, stop.start()))
            start = stop.end()
    return count + bool(_ALPHANUMERIC.search(text, start))


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    marks, after = stop[1], text[stop.end() : stop.end() + 2]
    if marks[-1] not in ".!?…":
        return not (stop[0].endswith("」") and after.startswith("と"))
    if after[:1].strip():
        return marks[-1] in "!?" and bool(re.match(f"[{UNSPACED}]", after))
    before = text[max(0, stop.start() - 8) : stop.start()]
    goes_on = after[1:].islower() or after[1:].isdigit()
    if marks != ".":
        return not (goes_on and (marks[-1] in ".…" or stop[0][-1] in "\"”'"))
    return not goes_on if _AMBIGUOUS.search(before) else not _ABBREVIATION.search(before)


def excerpt(text: str, limit: int = 60) -> str:
    """The start of `text` on one line, for feedback."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[:limit] + "…"
