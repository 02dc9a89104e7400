"""Reading structure out of a model's reply."""

import ast
import contextlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.nodes.data.values import as_json, explain

_TOKENS = re.compile(r'\\.|["{}\[\]]', re.DOTALL)
_REASONING = ("think", "thinking", "reasoning")
_OPENING = re.compile(rf"\s*<({'|'.join(_REASONING)})>")
_CANDIDATES = 20
_REPAIR_CHARS = 20_000  # The lenient readers are slow.
_ODD_ESCAPE = re.compile(r"\\[^\\'\"nrtu]")
_LINE_START = re.compile(r"(?:\A|\n|```\w*)[ \t]*\Z")
_LINE_END = re.compile(r"[ \t]*(?:\Z|[\r\n]|```)")


def answer_tokens(take: Callable[[str], None]) -> Callable[[str], None]:
    """`take`, for a stream whose leading `<think>` block is to be left out."""
    held, passing = "", False

    def sift(text: str) -> None:
        nonlocal held, passing
        if not passing:
            held += text
            if any(f"<{tag}>".startswith(held.lstrip()) for tag in _REASONING) or not (text := without_reasoning(held)):
                return
            passing = True
        take(text)

    return sift


def without_reasoning(text: str) -> str:
    """The answer after a leading `<think>` block, as reasoning models write on plain servers."""
    if opening := _OPENING.match(text):
        return text.partition(f"</{opening[1]}>")[2].lstrip()
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    before, closing, after = text.partition("\n</think>\n")
    return after.lstrip() if closing and "<think>" not in before else text


def json_values(text: str) -> list[Any]:
    """The JSON values in a reply: all of it, else each balanced span. What was cut short is never completed.

    Prose has brackets too, as in "see [1]". So a list counts only on lines of its own or, failing that, if longest.
    """
    with contextlib.suppress(ValueError, RecursionError):
        return [json.loads(text, strict=False)]
    found = []
    for start, end in itertools.islice(_balanced(text), _CANDIDATES):
        if (value := _read(text[start:end])) is not None:
            alone = _LINE_START.search(text[max(0, start - 200) : start]) and _LINE_END.match(text, end)
            found.append((value, math.inf if alone else end - start))
    best = max((weight for value, weight in found if isinstance(value, list)), default=0)
    return [value for value, weight in found if weight == best or not isinstance(value, list)]


def json_object(text: str) -> dict[str, Any]:
    """The last JSON object in a reply, or `ValueError`."""
    objects = [value for value in json_values(text) if isinstance(value, dict)]
    if not objects:
        raise ValueError("The reply holds no complete JSON object.")
    return dict(as_json(objects[-1]))


def typed(text: str, adapter: TypeAdapter[Any]) -> Any:
    """The reply as the output type, or a `ValueError` that says what to change."""
    problem = "The reply holds no complete JSON value. Reply with JSON only."
    for value in reversed(json_values(text)):
        try:
            if (parsed := adapter.validate_json(json.dumps(value))) is not None:
                return parsed
        except ValidationError as error:
            if isinstance(value, dict) or problem.startswith("The reply"):
                problem = f"The JSON does not fit the schema: {explain(error)}"
    raise ValueError(problem)


def _balanced(text: str) -> Iterator[tuple[int, int]]:
    depth, start, quoted = 0, 0, False
    for match in _TOKENS.finditer(text):
        token = match[0]
        if token == '"':
            quoted = depth > 0 and not quoted
        elif quoted:
            continue
        elif token in "{[":
            start, depth = (start if depth else match.start()), depth + 1
        elif token in "}]" and depth:
            depth -= 1
            if not depth:
                yield start, match.end()


def _read(span: str) -> Any:
    """JSON, JSON5 or a Python literal, or None. Those cover single quotes and trailing commas, and guess nothing."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(span, strict=False)
    if len(span) > _REPAIR_CHARS:
        return None
    import json5

    with contextlib.suppress(ValueError, RecursionError):
        return json5.loads(span, strict=False)
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        # Python warns of an escape that it does not know.
        return None if _ODD_ESCAPE.search(span) else json.loads(json.dumps(ast.literal_eval(span)))
    return None


def without_echoes(text: str, tags: Iterable[str]) -> str:
    """The reply without the prompt's fenced blocks, which small models copy or imitate, and without a lone tag."""
    for tag in tags:
        if f"<{tag}>" in text or f"</{tag}>" in text:
            text = re.sub(rf"<{tag}>(?:(?!<{tag}>).)*?</{tag}>|</?{tag}>", "", text, flags=re.DOTALL).strip()
    return text
