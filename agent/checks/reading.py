"""Reading an output: as text, and as the words, sentences and Markdown parts that checks count.

A model writes this text, so every pattern here must stay linear on any input.
"""

import contextlib
import functools
import json
import re
import textwrap
import unicodedata
from typing import Any, NamedTuple

from pydantic import BaseModel

from reflectory.nodes.values import as_json, well_formed

# Han and kana, which are written without spaces between words.
UNSPACED = "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"

_WORD = re.compile(f"[{UNSPACED}]|[^\\s—，。、；：！？{UNSPACED}]+")
_ALPHANUMERIC = re.compile(r"[^\W_]")
# What models write and CommonMark lacks: fences within a line, other bullets, and a bold line for a heading.
_LOOSE_FENCE = re.compile(r"(?ms)(?:^```|(?<!`)```(?=[\w+#-]*+ *+\n|[^`\n]++```))(?!`)(.*?)(?:`{3,}|\Z)")
_BULLET = re.compile(r"(?m)^([ \t]*+)(?:–[ \t]|[•・●◦]|\d{1,3}(?:[.)][ \t]|[、）．](?!\d)))[ \t]*+")
_BOLD_LINE = re.compile(r"(?m)^[ \t]*+\*\*([^*\n]{0,99}[^*.!。！\n])\*\*[:：]?[ \t]*+$")
# The splitter never divides a quotation or an aside, and takes every lone letter for an initial.
_ASIDES = re.compile(r"""[.!?…]["”'](?= [a-z])|。(?=」と)|\[[\d?, -]{1,40}+\]|【\d++】|[]["'“”‘«»()（）「」『』*]""")
_PIECE = re.compile(r".{999}.*?(?:[。！？।؟]|[a-z]{7}[.!?] |$)|.+")  # It slows down on a long paragraph.
_LEADING_MARKS = re.compile(r"^(?:[\[【［][\d?, –-]{1,40}+[\]】］][. ]*+)++")
_NO_INITIAL = re.compile(
    r"\b((?:(?!(?:by|with|to|from|of|for|and|met|ask|asked|said|told|see|author) )[a-z]++"
    r"|Vitamin|Plan|Option|Type|Grade|Appendix) [A-Za-z]|(?i:etc|inc|ltd|[ap]\.m))\.(?= [A-Z][^.])"
)


class Block(NamedTuple):
    """A run of prose (`language` is None) or one fenced block."""

    language: str | None
    text: str


class Part(NamedTuple):
    """A heading, a list item or a paragraph, without its marker. `depth` counts the lists around it."""

    kind: str
    text: str
    depth: int = 0


def as_text(output: Any) -> str:
    """Text as it is, a message's text, and records and containers as JSON."""
    if isinstance(output, str | bytes | None):
        return output.decode(errors="replace") if isinstance(output, bytes) else output or ""
    if hasattr(output, "content_blocks") and isinstance(getattr(output, "text", None), str):
        return str(output.text)
    if isinstance(output, BaseModel):
        return output.model_dump_json(by_alias=True)
    with contextlib.suppress(TypeError, ValueError):
        value = output if isinstance(output, dict | list | tuple | int) else as_json(output)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=as_json)
    return str(output)


def as_wording(output: Any) -> str:
    """What a reader would read: of a record, its values without field names or JSON punctuation."""
    is_text = isinstance(output, str | bytes) or hasattr(output, "content_blocks")
    return normalized(as_text(output) if is_text else _values(as_json(output)))


def _values(value: Any) -> str:
    if not isinstance(value, dict | list):
        return "" if value is None else str(value)
    return "\n\n".join(filter(None, map(_values, value.values() if isinstance(value, dict) else value)))


def normalized(text: str) -> str:
    """One spelling for line ends, accents and apostrophes."""
    text = text.replace("\r\n", "\n").replace("’", "'").removeprefix("\ufeff")
    # In slices, because normalizing one long run of combining marks takes quadratic time.
    return re.sub(r"(?s).{1,400}[\u0300-\u036f]{0,9}", lambda piece: unicodedata.normalize("NFC", piece[0]), text)


@functools.cache
def _markdown(*rules: str) -> Any:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero", {"html": True, "maxNesting": 20 if "link" in rules else 200}).enable(rules)
    return parser if "link" in rules else parser.disable("inline")


