"""From a task and its options to the first state of a run. What cannot work is refused before a token is spent."""

import base64
import difflib
import functools
import io
import os
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from reflectory.ledger.errors import NotFoundError, UsageError
from reflectory.nodes.checks.protocol import Check
from reflectory.nodes.llm import messages, prices
from reflectory.nodes.llm.watcher import WATCHER
from reflectory.nodes.options.limits import MAX_CONTEXT_CHARS, MAX_TASK_CHARS, Limits
from reflectory.nodes.options.validation import Criteria, Fraction, Label, as_label, listed, refuse
from reflectory.nodes.runtime.events import Event
from reflectory.nodes.runtime.jobs import is_async
from reflectory.nodes.runtime.place import apart, values_in
from reflectory.nodes.runtime.run import Live, Run
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Request, WorkflowState
from reflectory.nodes.tools.weighing import bounded_tools
from reflectory.nodes.values import as_json, as_text, printed_in_part, well_formed
from reflectory.options.bounds import ONLY_THE_ANSWER
from reflectory.options.model import as_checks

NO_CHECKPOINTER = (
    'on_give_up="ask" needs a checkpointer to keep the paused run. '
    'Give the agent checkpointer="threads.db", or compile the parent graph with one.'
)


class TaskOptions(TypedDict, total=False):
    """The keyword arguments of a run or a batch. `Agent.run` describes them."""

    context: Iterable[Any] | None
    history: Iterable[Any] | None
    runtime_context: Any
    scope: str | None
    source_id: str | None
    thread_id: str | None
    run_id: str | None
    checks: Sequence[Callable[..., Any]] | None
    criteria: Sequence[str] | None
    threshold: float | None
    limits: Limits | None
    on_event: Callable[[Event], None] | None
    config: RunnableConfig | None


class RunOptions(TaskOptions, total=False):
    progress: bool | None


class _Stored(TypedDict, total=False):
    """The options that a run's `Request` keeps."""

    scope: Label
    source_id: Label
    thread_id: Label
    run_id: Label
    criteria: Criteria
    threshold: Fraction


_check_stored = TypeAdapter(_Stored).validator.validate_python  # Made once: every run comes this way.


