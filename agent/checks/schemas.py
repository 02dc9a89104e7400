"""Checks that an answer is JSON, and that it fits a JSON Schema."""

import functools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from itertools import islice, product
from typing import Any

from pydantic import BaseModel, ValidationError

from reflectory.checks.making import PASS, fail, preset
from reflectory.checks.reading import as_text, blocks, excerpt
from reflectory.ledger.errors import UsageError
from reflectory.ledger.switches import require_switches
from reflectory.ledger.text import clip
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict
from reflectory.nodes.values import explain

_MOST_ERRORS = 5
_TOO_DEEP = "The JSON is nested too deeply. Flatten it."
_JSON_SPACE = " \t\n\r"  # Python's `strip` takes more, such as a no-break space, on which a parser fails.
_DURATION = r"-?P(?=.)(?:\d+[YMWD])*(?:T(?:\d+(?:\.\d+)?[HMS])+)?"
_READ_BY_PYDANTIC = ("date-time", "time", "uri")


def _finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise ValueError(f"{written} is not a JSON value; use a number or null")
    return number


def _judged(output: Any, allow_fence: bool, judge: Callable[[Any], Verdict] = lambda _: PASS) -> Verdict:
    """`judge` gets the parsed value. Nothing is repaired, so a pass means that the caller can parse it too."""
    text = as_text(output).strip(_JSON_SPACE)
    if text.startswith("```") and len(found := blocks(text)) == 1:
        if not allow_fence:
            return fail("Remove the ``` lines. Reply with the JSON alone.", 1)
        text = found[0].text
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except json.JSONDecodeError as error:
        if (sign := text[error.pos : error.pos + 1]) not in _JSON_SPACE and not sign.isprintable():
            return fail(f"The JSON has the invisible character U+{ord(sign):04X} at line {error.lineno}. Remove it.")
        if error.pos == 0 or error.msg == "Extra data":
            return fail("Reply with one JSON value alone, with no text or ``` before or after it.")
        if error.pos >= len(text):
            return fail("The JSON stops before it is complete. Close every { and [.")
        near = excerpt(text[max(0, error.pos - 25) : error.pos + 25])
        return fail(f"The JSON is invalid at line {error.lineno}, near `{near}`: {error.msg}. Correct it.")
    except (ValueError, RecursionError) as error:
        return fail(f"The JSON is invalid: {excerpt(str(error), 100)}." if isinstance(error, ValueError) else _TOO_DEEP)
    return judge(value)


@preset
def is_json(*, allow_fence: bool = False) -> Check:
    """The answer is JSON that `json.loads` reads as it stands, or with `allow_fence=True` inside one code fence."""
    require_switches(allow_fence=allow_fence)
    requirement = f"Reply with JSON only{'' if allow_fence else ', without a code fence'}."
    return Check(lambda output: _judged(output, allow_fence), "is_json", requirement)


def json_schema(schema: Mapping[str, Any] | bool | type[BaseModel], *, allow_fence: bool = False) -> Check:
    """The answer is JSON that fits this JSON Schema, or a pydantic type. A remote `$ref` is never fetched."""
    import jsonschema
    import regex
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    model = schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
    document: Any = model.model_json_schema() if model else dict(schema) if isinstance(schema, Mapping) else schema
    if not isinstance(document, dict | bool):
        raise UsageError(f"json_schema takes a dict or a pydantic type, not {repr(schema)[:60]}. Load a file first.")
    draft: Any = jsonschema.validators.validator_for(document, default=jsonschema.Draft202012Validator)
    # A pydantic type reads its own times, which need no zone.
    formats = jsonschema.FormatChecker(set(draft.FORMAT_CHECKER.checkers) - set(_READ_BY_PYDANTIC if model else ()))
    formats.checks("regex", regex.error)(lambda text: not isinstance(text, str) or bool(regex.compile(text)))
    formats.checks("duration")(lambda text: not isinstance(text, str) or bool(regex.fullmatch(_DURATION, text)))
    try:
        draft.check_schema(document, format_checker=formats)
        shown = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    except jsonschema.SchemaError as error:
        raise UsageError(f"The JSON Schema is invalid at {error.json_path}: {error.message}. Mend it.") from None
    except TypeError as error:
        raise UsageError(f"The JSON Schema is not JSON ({error}). Use plain dicts, lists and values.") from None
    if isinstance(document, dict):
        document.pop("$schema", None)  # Or a $ref to the root would bring back the draft's own keywords.

    def fits(value: Any) -> Verdict:
        validator = _mended(draft)(document, registry=Registry(), format_checker=formats)
        try:
            errors = list(islice(validator.iter_errors(value), _MOST_ERRORS))
            if model and not errors:
                model.model_validate_json(json.dumps(value))
        except ValidationError as error:
            return fail(f"Correct the JSON. At {explain(error)}.", 1 / error.error_count())
        except Unresolvable as error:
            raise CheckError(f"The schema's $ref cannot be resolved ({error.ref}). Copy it into $defs.") from None
        except RecursionError:
            return fail(_TOO_DEEP)
        nearest = [jsonschema.exceptions.best_match([error]) for error in errors]
        problems = [f"At {excerpt(error.json_path, 100)}: {clip(error.message, 300)}." for error in nearest]
        return fail(f"Correct the JSON. {' '.join(problems)}", 1 / len(errors)) if errors else PASS

    requirement = f"{is_json(allow_fence=allow_fence).requirement} It must fit this schema: {shown}"
    return Check(lambda output: _judged(output, allow_fence, fits), "json_schema", requirement)


@functools.cache
def _mended(draft: Any) -> Any:
    """The draft with decimal arithmetic, and with patterns that know classes such as \\p{Letter}."""
    import jsonschema
    import regex

    def found(pattern: str, text: str) -> bool:
        return bool(regex.search(regex.sub(r"(?<!\\)\$\Z", r"\\Z", pattern), text))  # `$` allows no last line break.

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not found(wanted, value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    def multiple(validator: Any, unit: float, value: Any, schema: Any) -> Iterator[Exception]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(unit)):
            yield jsonschema.ValidationError(f"{value!r} is not a multiple of {unit}")

    def by_name(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Exception]:
        for key, each in product(value if isinstance(value, dict) else (), patterns):
            yield from validator.descend(value[key], patterns[each], key, each) if found(each, key) else ()

    def others(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        pairs = product(value if isinstance(value, dict) else (), schema.get("patternProperties", ()))
        named = {key: True for key, each in pairs if found(each, key)} | schema.get("properties", {})
        return draft.VALIDATORS["additionalProperties"](validator, rule, value, {"properties": named})

    mended = {"pattern": pattern, "multipleOf": multiple, "patternProperties": by_name, "additionalProperties": others}
    return jsonschema.validators.extend(draft, mended)  # type: ignore[no-untyped-call, unused-ignore]
