"""`read_only`: the mark of a tool that changes nothing, and so need not be weighed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from langchain_core.tools import BaseTool

from reflectory.ledger.errors import UsageError
from reflectory.nodes.runtime.jobs import is_async
from reflectory.nodes.tools.signatures import standing_for

Tool = TypeVar("Tool", bound=Callable[..., Any] | BaseTool)
HINT = "readOnlyHint"
"""MCP's name for the mark. A LangChain tool has it in its metadata, and a function as an attribute."""


def read_only(tool: Tool) -> Tool:
    """Mark a function or LangChain tool as a look-up, which `max_error` neither weighs nor holds back.

    It is also a decorator. It returns a copy, and the mark is your word: nothing checks that the tool changes nothing.
    An MCP tool whose server calls it read-only needs no mark. Guards and `approve=` still apply.
    """
    given: Any = tool
    if isinstance(given, BaseTool):
        marked: Any = given.model_copy(update={"metadata": {**(given.metadata or {}), HINT: True}})
    elif callable(given) and not inspect.isclass(given):
        marked = _copy_of(given)
        setattr(marked, HINT, True)
    else:
        raise UsageError(f"read_only takes a function or a LangChain tool, not {tool!r}.")
    copy: Tool = marked
    return copy


def is_read_only(tool: BaseTool | None) -> bool:
    if tool is None:
        return False
    functions = (getattr(tool, name, None) for name in ("func", "coroutine"))
    return says_read_only(tool.metadata) or any(getattr(fn, HINT, None) is True for fn in functions)


def says_read_only(metadata: Mapping[str, Any] | None) -> bool:
    """LangChain's two adapters for MCP keep a server's hint in different places."""
    served = (metadata or {}).get("mcp")
    hints = served.get("tool", {}).get("annotations", {}) if isinstance(served, Mapping) else metadata or {}
    return hints.get(HINT) is True or hints.get("read_only_hint") is True


def _copy_of(fn: Callable[..., Any]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await fn(*args, **kwargs)

    copy = acall if is_async(fn) else call
    is_function = inspect.isroutine(fn) and not isinstance(fn, functools.partial)
    return functools.wraps(fn)(copy) if is_function else standing_for(fn, copy)
