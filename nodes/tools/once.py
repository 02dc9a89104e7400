"""`once`: a tool whose effect happens at most once in a run."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, TypeVar, overload

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from reflectory.ledger.errors import UsageError
from reflectory.nodes.data import arguments
from reflectory.nodes.data.attempts import Execution, Issue, IssueKind
from reflectory.nodes.data.errors import RefusedCallError, UnknownOutcomeError
from reflectory.nodes.data.values import as_json, as_text, fingerprint
from reflectory.nodes.llm.failures import describe, may_have_happened
from reflectory.nodes.runtime.jobs import Call, Job, adrive, calling, drive, is_async, or_pause, wait_for
from reflectory.nodes.runtime.run import Update
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.journal import JOURNAL, ONCE, Journal
from reflectory.nodes.tools.signatures import name_of, standing_for

Tool = TypeVar("Tool", bound=Callable[..., Any] | BaseTool)
Key = str | Callable[..., Any] | None
_INJECTED = ("config", "callbacks", "run_manager", "runtime", "tool_call_id")


@overload
def once(tool: Tool, *, key: Key = None) -> Tool: ...
@overload
def once(*, key: Key) -> Callable[[Tool], Tool]: ...
def once(tool: Any = ..., *, key: Key = None) -> Any:
    """Make a function or LangChain tool take effect at most once in a run, across retries, new plans and crashes.

    It is also a decorator, as `@once` or `@once(key="order_id")`. The intent is stored before the call is made. What
    happens to a second call with the same key depends on the first:

    - If it finished, the second gets its result, in JSON form after a restart. Other arguments are refused.
    - If it clearly failed, as with a refused connection or HTTP 400 or 503, the second is made.
    - If nobody knows, the run stops as `needs_input` until a person tells `resume` whether it `happened`. That follows
      a time-out, a lost connection, HTTP 408 or another 5xx, an unreadable reply, or the process's death.

    The promise covers one run, with the agents that it calls. A new run acts again, so give your provider an
    idempotency key for more. Outside a run the tool is called as it is, and a thread that you start is outside unless
    it copies the context. If two processes resume one thread together, one makes the call and the other may pause.

    Args:
        key: An argument's name, or a function of the arguments, to allow one call for each order, say. `1042` and
            `"1042"` are one key. Two tools of the same name each need a fixed text as their key.
    """
    if key is not None and not (isinstance(key, str) or callable(key)):
        raise UsageError(f"once(key=...) takes an argument's name or a function of the arguments, not {key!r}.")
    if tool is ...:
        return functools.partial(once, key=key)
    if isinstance(tool, BaseTool):
        return _guard_tool(tool, key)
    if not callable(tool):
        raise UsageError(f"once takes a function or a LangChain tool, not {tool!r}.")
    guarded = _guard(tool, name_of(tool), key, owner=tool)
    return guarded if inspect.isroutine(tool) else standing_for(tool, guarded)


def unknown_outcome(effect: Effect) -> str:
    return f"{effect.tool} was called with {as_text(effect.args)[:300]}, and it is unknown whether it took effect"


def settled(execution: Execution, journal: Journal) -> Update:
    """The update for work done under a journal. A call that began and never ended always fails it."""
    if unknown := journal.unknown:
        issue = Issue(kind=IssueKind.UNKNOWN_OUTCOME, message="; ".join(map(unknown_outcome, unknown.values())))
        execution = execution.model_copy(update={"error": issue, "success": False})
    return {"execution": execution, "effects": journal.once_calls}


def _guard_tool(tool: BaseTool, key: Key) -> BaseTool:
    """A copy with its functions guarded or, for a class of the user's, the methods that it defines."""
    functions = {name: fn for name in ("func", "coroutine") if (fn := getattr(tool, name, None))}
    owner, copy = next(iter(functions.values()), tool), tool.model_copy()
    own = [name for name in ("_run", "_arun") if getattr(type(tool), name) is not getattr(BaseTool, name)]
    pair, injected = tool.response_format == "content_and_artifact", arguments.injected(tool)
    for name, fn in (functions or {name: getattr(tool, name) for name in own}).items():
        vars(copy)[name] = _guard(fn, tool.name, key, owner=owner, pair=pair, injected=injected)
    return copy