def blocks(text: str, *, mend: bool = True) -> list[Block]:
    """Split at code fences. One left open runs to the end. Only text that is not sound Markdown is mended first."""
    text = re.sub(r"\r\n?", "\n", text)
    found, lines, done, is_sound = [], text.split("\n"), 0, True
    for fence in _markdown("fence").parse(text) if "```" in text or "~~~" in text else ():
        if fence.type == "fence" and fence.map:
            language, _, more = fence.info.strip().partition(" ")
            if more and not re.fullmatch(r"\s*+(?:\w++=\S++\s*+)*+", more):  # The code starts on the fence's line.
                language, more = (language, more) if language in ("python", "sql", "json") else ("", fence.info.strip())
                fence.content = f"{more}\n{fence.content}"
            found.append(Block(None, "\n".join(lines[done : fence.map[0]])))
            found.append(Block(language.lower(), textwrap.dedent(fence.content).strip("\n")))
            done, is_sound = fence.map[1], is_sound and not re.search(f"(?m){fence.markup}$|^``` ", fence.content)
    found.append(Block(None, "\n".join(lines[done:])))
    if mend and (not is_sound or any(block.language is None and "```" in block.text for block in found)):
        return blocks(_LOOSE_FENCE.sub("\n```\\1\n```\n", text), mend=False)
    return [block for block in found if block.text.strip()]


def prose(text: str) -> str:
    """The text without its fenced code. A fence around Markdown, a list or the whole answer holds no code."""
    found, plain = blocks(text), (None, "markdown", "md", "text", "txt", "plaintext")
    unnamed = {each for each in found if not each.language and (len(found) == 1 or re.match(r"[-*•] |1\. ", each.text))}
    return "\n\n".join(each.text for each in found if each.language in plain or each in unnamed)


def parts(text: str) -> list[Part]:
    """The headings, list items and paragraphs of the prose."""
    marked = _BOLD_LINE.sub(r"###### \1", _BULLET.sub(r"\1- ", prose(text)))
    tokens, found, depth = _markdown("list", "blockquote", "heading", "lheading", "hr").parse(marked), [], 0
    for index, token in enumerate(tokens):
        depth += token.nesting * (token.tag == "li")
        if token.type == "inline" and token.content:
            is_heading = tokens[index - 1].markup[:1] in ("#", "=")  # Above "---", a model's line is a paragraph.
            kind = "bullet" if tokens[index - 2].type == "list_item_open" else "heading" if is_heading else "paragraph"
            found.append(Part(kind, token.content.strip("*:： ") if kind == "heading" else token.content, depth))
    return found


def rendered(text: str) -> str:
    """The text as a page shows it: without Markdown's marks, tags, entities and invisible characters."""
    parser = _markdown("link", "image", "emphasis", "strikethrough", "backticks", "escape", "entity", "html_inline")
    # In pieces, because the parser copies the rest of its input at some marks.
    pieces = re.findall(r"(?s).{1,5000}(?:\n|\Z)|.{1,5000}\s|.{1,5000}", re.sub(r"(?m)^ ?>[> ]*+|```", "", text))
    tokens = (token for piece in pieces for token in parser.parseInline(piece)[0].children or ())
    shown = "".join(each.content if each.type != "html_inline" else " " * ("<br" in each.content) for each in tokens)
    return normalized(re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", shown))


def count_words(text: str) -> int:
    """Runs between spaces that hold a letter or digit. Each Chinese or Japanese character is one word."""
    return sum(1 for word in _WORD.findall(text) if _ALPHANUMERIC.search(word))


def count_bullets(text: str) -> int:
    """Bulleted or numbered items, without those nested in another."""
    depths = [part.depth for part in parts(text) if part.kind == "bullet"]
    return depths.count(min(depths, default=0))


def count_paragraphs(text: str) -> int:
    """Stretches of prose between blank lines, other than lone headings and rules."""
    stretches = re.split(r"\n[^\S\n]*+\n", prose(text))
    return sum(any(part.kind != "heading" for part in parts(stretch)) for stretch in stretches)


def count_sentences(text: str) -> int:
    """Sentences of paragraphs and list items. The last one of each needs no full stop."""
    from sentencex import segment

    lines = (" ".join(_ASIDES.sub("", part.text).split()) for part in parts(text) if part.kind != "heading")
    pieces = (piece for line in lines for piece in _PIECE.findall(well_formed(_NO_INITIAL.sub(r"\1!", line))))
    found = (sentence for piece in pieces for sentence in segment("en", piece))
    return sum(1 for sentence in found if _ALPHANUMERIC.search(sentence))


def statements(text: str) -> list[str]:
    """Its headings, items and sentences as they are written, and its lines of code. A citation stays with its claim."""
    from sentencex import segment

    lines = [line for part in parts(text) for line in part.text.split("\n")]
    lines += [
        line
        for block in blocks(text)
        if block.language is not None and block.text not in prose(text)
        for line in block.text.split("\n")
    ]
    found: list[str] = []
    for piece in (piece for line in lines for piece in _PIECE.findall(well_formed(" ".join(line.split())))):
        for sentence in filter(None, map(str.strip, segment("en", piece))):
            if found and (marks := _LEADING_MARKS.match(sentence)):
                found[-1] += f" {marks[0].strip()}"
            found.append(_LEADING_MARKS.sub("", sentence) if found else sentence)
    return [each for each in found if _ALPHANUMERIC.search(each)]


def excerpt(text: str, limit: int = 60) -> str:
    """The start of `text` on one line, for feedback."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[:limit] + "…"
