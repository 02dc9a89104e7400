"""`once`: which calls of a tool count as one, and for how long."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from langchain_core.callbacks import BaseCallbackManager, BaseRunManager
from langchain_core.messages import convert_to_messages
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from reflectory.ledger.digests import mark_key
from reflectory.ledger.errors import UsageError
from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.llm.messages import calls_in, has_unknown_outcome
from reflectory.nodes.options.validation import listed
from reflectory.nodes.parameters import signature_of
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.errors import RefusedCallError
from reflectory.nodes.runtime.jobs import Job, adrive, calling, drive, is_async
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools import keys
from reflectory.nodes.tools.effects import Lasting, at_most_once, shared, traced
from reflectory.nodes.tools.journal import JOURNAL, ONCE, Journal
from reflectory.nodes.tools.keys import Key
from reflectory.nodes.tools.signatures import name_of, standing_for
from reflectory.nodes.tools.traces import digest_of_args, traces_in
from reflectory.nodes.values import as_json, fingerprint

Tool = TypeVar("Tool", bound=Callable[..., Any] | BaseTool)
Per = Literal["scope"] | None
_MARK, _FUNCTIONS = "_acts_once", ("func", "coroutine", "_run", "_arun")


@overload
def once(tool: Tool, *, key: Key = None, per: Per = None) -> Tool: ...
@overload
def once(*, key: Key = None, per: Per = None) -> Callable[[Tool], Tool]: ...
def once(tool: Any = ..., *, key: Key = None, per: Per = None) -> Any:
    """Make a function or LangChain tool take effect at most once, across retries, new plans and crashes.

    It is also a decorator, as `@once` or `@once(key="order_id")`. The intent is stored before the call is made. What
    happens to a second call with the same key depends on the first:

    - If it finished, the second gets its result, in JSON form after a restart. Where that is not kept, as for a call
      inside an earlier turn's executor, it gets a sentence that says so. Other arguments are refused.
    - If it clearly did nothing, the second is made. That is so after `NoEffectError`, a refused connection, or an
      HTTP status of 503 or from 400 to 499 but for 408.
    - After any other exception, a time-out or the process's death, nobody knows. The run stops as `needs_input` until
      a person says whether it `happened`, to `resume` or, for a run with no checkpointer, to `feedback`.

    The promise covers the run with the agents that it calls, the calls in its `history`, and the tasks of its job
    that have the same scope and `runtime_context`. Without a key from the arguments, an earlier turn counts only if
    it had the same arguments, and each task of a job has its own call. Outside a run the tool is called as it is, and
    a thread that you start is outside unless it copies the context.

    Args:
        key: An argument's name, or a function of the arguments, to allow one call for each order, say. Case, spacing
            and a leading `#` do not count, and `1042` is `"1042"`. Two tools of the same name each need a fixed text
            as their key.
        per: With "scope", no run of any agent on this ledger repeats a key within a scope. The keys are kept in the
            ledger, as digests, so give the agent one that lasts. `prune` and `forget` leave them.
    """
    if key is not None and not (isinstance(key, str) or callable(key)):
        raise UsageError(f"once(key=...) takes an argument's name or a function of the arguments, not {key!r}.")
    if per not in (None, "scope"):
        raise UsageError(f'once(per=...) takes "scope", not {per!r}. Leave it out to cover a run, its history and job.')
    if tool is ...:
        return functools.partial(once, key=key, per=per)
    if isinstance(tool, BaseTool):
        return _guard_tool(tool, key, per)
    if not callable(tool):
        raise UsageError(f"once takes a function or a LangChain tool, not {tool!r}.")
    guarded = _guard(tool, name_of(tool), key, per, owner=tool)
    is_function = inspect.isroutine(tool) and not isinstance(tool, functools.partial)  # Python 3.14 counts a partial.
    return guarded if is_function else standing_for(tool, guarded)


def _guard_tool(tool: BaseTool, key: Key, per: Per) -> BaseTool:
    """A copy with its functions guarded or, for a class of the user's, the methods that it defines."""
    functions = {name: fn for name in ("func", "coroutine") if (fn := getattr(tool, name, None))}
    owner, copy = next(iter(functions.values()), tool), tool.model_copy()
    own = [name for name in ("_run", "_arun") if getattr(type(tool), name) is not getattr(BaseTool, name)]
    for name, fn in (functions or {name: getattr(tool, name) for name in own}).items():
        vars(copy)[name] = _guard(fn, tool.name, key, per, owner=owner, tool=tool)
    return copy