def refuse_unknown(options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in RunOptions.__annotations__:
            nearest = difflib.get_close_matches(name, RunOptions.__annotations__, n=1, cutoff=0)[0]
            raise UsageError(f"A run has no option {name!r}. Did you mean {nearest!r}, or an argument of Agent?")


def first_state(setup: Setup, task: Any, options: Mapping[str, Any], **request: Any) -> tuple[WorkflowState, Live]:
    """`request` holds further fields of the run's `Request`."""
    refuse_unknown(options)
    live = live_of(setup, options)
    try:
        own = _check_stored({name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        refuse(error, "{}=".format)
    criteria = [*setup.criteria, *own.get("criteria", ())]
    _require_a_reviewer(setup, live.checks, criteria)
    limits = setup.limits.overridden_by(options.get("limits"))
    fields: dict[str, Any] = {
        # The agent's own are stored too, so that a resumed run is held to what it began with.
        "threshold": setup.threshold,
        **own,
        "criteria": criteria,
        "limits": limits,
        "has_token_limit": "tokens" in limits.model_fields_set,
        "check_names": check_names(setup, live.checks),
        "check_versions": _versions(setup, live),
        "had_runtime_context": live.runtime_context is not None,
    }
    if "run_id" in own:
        fields["serial"] = uuid.uuid4().hex
    if limits.dollars:
        prices.require(setup)
    context = listed(options.get("context"))
    if context or options.get("history") is not None:
        fields |= {"attachments": attachments_of(context), "history": as_history(options.get("history"))}
    metadata = list(map(_metadata_of, _texts(context)))
    if any(about != {} for about in metadata):
        fields["metadata"] = metadata
    fields |= request
    if (outer := _run_around()) and outer.state.request.scope == fields.get("scope"):
        fields["began"] = outer.state.request.began  # An erasure of the scope since then holds for this run too.
    return WorkflowState(task=as_task(task), context=as_context(context), request=Request(**fields)), live


def live_of(setup: Setup, options: Mapping[str, Any]) -> Live:
    if not ((listener := options.get("on_event")) is None or callable(listener)):
        raise UsageError(f"on_event= takes a function of one event, not {listener!r}.")
    if is_async(listener):
        raise UsageError(
            "on_event= is not awaited, so it cannot be async. Use `async for event in agent.astream(...)`."
        )
    return Live(
        checks=as_checks(options.get("checks")),
        policy=setup.policy,
        runtime_context=options.get("runtime_context"),
        listeners=[functools.partial(_tell, listener)] if listener else [],
    )


def _tell(listener: Callable[[Event], None], event: Event) -> None:
    """A fault in the code that shows a run must neither end it nor pass for a fault of the model or a tool."""
    try:
        listener(event)
    except Exception as error:
        warnings.warn(f"on_event raised {error!r}. The run goes on.", RuntimeWarning, stacklevel=1)


def check_names(setup: Setup, extra: Sequence[Check]) -> list[str]:
    gates = [f"the guard {guard.name}" for guard in setup.guards]
    gates += [f"the approval of {name}" for name, rule in setup.approve.items() if rule]
    gates += ["max_error on calls"] * bool(setup.call_bounds and (setup.hosted or bounded_tools(setup)))
    return [check.name for check in (*setup.checks, *extra)] + ["the output type"] * bool(setup.output) + gates


def require_checks(setup: Setup, state: WorkflowState, live: Live) -> None:
    """A stored run goes on only under the checks that it began with."""
    had, has = state.request.check_names, check_names(setup, live.checks)
    if had != has and (missing := Counter(had) - Counter(has)):
        raise UsageError(
            f"This run had checks that are missing now: {', '.join(missing)}. A function cannot be stored, "
            "so give them again, to the Agent or to resume(checks=...)."
        )
    if state.request.had_runtime_context and live.runtime_context is None:
        every = (*setup.guards, *setup.approve.values(), *setup.checks, *live.checks)
        if needy := [each.name for each in every if isinstance(each, Check) and "runtime_context" in each._wants]:
            raise UsageError(
                f"The run had a runtime_context=, which is not stored. Give it again: {needy[0]} takes it."
            )
    now = _versions(setup, live)
    if changed := [name for version, name in state.request.check_versions.items() if version not in now]:
        warnings.warn(  # Not refused: a check that was corrected must not strand the runs that wait.
            f"This run began with another check of the same name: {', '.join(changed)}. It goes on with the new one.",
            stacklevel=1,
        )


def _versions(setup: Setup, live: Live) -> dict[str, str]:
    return {check.version: check.name for check in (*setup.checks, *live.checks, *setup.guards)}


def require_scope(stored: Mapping[str, Any], thread_id: object, scope: str | None) -> None:
    """A new task may neither see nor overwrite what another scope left on its thread."""
    request = stored.get("request")
    if request is not None and dict(request).get("scope") != scope:
        raise NotFoundError(f"The thread {thread_id!r} was not found in this scope, and its id is taken. Use another.")


def as_task(task: Any) -> str:
    if not isinstance(task, str):
        several = " For several tasks, use batch." if isinstance(task, list | tuple) else ""
        raise UsageError(f"A task is text, not a {type(task).__name__}.{several}")
    if len(task) > MAX_TASK_CHARS:
        raise UsageError(
            f"The task has {len(task):,} characters and the limit is {MAX_TASK_CHARS:,}. Pass documents as context=."
        )
    if not task.strip():
        raise UsageError("The task is empty. Say what the agent should do.")
    return well_formed(task)


def as_context(given: Any) -> list[str]:
    parts, size = [], 0
    for item in _texts(listed(given)):
        if isinstance(item, bytes | os.PathLike):
            raise UsageError(
                f"context= takes texts, Documents or content blocks, not a {type(item).__name__}. Read it as text "
                'first, or give an image as {"type": "image", "base64": ..., "mime_type": "image/png"}.'
            )
        plain = (
            item.page_content if isinstance(item, Document) else item.text if isinstance(item, BaseMessage) else item
        )
        if kind := printed_in_part(plain):
            raise UsageError(
                f"context= holds a {kind}, which prints only in part, so the model would not see all of it. "
                "Pass it as text, a list or a dict."
            )
        parts.append(str(as_text(plain)))
        if (size := size + len(parts[-1])) > MAX_CONTEXT_CHARS:
            raise UsageError(f"The context is over the limit of {MAX_CONTEXT_CHARS:,} characters. Pass less of it.")
    return parts


def _texts(context: Iterable[Any]) -> list[Any]:
    """The items that are sources, which an image or a file alone is not. A search's `Document` may have its score."""
    items = (
        item[0] if isinstance(item, tuple) and item and isinstance(item[0], Document) else item for item in context
    )
    return [item for item in items if not _attached(item) or (isinstance(item, BaseMessage) and item.text)]


def _metadata_of(item: Any) -> dict[str, Any] | None:
    return None if isinstance(item, AIMessage) else as_json(item.metadata) if isinstance(item, Document) else {}


def attachments_of(context: Iterable[Any]) -> list[Any]:
    """The images and files among the context."""
    return list(as_json([block for item in context for block in _attached(item)]))


def _attached(item: Any) -> list[Any]:
    if isinstance(item, BaseMessage):
        return messages.attachments_in(item.content) if item.type != "ai" else []
    if isinstance(item, str):
        return [{"type": "image_url", "image_url": {"url": item}}] if item.startswith("data:image/") else []
    if hasattr(item, "getpixel") and hasattr(item, "save"):  # A picture of Pillow's.
        item.convert("RGBA").save(file := io.BytesIO(), "PNG")
        return [{"type": "image", "base64": base64.b64encode(file.getvalue()).decode(), "mime_type": "image/png"}]
    return [item] if messages.is_attachment(item) else []


def as_history(given: Any) -> list[dict[str, Any]]:
    if given is not None and (isinstance(given, str | Mapping | BaseMessage) or not isinstance(given, Iterable)):
        raise UsageError(f"history= takes a list of messages, such as result.messages, not a {type(given).__name__}.")
    history, size = [], 0
    for number, item in enumerate(listed(given), 1):
        try:
            history.append(messages.stored(message := convert_to_messages([item])[0]))
        except (ValueError, TypeError, KeyError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise UsageError(f'Item {number} of history= is no message, such as ("user", "..."): {cause}') from None
        if (size := size + len(message.text)) > MAX_CONTEXT_CHARS:
            raise UsageError(f"The history is over the limit of {MAX_CONTEXT_CHARS:,} characters. Pass its end.")
    return history


def no_checkpointer(setup: Setup) -> str:
    """What to say if nothing keeps a run of this agent, or nothing if it cannot pause."""
    if setup.on_give_up == "ask":
        return NO_CHECKPOINTER
    if setup.evaluating:
        return ""
    if any(setup.approve.values()):
        return NO_CHECKPOINTER.replace('on_give_up="ask"', "approve=")
    return holding_needs(acting[0]) if (acting := bounded_tools(setup)) else ""


def holding_needs(tool: str, how: str = 'such as checkpointer="threads.db"') -> str:
    return (
        f"max_error= holds back doubtful calls of {tool!r}, so it needs a checkpointer to keep the paused run, {how}. "
        f"Wrap a tool that only looks things up in read_only. {ONLY_THE_ANSWER}"
    )


def surroundings(given: RunnableConfig | None) -> RunnableConfig:
    """The `configurable` values that a graph called here would see: the calling node's, under the given ones."""
    if not isinstance(given, Mapping | None):
        raise UsageError(f'config= takes a dict, such as {{"tags": [...]}}, not {given!r}.')
    inherited, own = ensure_config()["configurable"], values_in(given)
    return {"configurable": {**(apart(inherited) if own.get("thread_id") is not None else inherited), **own}}


def scope_in(config: RunnableConfig, default: str | None = None) -> str | None:
    """The scope of a run that was given no `scope=`: its config's, `default`, or that of the run around it."""
    named, outer = _named_scope(config), _run_around()
    # What the outer run's config names comes down with that config, though the run's own `scope=` overruled it.
    if outer and outer.state.request.scope and named in (None, _named_scope(outer.config)):
        return default or outer.state.request.scope
    return as_label("The config's scope", named) or default


def _named_scope(config: RunnableConfig) -> Any:
    values = values_in(config)
    return values.get("reflectory_scope", values.get("scope"))


def _run_around() -> Run | None:
    """The run whose tool, check, guard or executor is calling. No config says so, since a job counts all in one."""
    watcher = WATCHER.get()
    return watcher.run if watcher else None


def _require_a_reviewer(setup: Setup, checks: Sequence[Check], criteria: Sequence[str]) -> None:
    """Checking is turned off only by saying so."""
    if setup.judge is not None or setup.judging == "never":
        return
    if any(check._needs_a_judge for check in (*setup.checks, *checks)):
        raise UsageError("grounded() asks a judge, and this agent has no model. Give it one, or grounded(judge=False).")
    if criteria:
        raise UsageError("criteria= are graded by a judge, and this agent has no model. Give it one, or judge=model.")
    if setup.reflection and not (setup.checks or checks or setup.output):
        raise UsageError(
            "Nothing would check this executor's work. Give checks= or a model to judge it, or say judge=False."
        )