def _guard(
    fn: Callable[..., Any], name: str, key: Key, *, owner: Any, pair: bool = False, injected: Collection[str] = ()
) -> Callable[..., Any]:
    """`owner` is what the user wrapped. With `pair`, `fn` returns a tuple, which the journal stores as a list."""
    signature, hidden = inspect.signature(fn), {*injected, *arguments.injected_by_hint(fn)}

    def job(journal: Journal, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job[Any]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: dict[str, Any] = {}
        for argument, value in bound.arguments.items():
            spread = signature.parameters[argument].kind is inspect.Parameter.VAR_KEYWORD
            named |= value if spread else {} if _is_injected(argument, value) else {argument: value}
        named = {argument: value for argument, value in named.items() if argument not in hidden}
        call = calling(functools.partial(fn, *args, **kwargs), awaited=is_async(fn))
        value = as_json(_key_of(key, named))
        stored, slot = (ONCE + fingerprint(name, form) for form in (value, _plain(value)))
        slot = stored if stored in journal.outermost.effects else slot  # Version 0.1.0 stored a key as it came.
        if not _is_same(journal.holders.setdefault(slot, owner), owner):
            raise RefusedCallError(
                f"Two different tools are both named {name}, so once cannot tell their calls apart. "
                'Give each a key of its own, as in once(tool, key="mail").'
            )
        result = yield from _at_most_once(journal.outermost, name, slot, named, call)
        return tuple(result) if pair and isinstance(result, list) else result

    @functools.wraps(fn)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        journal = JOURNAL.get()
        return fn(*args, **kwargs) if journal is None else drive(job(journal, args, kwargs))

    @functools.wraps(fn)
    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        journal = JOURNAL.get()
        return await (fn(*args, **kwargs) if journal is None else adrive(job(journal, args, kwargs)))

    return aguarded if is_async(fn) else guarded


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
    """What LangChain passes to a tool beside the model's arguments. It differs from call to call."""
    return name in _INJECTED and (name != "config" or (isinstance(value, dict) and "configurable" in value))


def _plain(value: Any) -> Any:
    """A model writes one number as 1042, "1042" or 1042.0."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    text = value.strip() if isinstance(value, str) else value
    whole = isinstance(text, str | float) and re.fullmatch(r"(-?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?", str(text))
    return int(whole[1]) if whole else text


def _key_of(key: Key, args: dict[str, Any]) -> Any:
    if key is None or isinstance(key, str):
        return args.get(key, key) if key else None
    parameters = inspect.signature(key).parameters
    if any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return key(**args)
    if all(name in args for name in parameters):
        return key(**{name: args[name] for name in parameters})
    return key(args) if len(parameters) == 1 else key(*args.values())


def _at_most_once(journal: Journal, tool: str, slot: str, args: dict[str, Any], call: Call) -> Job[Any]:
    plain = as_json(args)
    mine: Future[None] = Future()
    while True:
        with journal.lock:
            other = journal.in_flight.setdefault(slot, mine)
        if other is mine:
            break
        yield wait_for(other)
    try:
        intent = Effect(tool=tool, args=plain, state="begun")
        if not (yield from journal.claim(slot, intent)):
            earlier = journal.effects[slot]
            if earlier.state != "done":
                raise UnknownOutcomeError(unknown_outcome(earlier))
            if _plain(earlier.args) != _plain(plain):
                raise RefusedCallError(
                    f"{tool} already ran in this run with {as_text(earlier.args)[:300]}, so it is refused with other "
                    "arguments. To allow several calls, give once(..., key=...)."
                )
            return earlier.result
        try:
            result = yield or_pause(call)
        except Exception as error:
            if may_have_happened(error):
                raise UnknownOutcomeError(f"{unknown_outcome(intent)} ({describe(error)})") from error
            yield from journal.write(slot, intent.model_copy(update={"state": "failed"}))
            raise
        if isinstance(result, GraphBubbleUp):  # The tool paused to ask before it acted, and is called again.
            yield from journal.write(slot, intent.model_copy(update={"state": "failed"}))
            raise result
        yield from journal.write(slot, intent.model_copy(update={"state": "done", "result": result}))
        return result
    finally:
        del journal.in_flight[slot]
        mine.set_result(None)