def _guard(
    fn: Callable[..., Any], name: str, key: Key, per: Per, *, owner: Any, tool: BaseTool | None = None
) -> Callable[..., Any]:
    """`owner` is what the user wrapped, and `tool` the LangChain tool that `fn` belongs to, if it does."""
    signature = signature_of(fn)
    hidden = {*(arguments.injected(tool) if tool else ()), *arguments.injected_by_hint(fn)}
    is_pair = tool is not None and tool.response_format == "content_and_artifact"

    @functools.cache
    def reader() -> BaseTool:
        return tool or StructuredTool.from_function(guarded, name=name, description=name)

    def in_earlier_turns(
        runs: Sequence[Run], slots: Sequence[str], intent: Effect, named: dict[str, Any]
    ) -> Effect | None:
        """The latest call of an earlier turn that is this one, and that took effect or may have."""
        requests = [run.state.request for run in reversed(runs)]
        said = [message for each in requests for message in (*each.dropped_calls, *each.history, *each.after_task)]
        shown, any_args = in_messages(said, named), keys.is_of_arguments(key, named)
        own = [t for t in traces_in(said) if t["slot"] in slots and (any_args or t["args"] == digest_of_args(intent))]
        if not own or (shown and shown.state == "done"):  # Only a message has what the call returned.
            return shown
        return traced(intent, own[-1]) or shown

    def in_messages(said: Sequence[dict[str, Any]], named: dict[str, Any]) -> Effect | None:
        for args, result in reversed(calls_in(said, name)):
            if result.status == "error" and not has_unknown_outcome(result):
                continue
            earlier = args
            with contextlib.suppress(Exception):  # The function's hints may be none that LangChain can read.
                earlier = arguments.as_read(reader(), args)
            if keys.is_same_call(key, earlier, named):
                value = [result.content, result.artifact] if is_pair else result.content
                state: Any = "begun" if result.status == "error" else "done"
                return Effect(tool=name, args=as_json(earlier), state=state, result=value)
        return None

    def job(journal: Journal, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job[Any]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: dict[str, Any] = {}
        for argument, value in bound.arguments.items():
            spread = signature.parameters[argument].kind is inspect.Parameter.VAR_KEYWORD
            named |= value if spread else {} if _is_injected(argument, value) else {argument: value}
        named = {argument: value for argument, value in named.items() if argument not in hidden}
        keeper, slots = journal.keeper, [ONCE + fingerprint(name, form) for form in keys.forms(key, named)]
        slot = next((slot for slot in slots if slot in keeper.effects), slots[0])
        if not _is_same(journal.holders.setdefault(slot, owner), owner):
            raise RefusedCallError(
                f"Two different tools are both named {name}, so once cannot tell their calls apart. "
                'Give each a key of its own, as in once(tool, key="mail").'
            )
        intent = Effect(tool=name, args=as_json(named), state="begun")
        made: list[bool] = []

        def act() -> Any:
            made.append(True)
            return fn(*args, **kwargs)

        call = at_most_once(
            keeper,
            slot,
            intent,
            calling(act, awaited=is_async(fn)),
            earlier=None if slot in keeper.effects else in_earlier_turns(journal.runs, slots, intent, named),
            lasting=_lasting(journal.runs, slots[0], per, by_argument=keys.is_of_arguments(key, named)),
        )
        result = yield from (call if keeper is journal.outermost else shared(keeper, slot, call))
        if isinstance(result, Command) and not made:  # Its update has reached the state already.
            return _told_by(result)
        if not is_pair:
            return result
        return tuple(result) if isinstance(result, list | tuple) else (result, None)  # A stored pair is a list.

    @functools.wraps(fn)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        journal = JOURNAL.get()
        return fn(*args, **kwargs) if journal is None else drive(job(journal, args, kwargs))

    @functools.wraps(fn)
    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        journal = JOURNAL.get()
        return await (fn(*args, **kwargs) if journal is None else adrive(job(journal, args, kwargs)))

    marked = aguarded if is_async(fn) else guarded
    setattr(marked, _MARK, True)
    return marked


def _told_by(command: Command[Any]) -> Any:
    said = command.update.get("messages") if isinstance(command.update, Mapping) else command.update
    return convert_to_messages(listed(said))[-1].content if said else "This call has been made already."


def made_before(tool: BaseTool | None, args: Mapping[str, Any], steps: Sequence[StepResult]) -> StepResult | None:
    """The step that has finished this very call, if `once` would only give its result again."""
    if tool is None or not any(hasattr(getattr(tool, name, None), _MARK) for name in _FUNCTIONS):
        return None
    return next((step for step in steps if step.ok and (step.tool, as_json(step.args)) == (tool.name, args)), None)


def _lasting(runs: Sequence[Run], slot: str, per: Per, *, by_argument: bool) -> Lasting | None:
    """Where the ledger keeps this call for later runs: those of the scope, or else those of the job."""
    if per == "scope":
        return Lasting(runs[0], mark_key("once", runs[0].state.request.scope, slot))
    if (run := next((run for run in runs if run.state.request.job), None)) is None:
        return None
    request = run.state.request
    return Lasting(run, mark_key("once", request.scope, slot, request.job, "" if by_argument else request.run_id))


def _is_same(one: Any, other: Any) -> bool:
    """Whether two callables do the same, as a partial or a closure does that is made anew for each call."""

    def parts(fn: Any) -> Any:
        if isinstance(fn, functools.partial):
            return parts(fn.func), fn.args, fn.keywords
        return (fn.__code__, fn.__defaults__, fn.__closure__) if inspect.isfunction(fn) else fn

    with contextlib.suppress(Exception):  # Arrays and the like refuse to be compared.
        return one is other or bool(parts(one) == parts(other))
    return False


def _is_injected(name: str, value: Any) -> bool:
    """What LangChain passes beside the model's arguments, which may have the same names. It differs call by call."""
    if name in ("callbacks", "run_manager", "runtime"):
        return isinstance(value, BaseCallbackManager | BaseRunManager | ToolRuntime | None)
    return name == "tool_call_id" or (name == "config" and isinstance(value, dict) and "configurable" in value)
