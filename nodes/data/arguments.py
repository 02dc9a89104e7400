"""A tool's arguments: those that a model is shown, those that are injected, and whether given ones fit."""

import functools
import typing
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from langchain_core.tools import BaseTool, InjectedToolArg, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, ValidationError

T = TypeVar("T")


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

    try:
        return {name for name, hint in typing.get_type_hints(fn, include_extras=True).items() if marked(hint)}
    except (NameError, TypeError):
        return set()


def for_tool(tool: BaseTool, args: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain shows a model a field's name, and then takes only its alias. Either is good here."""
    aliases = _aliases(tool)
    return {aliases.get(name, name): value for name, value in args.items() if name not in injected(tool)}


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
    """The arguments under the names that a model is shown, with numbers and switches as the tool will read them."""
    names = {alias: name for name, alias in _aliases(tool).items()}
    given = {names.get(name, name): value for name, value in for_tool(tool, args).items()}
    try:
        read = dict(tool.tool_call_schema.model_validate(given))  # type: ignore[union-attr]
    except Exception:  # It has a JSON schema, or it will refuse them itself.
        return given
    return {name: _coerced(value, read.get(name)) for name, value in given.items()}


def _coerced(given: Any, read: Any) -> Any:
    read = dict(read) if isinstance(read, BaseModel) else read
    if isinstance(given, dict) and isinstance(read, dict):
        return {name: _coerced(value, read.get(name)) for name, value in given.items()}
    if isinstance(given, list) and isinstance(read, list | tuple) and len(given) == len(read):
        return list(map(_coerced, given, read))
    return read if type(read) in (int, float, bool) else given


def _validated(tool: BaseTool, args: Mapping[str, Any]) -> None:
    if isinstance(schema := tool.args_schema, type) and issubclass(schema, BaseModel):
        schema.model_validate(for_tool(tool, args))


@_kept
def _aliases(tool: BaseTool) -> dict[str, str]:
    fields = getattr(tool.args_schema, "model_fields", {})
    return {name: field.validation_alias for name, field in fields.items() if isinstance(field.validation_alias, str)}
