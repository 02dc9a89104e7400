"""Running any tool that LangGraph's `ToolNode` runs, as a call for the drivers."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command

from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.llm.messages import as_messages, content_of, restored
from reflectory.nodes.options.validation import listed
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.errors import CommandError
from reflectory.nodes.runtime.jobs import Call
from reflectory.nodes.runtime.run import Run


def invocation(tool: BaseTool, args: Mapping[str, Any], call_id: str, state: Callable[[], Any]) -> Call:
    """`state` gives what a tool gets as the graph's state. The result stays the object that the tool returned."""
    given, injected = arguments.for_tool(tool, args), arguments.injected(tool)
    # LangChain takes arguments with this "type" for a whole call.
    as_message = bool(injected) or tool.response_format != "content" or given.get("type") == "tool_call"
    returned: list[Any] = []
    called = _recording(tool, returned) if as_message else tool

    def prepared() -> tuple[Any, RunnableConfig | None]:
        call = {"type": "tool_call", "name": tool.name, "id": call_id, "args": given}
        return _injected(tool, call, injected, state()) if as_message else (given, None)

    def invoke() -> Any:
        try:
            return _as_returned(tool, called.invoke(*prepared()), returned)
        except NotImplementedError:
            if hasattr(tool, "func") or type(tool)._arun is BaseTool._arun:
                raise
            return ainvoke()  # A class with only `_arun`. The driver awaits this.

    async def ainvoke() -> Any:
        return _as_returned(tool, await called.ainvoke(*prepared()), returned)

    # `ainvoke` would run a sync function in the loop's small pool, where many runs queue.
    return Call(invoke if getattr(tool, "func", True) else None, ainvoke if getattr(tool, "coroutine", True) else None)


def state_for(run: Run, done: Sequence[StepResult]) -> Any:
    """What a tool or a check gets as the state: the host's, or else the run's conversation, task and sources."""
    if host := run.live.host_state:
        return host.after(done, run.config)
    state = run.state
    asked = HumanMessage(content_of(state.task, state.request.attachments))
    said = [*map(restored, state.request.history), asked, *as_messages(done)]
    return {"messages": said, "task": state.task, "context": list(state.context)}


def applied(output: Any, run: Run) -> tuple[Any, str]:
    """A `Command` as its tool message, and its update for the host's state. A run has no node for it to go to."""
    parts = output if isinstance(output, list) and any(isinstance(each, Command) for each in output) else [output]
    if not any(isinstance(each, Command) for each in parts):
        return output, ""
    host = run.live.host_state
    updates: dict[str, Any] = {}
    messages, refused = [each for each in parts if not isinstance(each, Command)], []
    for command in (each for each in parts if isinstance(each, Command)):
        update = dict(command.update) if isinstance(command.update, Mapping) else {"messages": command.update}
        messages += convert_to_messages(listed(update.pop("messages", None)))
        refused += [f"updates {name!r}" for name in update if not host or name in updates]
        updates |= update
        refused += [
            f"has {name}={value!r}" for name in ("goto", "graph", "resume") if (value := getattr(command, name))
        ]
    if host and updates and not messages:
        messages.append(ToolMessage(f"Updated {', '.join(updates)}.", tool_call_id=""))
    if not (len(messages) == 1 and isinstance(messages[0], ToolMessage)):
        refused.append("adds other messages than one ToolMessage")
    if refused:
        raise CommandError(
            f"the tool ran, and returned a Command that {' and '.join(refused)}, which an Agent cannot apply. "
            "Return a value. An update reaches a graph's state through as_node, or through ReflectionMiddleware."
        )
    return messages[0], host.packed(updates, run.config) if host and updates else ""


def _injected(tool: BaseTool, call: dict[str, Any], names: frozenset[str], own: Any) -> tuple[Any, RunnableConfig]:
    """`ToolNode` fills in the injected arguments, and hands the call to a stand-in.

    It does not run the tool, as its pool of threads would keep a process with a hung tool from ending.
    """
    caught: list[tuple[Any, RunnableConfig]] = []

    def catch(filled: Any, config: RunnableConfig) -> ToolMessage:
        caught.append((filled, config))
        return ToolMessage("", tool_call_id=call["id"])

    stand_in: Any = types.SimpleNamespace(invoke=catch)
    node = ToolNode([tool], handle_tool_errors=False, wrap_tool_call=lambda r, run: run(r.override(tool=stand_in)))
    state = dict(
        own if isinstance(own, Mapping) else vars(own) if hasattr(own, "__dict__") else dataclasses.asdict(own)
    )
    handed = state | {"messages": [*listed(state.get("messages")), AIMessage("", tool_calls=[call])]}
    try:
        node.invoke(handed, ensure_config())
    except KeyError as error:
        raise CommandError(f"the tool wants {error} of the graph's state, which has {', '.join(state)}.") from None
    filled, config = caught[0]
    if not isinstance(own, Mapping):  # `ToolNode` needs `messages`, so it was handed a dict in the object's place.
        filled = filled | {"args": {name: _with_state(value, handed, own) for name, value in filled["args"].items()}}
    context = get_runtime().context
    known = context if isinstance(context, Mapping) else {n: getattr(context, n) for n in names if hasattr(context, n)}
    from_context = {name: known[name] for name in names if name in known}
    # `ToolNode` overwrites any argument that is named `runtime`, even one that is the model's to give.
    return filled | {"args": from_context | filled["args"] | call["args"]}, config


def _with_state(value: Any, handed: dict[str, Any], own: Any) -> Any:
    if isinstance(value, ToolRuntime):
        return dataclasses.replace(value, state=own)
    return own if value is handed else value


def _recording(tool: BaseTool, returned: list[Any]) -> BaseTool:
    """A copy that adds what the tool returns to `returned`. The message that LangChain makes has only its print."""

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        returned.append(value := tool._run(*args, **kwargs))
        return value

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        returned.append(value := await tool._arun(*args, **kwargs))
        return value

    return tool.model_copy(update={"_run": run, "_arun": arun, "args_schema": arguments.quiet_schema(tool)})


def _as_returned(tool: BaseTool, output: Any, returned: Sequence[Any]) -> Any:
    if not (returned and isinstance(output, ToolMessage)):
        return output
    if tool.response_format == "content":
        return returned[-1]
    content = returned[-1][0]
    return output if content is output else output.model_copy(update={"content": content})
