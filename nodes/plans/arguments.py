"""A tool's arguments: those that a model is shown, those that are injected, and what it makes of given ones."""

import functools
import typing
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from langchain_core.tools import BaseTool, InjectedToolArg, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, ValidationError, create_model, field_serializer

from reflectory.nodes.values import as_json

T = TypeVar("T")
_VARIADIC = ("args", "kwargs")  # LangChain makes fields of `*args` and `**kwargs`.


def _kept(fn: Callable[[BaseTool], T]) -> Callable[[BaseTool], T]:
    """A schema takes a millisecond to make, and a tool cannot be a cache's key."""
    known: dict[int, T] = {}

    @functools.wraps(fn)
    def cached(tool: BaseTool) -> T:
        if id(tool) not in known:
            known[id(tool)] = fn(tool)
            weakref.finalize(tool, known.pop, id(tool), None)
        return known[id(tool)]

    return cached


@_kept
def described(tool: BaseTool) -> dict[str, Any]:
    """The tool as a model is shown it: its name, description and parameters."""
    return dict(convert_to_openai_tool(tool)["function"])


def parameters(tool: BaseTool) -> dict[str, Any]:
    return dict(described(tool).get("parameters") or {})


@_kept
def injected(tool: BaseTool) -> frozenset[str]:
    """The arguments that no model may give."""
    fields = () if isinstance(tool, Tool) else getattr(tool.args_schema or tool.get_input_schema(), "model_fields", ())
    fn = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return frozenset({*fields, *injected_by_hint(fn)} - set(tool.args))


def injected_by_hint(fn: Any) -> set[str]:
    def marked(hint: Any) -> bool:
        kind = typing.get_origin(hint) or hint
        kind = kind if isinstance(kind, type) else type(kind)
        return issubclass(kind, InjectedToolArg | ToolRuntime) or any(map(marked, typing.get_args(hint)))

    return {name for name, hint in hints_of(fn).items() if marked(hint)}


def hints_of(fn: Any) -> dict[str, Any]:
    """Its type hints, or none if they cannot be read."""
    try:
        return typing.get_type_hints(fn, include_extras=True)
    except (NameError, TypeError):
        return {}


@_kept
def quiet_schema(tool: BaseTool) -> Any:
    """The tool's `args_schema`, such that injected arguments are never serialized.

    LangChain dumps the arguments only to list their names. A bare `ToolRuntime` stands for one whose context is None,
    so pydantic then warns of any other, and prints it.
    """
    schema = tool.args_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return schema
    if not (names := injected(tool) & schema.model_fields.keys()):
        return schema
    unwritten: Any = field_serializer(*names)(lambda self, value: None)
    return create_model(schema.__name__, __base__=schema, __validators__={"unwritten": unwritten})


def for_tool(tool: BaseTool, args: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain shows a model a field's name, and then takes only its alias. Either is good here."""
    aliases = _aliases(tool)
    return {aliases.get(name, name): value for name, value in args.items() if name not in injected(tool)}


def by_name(tool: BaseTool, args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments under the names that a model is shown."""
    names = {alias: name for name, alias in _aliases(tool).items()}
    return {names.get(name, name): value for name, value in for_tool(tool, args).items()}


def misfit(tool: BaseTool, args: Mapping[str, Any], later: Collection[str] = ()) -> str:
    """Why the tool cannot take these arguments, or nothing. Those in `later` have no value yet."""
    shape, aliases = parameters(tool), _aliases(tool)
    takes = list(shape.get("properties", ()))
    is_open = shape.get("additionalProperties", isinstance(tool.args_schema, dict) and not takes) or "kwargs" in takes
    known = {*takes, *tool.args, *aliases.values(), *injected(tool)}
    if not is_open and (unknown := [name for name in args if name not in known]):
        return f"{tool.name} has no argument {unknown[0]!r}. It takes: {', '.join(takes)}."
    try:
        _validated(tool, args)
    except ValidationError as error:
        excused = {*later, *(aliases.get(name) for name in later), *injected(tool)}
        if wrong := [problem for problem in error.errors() if problem["loc"] and problem["loc"][0] not in excused]:
            return f"argument {'.'.join(map(str, wrong[0]['loc']))!r} of {tool.name}: {wrong[0]['msg']}."
    return ""


def as_read(tool: BaseTool, args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as the tool will get them: converted, through its validators, and with its defaults.

    They stand under the names that a model is shown. Ones that the tool will refuse come back as they were given.
    """
    given = by_name(tool, args)
    if (reader := _reader(tool)) is None:
        return given | {name: value for name, value in _stated_defaults(tool).items() if name not in given}
    try:
        read = dict(reader(for_tool(tool, args)))
    except Exception:
        return given
    shown = [name for name in (*given, *parameters(tool).get("properties", ())) if name in given or name in read]
    return {name: read.get(name, given.get(name)) for name in shown if name in given or name not in _VARIADIC}


def giving(tool: BaseTool, args: Mapping[str, Any], shown: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Arguments from which the tool reads just what was `shown`, as JSON. None if it no longer reads that from any."""
    candidates = (args, filled(tool, args, shown), shown)
    return next((each for each in candidates if as_json(as_read(tool, each)) == shown), None)


def filled(tool: BaseTool, args: Mapping[str, Any], shown: Mapping[str, Any]) -> dict[str, Any]:
    """`args`, and as it was `shown` each default that would now be another, such as a new id."""
    return dict(_filled(args, shown, as_json(as_read(tool, args))))


def _filled(given: Any, shown: Any, read: Any) -> Any:
    if all(isinstance(each, Mapping) for each in (given, shown, read)):
        others = {name: value for name, value in shown.items() if name not in read or read[name] != value}
        return others | {name: _filled(value, shown.get(name), read.get(name)) for name, value in given.items()}
    if all(isinstance(each, list) for each in (given, shown, read)) and len(given) == len(shown) == len(read):
        return list(map(_filled, given, shown, read))
    return given


@_kept
def _reader(tool: BaseTool) -> Callable[[dict[str, Any]], Any] | None:
    """The tool's own validation, less the arguments that are injected later. None if it has only a JSON schema."""
    schema: Any = tool.args_schema or (None if isinstance(tool, Tool) else tool.get_input_schema())
    if not isinstance(schema, type):
        return None
    if not issubclass(schema, BaseModel):
        return schema.parse_obj  # type: ignore[attr-defined,no-any-return]  # A model of pydantic 1.
    later: dict[str, Any] = dict.fromkeys(injected(tool) & schema.model_fields.keys(), (Any, None))
    return (create_model(schema.__name__, __base__=schema, **later) if later else schema).model_validate


def _stated_defaults(tool: BaseTool) -> dict[str, Any]:
    """Those of a JSON schema, as an MCP server states them."""
    fields = tool.args.items() if isinstance(tool.args_schema, dict) else ()
    return {name: field["default"] for name, field in fields if isinstance(field, dict) and "default" in field}


def _validated(tool: BaseTool, args: Mapping[str, Any]) -> None:
    if isinstance(schema := tool.args_schema, type) and issubclass(schema, BaseModel):
        schema.model_validate(for_tool(tool, args))


@_kept
def _aliases(tool: BaseTool) -> dict[str, str]:
    fields = getattr(tool.args_schema, "model_fields", {})
    return {name: field.validation_alias for name, field in fields.items() if isinstance(field.validation_alias, str)}
