"""Settings from `REFLECTORY_*` variables and a TOML or YAML file. Importing this loads no LangChain."""

import difflib
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import decoded
from reflectory.nodes.options import validation
from reflectory.nodes.options.limits import Limits, read_prices
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.options.validation import (
    Criteria,
    ErrorRates,
    Fraction,
    OnGiveUp,
    Style,
    Switch,
    Text,
    Texts,
    takes,
)

__all__ = ["Settings", "load_settings"]

_PREFIX = "REFLECTORY_"
_LARGEST_FILE = 2**20
_WORKFLOW = "workflows.reflection."
_SECTIONS = ("limits", "policy", "workflows", "workflows.reflection")
_LINE_START = re.compile(r"^[ \xa0]*+(?:-|[\w.]++[ \xa0]*+[:=])?[ \xa0]*+", re.MULTILINE)
_LOCATIONS = ("ledger", "checkpointer", "prompts")
# These name the file, or belong to the local model.
_OTHER_VARIABLES = ("REFLECTORY_SETTINGS", "REFLECTORY_CACHE", "REFLECTORY_LOCAL_CONTEXT", "REFLECTORY_LOCAL_THREADS")

_Reviewer = Annotated[StrictBool | Text, takes("true, false, always or a model's name", read=validation.read_switch)]
_Plan = Annotated[StrictBool | Literal["auto"], takes("auto, true or false", read=validation.read_word)]
_Prompts = Annotated[
    Text | dict[str, str],
    takes(
        "a folder, or a mapping of prompt names to templates",
        read=lambda value: json.loads(value) if isinstance(value, str) and value.startswith("{") else value,
    ),
]
_Prices = Annotated[
    dict[str, Any],
    AfterValidator(lambda given: read_prices(given, written=True)),
    takes(
        "a mapping of models' names to their prices",
        read=lambda value: json.loads(value) if isinstance(value, str) else value,
    ),
]
_Retries = Annotated[
    int,
    Field(ge=0),
    validation.REAL,
    AfterValidator(lambda retries: retries + 1),
    takes("a whole number from 0 up", read=validation.read_number),
]
_Milliseconds = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    validation.REAL,
    AfterValidator(lambda ms: ms / 1000),
    takes("milliseconds above 0", read=validation.read_number),
]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the environment and the settings file say. A field that neither sets is None.

    The fields are named as the arguments of `Agent`: `model`, `base_url`, `api_key`, `good_endings`, `ledger`,
    `checkpointer`, `name`, `instructions`, `criteria`, `threshold`, `max_error`, `audit`, `strategy`, `judge`,
    `critic`, `fallbacks`, `plan`, `style`, `learn`, `reflection`, `on_give_up`, `limits`, `policy`, `prompts` and
    `prices`. Its `repr` leaves out the key, and passwords in URLs.
    """

    model: Text | None = None
    base_url: Text | None = None
    api_key: Text | None = field(default=None, repr=False)
    good_endings: Texts | None = None
    ledger: Text | None = None
    checkpointer: Text | None = None
    name: Text | None = None
    instructions: Text | None = None
    criteria: Criteria | None = None
    threshold: Fraction | None = None
    max_error: ErrorRates | None = None
    audit: Fraction | None = None
    strategy: Text | None = None
    judge: _Reviewer | None = None
    critic: _Reviewer | None = None
    fallbacks: Texts | None = None
    plan: _Plan | None = None
    style: Style | None = None
    learn: Switch | None = None
    reflection: Switch | None = None
    on_give_up: OnGiveUp | None = None
    limits: dict[str, Any] | None = None
    policy: dict[str, Any] | None = None
    prompts: _Prompts | None = None
    prices: _Prices | None = None

    def __repr__(self) -> str:
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        for name in ("base_url", "ledger", "checkpointer"):
            if isinstance(shown[name], str):
                shown[name] = re.sub(r"(?<=://).*(?=@)|(?<=\?).*", "***", shown[name])
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in shown.items() if value is not None)})"


# Other spellings, each with the key that it stands for.
_WORKFLOW_KEYS = {
    "enabled": ("reflection", Switch),
    "max_retries": ("limits.attempts", _Retries),
    "confidence_threshold": ("threshold", Fraction),
    "criteria": ("criteria", Criteria),
    "timeout_ms": ("limits.reflection_seconds", _Milliseconds),
}
_KEYS: dict[str, tuple[str, Any]] = {
    section + name: (section + name, kind)
    for section, owner in (("", Settings), ("limits.", Limits), ("policy.", Policy))
    for name, kind in owner.__annotations__.items()
    if name not in _SECTIONS
} | {_WORKFLOW + name: meaning for name, meaning in _WORKFLOW_KEYS.items()}


def load_settings(path: str | os.PathLike[str] | None = None, *, environ: Mapping[str, str] | None = None) -> Settings:
    """Read the file at `path`, or else at `REFLECTORY_SETTINGS`, and lay `REFLECTORY_*` over it, key by key.

    With neither, no file is read. Relative locations in a file start from that file's folder.
    """
    environ = os.environ if environ is None else environ
    if path is None:
        path = environ.get("REFLECTORY_SETTINGS", "").strip() or None
    values = {} if path is None else _from_file(path)
    values |= _resolved(_variables(environ))
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return Settings(**nested)


def _resolved(given: Iterator[tuple[str, str, Any]]) -> dict[str, Any]:
    """Checked values by their main key, from the (key, where it stands, value) of one source."""
    values: dict[str, Any] = {}
    places: dict[str, str] = {}
    for key, place, raw in given:
        main, kind = _KEYS[key]
        value = validation.checked(kind, raw, place, written=True)
        if values.setdefault(main, value) != value:
            raise UsageError(f"{places[main]} and {place} both set {main}, differently. Keep one.")
        places[main] = place
    return values


def _variables(environ: Mapping[str, str]) -> Iterator[tuple[str, str, Any]]:
    keys = {_PREFIX + key.upper().replace(".", "_"): key for key in _KEYS}
    keys = {_PREFIX + key.upper().rpartition(".")[2]: key for key in _KEYS if not key.startswith(_WORKFLOW)} | keys
    for name, value in environ.items():
        if not name.startswith(_PREFIX) or name.startswith(_PREFIX + "TEST_") or name in _OTHER_VARIABLES:
            continue
        if not value.strip():
            continue
        short = name.removeprefix(_PREFIX).lower()
        if key := keys.get(name.replace("__", "_")) or (short in _WORKFLOW_KEYS and _WORKFLOW + short):
            yield key, name, value
            continue
        known = [other.removeprefix(_PREFIX).lower() for other in (*keys, *_OTHER_VARIABLES)]
        nearest = _PREFIX + difflib.get_close_matches(short, known, n=1, cutoff=0)[0].upper()
        if difflib.get_close_matches(short, known, cutoff=0.8):
            raise UsageError(f"{name} is not a setting. Did you mean {nearest}?")
        # Not an error: Kubernetes, for one, sets REFLECTORY_PORT for a service of that name.
        warnings.warn(f"{name} is not a setting and is ignored. The nearest is {nearest}.", stacklevel=4)


def _from_file(location: str | os.PathLike[str]) -> dict[str, Any]:
    if not isinstance(location, str | os.PathLike):
        raise UsageError(f"Settings are read from a TOML or YAML file's path, not from a {type(location).__name__}.")
    path = Path(os.path.expanduser(location))
    document = _parsed(path)
    if document is not None and not isinstance(document, dict):
        raise UsageError(f"{path} must hold keys with values, such as `threshold: 0.8`. Check its first line.")
    values = _resolved(_entries(document or {}, "", path))
    for key in _LOCATIONS:
        if isinstance(value := values.get(key), str) and "://" not in value and value != ":memory:":
            values[key] = str(path.absolute().parent / os.path.expanduser(value))
    return values


def _entries(table: dict[Any, Any], prefix: str, path: Path) -> Iterator[tuple[str, str, Any]]:
    for name, value in table.items():
        key = f"{prefix}{name}"
        if key not in _KEYS and key not in _SECTIONS:
            raise UsageError(f"{path} has an unknown key {key[:80]!r}. Did you mean {_nearest(key[:80])!r}?")
        if value is None or value == "":
            continue
        if key in _KEYS:
            yield key, f"{key} in {path}", value
        elif isinstance(value, dict):
            yield from _entries(value, f"{key}.", path)
        else:
            example = next(known for known in _KEYS if known.startswith(key))
            raise UsageError(f"{key} in {path} is a section. Put keys under it, such as {example}.")


def _nearest(key: str) -> str:
    """The likest name wherever it belongs, since keys are misplaced as well as misspelt. A sibling wins a tie."""
    section, _, name = key.lower().rpartition(".")

    def likeness(known: str) -> tuple[float, bool]:
        known_section, _, known_name = known.rpartition(".")
        is_sibling = known_section == section
        return difflib.SequenceMatcher(None, name, known_name).ratio() + 0.1 * is_sibling, is_sibling

    return max((*_KEYS, *_SECTIONS), key=likeness)


def _parsed(path: Path) -> Any:
    parse = {".toml": _toml, ".yaml": _yaml, ".yml": _yaml}.get(path.suffix.lower())
    if parse is None:
        raise UsageError(f"The settings file {path} must be named *.toml, *.yaml or *.yml.")
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"The settings file {path} cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > _LARGEST_FILE:
        raise UsageError(f"The settings file {path} is over 1 MB. Move long prompts to a folder.")
    # Text pasted from a web page has no-break spaces, which look like the spaces that both formats need.
    text = _LINE_START.sub(lambda start: start[0].replace("\xa0", " "), decoded(data, path))
    try:
        return parse(text, path)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a settings file. Check the path.") from None


def _toml(text: str, path: Path) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Mend that line.") from None


def _yaml(text: str, path: Path) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """Keeps scalars as text, so that `no` and `007` stay words, and refuses a key that is given twice."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call, unused-ignore]
            return self.DEFAULT_SCALAR_TAG if tag.endswith((":bool", ":int", ":float", ":timestamp", ":value")) else tag

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise UsageError(f"{path} line {key.start_mark.line + 1} repeats {key.value!r}. Keep one.")
                seen.add(key.value)
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except UsageError:
        raise
    except (yaml.YAMLError, ValueError, KeyError) as error:
        # The parser's own message quotes the line, which may hold a key.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "a bad character or tag")
        place = f" line {mark.line + 1}" if mark else ""
        raise UsageError(f"{path}{place} is not valid YAML: {problem}. Mend that line.") from None
