"""Reading structure out of a model's reply."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.nodes.records import as_json

_TOKENS = re.compile(r'\\.|["{}\[\]]', re.DOTALL)
_CANDIDATES = 20
_REPAIR_CHARS = 20_000  # Repair is not linear.


def without_reasoning(text: str) -> str:
    """The answer after a leading `<think>` block, as reasoning models write on plain servers."""
    opening = re.match(r"\s*<(think|thinking|reasoning)>", text)
    if opening:
        return text.partition(f"</{opening[1]}>")[2].lstrip()
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    before, closing, after = text.partition("\n</think>\n")
    return after.lstrip() if closing and "<think>" not in before else text


def json_values(text: str) -> Iterator[Any]:
    """The JSON values in a reply: all of it, else each balanced span. What was cut short is never completed."""
    try:
        yield json.loads(text, strict=False)
        return
    except (ValueError, RecursionError):
        pass
    for _, span in zip(range(_CANDIDATES), _balanced(text), strict=False):
        try:
            yield json.loads(span, strict=False)
        except RecursionError:
            continue
        except ValueError:
            if repaired := _repaired(span):
                yield repaired


def json_object(text: str) -> dict[str, Any]:
    """The last JSON object in a reply, or `ValueError`."""
    objects = [value for value in json_values(text) if isinstance(value, dict)]
    if not objects:
        raise ValueError("The reply holds no complete JSON object.")
    return dict(as_json(objects[-1]))


def typed(text: str, adapter: TypeAdapter[Any]) -> Any:
    """The reply as the output type, or a `ValueError` that says what to change."""
    problem = "The reply holds no complete JSON value. Reply with JSON only."
    for value in reversed(list(json_values(text))):
        try:
            if (parsed := adapter.validate_json(json.dumps(value))) is not None:
                return parsed
        except ValidationError as error:
            if isinstance(value, dict) or problem.startswith("The reply"):
                problem = f"The JSON does not fit the schema: {explain(error)}"
    raise ValueError(problem)


def explain(error: ValidationError) -> str:
    problems = error.errors(include_url=False)[:8]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'value'}: {p['msg']}" for p in problems)


def _balanced(text: str) -> Iterator[str]:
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
                yield text[start : match.end()]


def _repaired(span: str) -> Any:
    """Slips such as single quotes or a trailing comma. Brackets in prose are not JSON."""
    if len(span) > _REPAIR_CHARS or not re.match(r"[\[\s]*\{\s*['\"\w]", span):
        return None
    import json_repair

    try:
        return json_repair.loads(span)
    except (ValueError, RecursionError):
        return None


def without_echoes(text: str, tags: Iterable[str]) -> str:
    """The reply without the prompt's fenced blocks, which small models copy or imitate, and without a lone tag."""
    for tag in tags:
        if f"<{tag}>" in text or f"</{tag}>" in text:
            text = re.sub(rf"<{tag}>(?:(?!<{tag}>).)*?</{tag}>|</?{tag}>", "", text, flags=re.DOTALL).strip()
    return text
