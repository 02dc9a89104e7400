"""From the user's functions and LangChain tools to the tools of a plan, and to the rules about their calls."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_type_hints

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, BaseRunManager
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, ConfigDict, create_model

from reflectory.ledger.errors import UsageError
from reflectory.nodes.checks.protocol import Check, check, parameters_of
from reflectory.nodes.options.validation import listed
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.jobs import is_async
from reflectory.nodes.tools.read_only import HINT
from reflectory.nodes.tools.signatures import inner_of, name_of, standing_for
from reflectory.nodes.workers import plan_format

_RESERVED = ("config", "self", "args", "kwargs")
_CALLBACKS = ("callbacks", "run_manager")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def named_tools(given: Iterable[Any]) -> dict[str, BaseTool]:
    tools: dict[str, BaseTool] = {}
    for tool in map(_as_tool, given):
        if tools.setdefault(tool.name, tool) is not tool:
            raise UsageError(f"Two tools are named {tool.name!r}. Give each its own name.")
    return tools


def as_guards(given: Any) -> list[Check]:
    return [_of_a_call(fn, "A guard") for fn in listed(given)]


def approval_rules(given: Any) -> dict[str, Check | bool]:
    """By tool: True, False, or the check that says whether a call needs approval."""
    rules: dict[str, Check | bool] = {}
    for tool, rule in given.items() if isinstance(given, Mapping) else ((tool, True) for tool in listed(given)):
        if not isinstance(tool, str | BaseTool) and not callable(tool):
            raise UsageError(f'approve= takes the names of tools, as in approve=["refund"], not {tool!r}.')
        name = tool if isinstance(tool, str) else tool.name if isinstance(tool, BaseTool) else name_of(tool)
        rules[name] = rule if isinstance(rule, bool) else _of_a_call(rule, f"The rule for approving {name}")
    return rules


def _of_a_call(fn: Any, what: str) -> Check:
    if not callable(fn):
        raise UsageError(f'{what} is a function of a call, such as lambda call: call.args["cents"] > 5000, not {fn!r}.')
    return check(fn)


def _as_tool(given: Any) -> BaseTool:
    if not isinstance(given, BaseTool) and (not callable(given) or inspect.isclass(given)):
        raise UsageError(f"A tool is a function or a LangChain tool, not {given!r}.")
    try:
        tool = _raising(given) if isinstance(given, BaseTool) else _from_function(given)
        plan_format.signature(tool)
        _require_its_arguments(tool)
    except UsageError:
        raise
    except Exception as error:
        name = getattr(given, "name", None) or getattr(given, "__name__", given)
        raise UsageError(
            f"The arguments of the tool {name} cannot be described to a model ({str(error).splitlines()[0]}). "
            "Annotate them with JSON types or pydantic models."
        ) from error
    return tool


def _require_its_arguments(tool: BaseTool) -> None:
    """Refuse a tool with an argument that a model could never get through to it."""
    if not isinstance(tool, StructuredTool | _Verbatim):
        return
    fn, shown = tool.func or tool.coroutine, arguments.parameters(tool).get("properties", {})
    hints, taken = arguments.hints_of(fn), parameters_of(fn)
    lost = list(arguments.injected_by_hint(fn) & shown.keys())  # As `runtime` is, by LangChain's adapter for MCP.
    # No schema can have a field whose name begins with an underscore.
    needed = [name for name, each in taken.items() if each.default is each.empty and each.kind not in _VARIADIC]
    lost += [name for name in needed if name.startswith("_") and name not in {*shown, *arguments.injected(tool)}]
    if isinstance(tool, StructuredTool):
        lost += [name for name in ("config", "run_manager", "self") if name in shown]
        lost += [name for name in ("args", "kwargs") if f"v__{name}" in shown]
        lost += [name for name in _CALLBACKS if hints.get(name, Any) is not Any and not _is_callbacks(hints[name])]
    if lost:
        raise UsageError(
            f"LangChain never passes a model's argument `{lost[0]}` on to the tool {tool.name}. "
            "Rename the argument, or leave the tool out."
        )


def _raising(tool: BaseTool) -> BaseTool:
    """A tool that turns its errors into text would make a failed step look like a finished one."""
    if not (tool.handle_tool_error or tool.handle_validation_error):
        return tool
    return tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})


def _from_function(fn: Any) -> BaseTool:
    if (name := name_of(fn)) == "<lambda>":
        raise UsageError("A lambda has no name for the planner to use. Define the tool with def.")
    description = inspect.getdoc(inner_of(fn)) or name.replace("_", " ")
    plain = fn if inspect.isfunction(fn) or inspect.ismethod(fn) else _as_function(fn)
    sync, coroutine = (None, plain) if is_async(plain) else (plain, None)
    about: dict[str, Any] = {"name": name, "description": description}
    about |= {"metadata": {HINT: True}} if getattr(inner_of(fn), HINT, None) is True else {}
    if _has_reserved_names(plain):
        return _Verbatim(args_schema=_schema(plain), func=sync, coroutine=coroutine, **about)
    return StructuredTool.from_function(sync, coroutine, **about)


def _has_reserved_names(fn: Any) -> bool:
    """Whether it has an argument of the model's that LangChain's own tools would rename, swallow or fill in."""
    hints = get_type_hints(fn)

    def is_reserved(each: inspect.Parameter) -> bool:
        if each.name in _CALLBACKS:  # A bare `callbacks=None` is how LangChain's manual asks for them.
            return not (_is_callbacks(hints[each.name]) if each.name in hints else each.default is None)
        return each.name in _RESERVED and not _is_config(hints.get(each.name))

    return any(each.kind in _VARIADIC or is_reserved(each) for each in parameters_of(fn).values())


def _is_callbacks(hint: Any) -> bool:
    is_class = isinstance(hint, type) and issubclass(hint, BaseCallbackManager | BaseCallbackHandler | BaseRunManager)
    return is_class or any(map(_is_callbacks, get_args(hint)))


def _is_config(hint: Any) -> bool:
    return RunnableConfig in (hint, *get_args(hint))


def _schema(fn: Any) -> type[BaseModel]:
    hints = get_type_hints(fn, include_extras=True)
    fields: dict[str, Any] = {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in parameters_of(fn).values()
        if each.kind not in _VARIADIC and not _is_config(hints.get(each.name))
    }
    return create_model(fn.__name__, __config__=ConfigDict(arbitrary_types_allowed=True), **fields)


class _Verbatim(BaseTool):
    """A function with arguments that LangChain's own tools would rename or swallow."""

    func: Any
    coroutine: Any

    def _run(self, /, **args: Any) -> Any:
        return self._call(self.func, args)

    async def _arun(self, /, **args: Any) -> Any:
        return await self._call(self.coroutine, args)

    def _call(self, fn: Any, args: dict[str, Any]) -> Any:
        return fn(**args, **{name: ensure_config() for name, hint in get_type_hints(fn).items() if _is_config(hint)})


def _as_function(fn: Any) -> Any:
    def call(**args: Any) -> Any:
        return fn(**args)

    async def acall(**args: Any) -> Any:
        return await fn(**args)

    return standing_for(fn, acall if is_async(fn) else call)
