"""From the user's functions and LangChain tools to the tools of a plan."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from reflectory.ledger.errors import UsageError
from reflectory.nodes import plan_format
from reflectory.nodes.effects import is_async


def named_tools(given: Iterable[Any]) -> dict[str, BaseTool]:
    tools: dict[str, BaseTool] = {}
    for tool in map(_as_tool, given):
        if tools.setdefault(tool.name, tool) is not tool:
            raise UsageError(f"Two tools are named {tool.name!r}. Give each its own name.")
    return tools


def _as_tool(given: Any) -> BaseTool:
    if not isinstance(given, BaseTool) and (not callable(given) or inspect.isclass(given)):
        raise UsageError(f"A tool is a function or a LangChain tool, not {given!r}.")
    try:
        tool = _raising(given) if isinstance(given, BaseTool) else _from_function(given)
        plan_format.signature(tool)
    except UsageError:
        raise
    except Exception as error:
        name = getattr(given, "name", None) or getattr(given, "__name__", given)
        raise UsageError(
            f"The arguments of the tool {name} cannot be described to a model ({str(error).splitlines()[0]}). "
            "Annotate them with JSON types or pydantic models."
        ) from error
    return tool


def _raising(tool: BaseTool) -> BaseTool:
    """A tool that turns its errors into text would make a failed step look like a finished one."""
    if not (tool.handle_tool_error or tool.handle_validation_error):
        return tool
    return tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})


def _from_function(fn: Any) -> BaseTool:
    inner = fn.func if isinstance(fn, functools.partial) else fn
    name = getattr(inner, "__name__", type(inner).__name__)
    if name == "<lambda>":
        raise UsageError("A lambda has no name for the planner to use. Define the tool with def.")
    description = inspect.getdoc(inner) or name.replace("_", " ")
    plain = fn if inspect.isfunction(fn) or inspect.ismethod(fn) else _as_function(fn, name)
    sync, coroutine = (None, plain) if is_async(plain) else (plain, None)
    return StructuredTool.from_function(sync, coroutine, name=name, description=description)


def _as_function(fn: Any, name: str) -> Any:
    """A partial or a callable object as a function, without the arguments that the partial has fixed."""

    def call(**args: Any) -> Any:
        return fn(**args)

    async def acall(**args: Any) -> Any:
        return await fn(**args)

    signature, fixed = inspect.signature(fn, eval_str=True), getattr(fn, "keywords", {})
    free = [parameter for parameter in signature.parameters.values() if parameter.name not in fixed]
    made: Any = acall if is_async(fn) else call
    made.__name__, made.__signature__ = name, signature.replace(parameters=free)
    made.__annotations__ = {each.name: Any if each.annotation is each.empty else each.annotation for each in free}
    return made
