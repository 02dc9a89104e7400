"""Checks that an answer is JSON, and that it fits a JSON Schema."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any, NoReturn

from pydantic import BaseModel

from reflectory.checks.making import PASS, fail, preset
from reflectory.checks.reading import as_text, blocks, excerpt
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.checks import Check, CheckError, Verdict

_MOST_ERRORS = 5


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value; use a number or null")


def _parsed(output: Any, allow_fence: bool) -> Any:
    """The value, or a failing `Verdict`. Nothing is repaired, so a pass means that the caller can parse it too."""
    text = as_text(output).strip()
    if text.startswith("```") and len(found := blocks(text)) == 1:
        if not allow_fence:
            return fail("Remove the ``` lines. Reply with the JSON alone.", 1)
        text = found[0].text
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        if error.pos == 0 or error.msg == "Extra data":
            return fail("Reply with one JSON value alone, with no text or ``` before or after it.")
        if error.pos >= len(text):
            return fail("The JSON stops before it is complete. Close every { and [.")
        near = excerpt(text[max(0, error.pos - 25) : error.pos + 25])
        return fail(f"The JSON is invalid at line {error.lineno}, near `{near}`: {error.msg}. Correct it.")
    except ValueError as error:
        return fail(f"The JSON is invalid: {excerpt(str(error), 100)}.")
    except RecursionError:
        return fail("The JSON is nested too deeply. Flatten it.")


@preset
def is_json(*, allow_fence: bool = False) -> Check:
    """The answer is JSON that `json.loads` reads as it stands, or with `allow_fence=True` inside one code fence."""

    def parses(output: Any) -> Verdict:
        value = _parsed(output, allow_fence)
        return value if isinstance(value, Verdict) else PASS

    return Check(parses, "is_json", f"Reply with JSON only{'' if allow_fence else ', without a code fence'}.")


def json_schema(schema: Mapping[str, Any] | type[BaseModel], *, allow_fence: bool = False) -> Check:
    """The answer is JSON that fits this JSON Schema, or a pydantic type's. A remote `$ref` is never fetched."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if isinstance(schema, type) and issubclass(schema, BaseModel):
        schema = schema.model_json_schema()
    if not isinstance(schema, Mapping):
        raise UsageError(f"json_schema takes a dict or a pydantic type, not {repr(schema)[:60]}. Load a file first.")
    document = dict(schema)
    kind = jsonschema.validators.validator_for(document, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(document)
        shown = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    except jsonschema.SchemaError as error:
        raise UsageError(f"The JSON Schema is invalid at {error.json_path}: {error.message}. Mend it.") from None
    except TypeError as error:
        raise UsageError(f"The JSON Schema is not JSON ({error}). Use plain dicts, lists and values.") from None

    def fits(output: Any) -> Verdict:
        value = _parsed(output, allow_fence)
        if isinstance(value, Verdict):
            return value
        validator = kind(document, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
        try:
            errors = list(islice(validator.iter_errors(value), _MOST_ERRORS))
        except Unresolvable as error:
            raise CheckError(f"The schema's $ref cannot be resolved ({error.ref}). Copy it into $defs.") from None
        except RecursionError:
            return fail("The JSON is nested too deeply. Flatten it.")
        except OverflowError:
            return fail("A number in the JSON is too large. Use a smaller one.")
        if not errors:
            return PASS
        nearest = [jsonschema.exceptions.best_match([error]) for error in errors]
        problems = [f"At {excerpt(error.json_path, 100)}: {_shortened(error.message)}." for error in nearest]
        return fail(f"Correct the JSON. {' '.join(problems)}", 1 / len(errors))

    return Check(
        fits, "json_schema", f"{is_json(allow_fence=allow_fence).requirement} It must fit this schema: {shown}"
    )


def _shortened(message: str) -> str:
    """A message quotes the whole value first, and ends with the rule."""
    return message if len(message) <= 300 else f"{message[:80]} … {message[-200:]}"
