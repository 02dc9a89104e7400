"""The kinds of value that options take, as pydantic types, and the error for a value that does not fit.

One type serves an argument and a setting. A setting is `written`: variables and YAML give text, which is read first.
"""

import functools
import itertools
import json
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NoReturn

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
)

from reflectory.ledger.errors import UsageError
from reflectory.nodes.tables import is_table
from reflectory.nodes.values import well_formed

_MOST_ITEMS = 1_000_000
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_adapter = functools.cache(TypeAdapter)


class _MisfitError(ValueError):
    """Carries what is wanted, the value and the next move through pydantic."""


def checked(kind: Any, value: Any, place: str, *, written: bool = False) -> Any:
    """The value as its kind. `place` says where the user gave it."""
    try:
        return _adapter(kind).validate_python(value, context=written)
    except ValidationError as error:
        refuse(error, lambda _: place)


def refuse(error: ValidationError, place_of: Callable[[str], str]) -> NoReturn:
    """Raise pydantic's first complaint as a `UsageError`. `place_of` says where the user gave a field."""
    problem = error.errors()[0]
    if not isinstance(cause := problem["ctx"]["error"], _MisfitError):
        raise cause from cause.__cause__
    wanted, value, advice = cause.args
    place = place_of(str(next(iter(problem["loc"]), "")))
    # A URL may hold a password, and a mapping or an object may hold anything.
    plain = (
        isinstance(value, str | numbers.Number | None) or getattr(value, "shape", None) == ()
    ) and "://" not in str(value)
    shown = repr(value)[:80] if plain and "api_key" not in place.lower() else f"this {type(value).__name__}"
    raise UsageError(f"{place} takes {wanted}, not {shown}. {advice}") from None


def takes(wanted: str, advice: str = "Correct or remove it.", *, read: Callable[[Any], Any] | None = None) -> Any:
    """The last part of every kind: how to describe it to the user, and how to `read` it from a setting."""

    def validate(value: Any, handler: Callable[[Any], Any], info: ValidationInfo) -> Any:
        try:
            if not info.context:
                return handler(value)
            given = value.strip() if isinstance(value, str) else value
            return handler(read(given) if read else given)
        except ValidationError as error:
            problem = error.errors()[0]
            if isinstance(cause := problem.get("ctx", {}).get("error"), UsageError):
                raise
            if isinstance(cause, _MisfitError):  # A kind inside this one has already found the wrong part.
                raise _MisfitError(wanted, cause.args[1], advice) from None
            is_item = any(isinstance(part, int) for part in problem["loc"])
            raise _MisfitError(wanted, problem["input"] if is_item else value, advice) from None
        except (ValueError, OverflowError):
            raise _MisfitError(wanted, value, advice) from None

    return WrapValidator(validate)


def only(allows: Callable[[Any], object]) -> Callable[[Any], Any]:
    """A validator from a test."""

    def validate(value: Any) -> Any:
        if not allows(value):
            raise ValueError
        return value

    return validate


def listed(value: Any) -> list[Any]:
    """One item given alone counts as a list of one."""
    if value is None:
        return []
    if type(value) is list and len(value) <= _MOST_ITEMS:  # The usual case, and on the path of every run.
        return value.copy()
    alone = isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump") or not isinstance(value, Iterable)
    items = [value] if alone or is_table(value) else list(itertools.islice(value, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise UsageError(f"This {type(value).__name__} has more than the limit of {_MOST_ITEMS:,} items. Pass fewer.")
    return items


def read_switch(value: Any) -> Any:
    return _SWITCHES.get(str(value).lower(), value)


def read_word(value: Any) -> Any:
    return read_switch(str(value).lower())


def read_number(value: Any) -> Any:
    number = float(value) if isinstance(value, str) else value
    return int(number) if isinstance(number, float) and number.is_integer() else number


def read_list(value: Any, separator: str = ",") -> Any:
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [item for item in value.split(separator) if item.strip()]


def _read_rates(value: Any) -> Any:
    value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    return {key: read_number(each) for key, each in value.items()} if isinstance(value, Mapping) else read_number(value)


def _error_rates(value: Any) -> Any:
    if not (isinstance(value, Mapping) and value):
        return _adapter(ErrorRate).validate_python(value)
    return _adapter(dict[Label, ErrorRate]).validate_python(dict(value))


# Pydantic alone would take True, "1" and Decimal for numbers, or else refuse 2.0 and NumPy's integers.
REAL = BeforeValidator(only(lambda value: isinstance(value, numbers.Real) and not isinstance(value, bool)))
LISTED = BeforeValidator(listed)

_Filled = Annotated[StrictStr, AfterValidator(only(str.strip))]
Text = Annotated[_Filled, takes("text")]
Texts = Annotated[list[Text], LISTED, takes('a list of texts, such as ["one", "two"]', read=read_list)]
Label = Annotated[_Filled, AfterValidator(only(str.isprintable)), takes("one line of text that is not empty")]
Switch = Annotated[StrictBool, takes("true or false", read=read_switch)]
Count = Annotated[int, Field(ge=1, lt=10**18), REAL, takes("a whole number from 1 up", read=read_number)]
Seconds = Annotated[float, Field(gt=0, lt=1e18), REAL, takes("a finite number of seconds above 0", read=read_number)]
Fraction = Annotated[float, Field(ge=0, le=1), REAL, takes("a number from 0 to 1", read=read_number)]
ErrorRate = Annotated[
    float, Field(gt=0, lt=1), REAL, takes("a share above 0 and below 1, such as 0.05", read=read_number)
]
ErrorRates = Annotated[
    Any,
    BeforeValidator(_error_rates),
    takes(
        'a share above 0 and below 1, such as 0.05, or a mapping such as {"refund": 0.01, "*": 0.05}', read=_read_rates
    ),
]
Style = Annotated[Literal["concise", "comprehensive"], takes("concise or comprehensive", read=read_word)]
OnGiveUp = Annotated[Literal["best", "raise", "ask"], takes("best, raise or ask", read=read_word)]
Criteria = Annotated[
    list[Annotated[_Filled, AfterValidator(lambda text: well_formed(" ".join(text.split())))]],
    LISTED,
    takes("a list of texts for the judge", "Functions go in checks=.", read=lambda value: read_list(value, "\n")),
]


def as_label(place: str, value: Any) -> str | None:
    return None if value is None else str(checked(Label, value, place))
