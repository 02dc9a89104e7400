"""Running the user's own function, Runnable or compiled graph as the worker."""

import functools
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langgraph.constants import TAG_NOSTREAM

from reflectory.nodes.data.attempts import Execution
from reflectory.nodes.data.checks import accepted_names
from reflectory.nodes.data.errors import ReplyError
from reflectory.nodes.data.limits import Limits
from reflectory.nodes.data.values import well_formed
from reflectory.nodes.llm import briefing, sources
from reflectory.nodes.llm.failures import issue_from
from reflectory.nodes.llm.parsing import without_reasoning
from reflectory.nodes.runtime.jobs import Call, Job, calling, is_async
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.journal import JOURNAL, Journal
from reflectory.nodes.tools.watcher import WATCHER, Watcher

TRUNCATED = "The reply was truncated before its end. Give a shorter, complete answer."


def delegate(run: Run, worker: Any, journal: Journal) -> Job[Execution]:
    watcher = Watcher(run, "executor", steps=True)
    try:
        # An executor makes many calls, so it has the run's time, not one call's, unless that was set.
        seconds = run.time_for("executor")
        if run.limits.call_seconds == Limits.model_fields["call_seconds"].default:
            seconds = max(run.seconds_left, seconds)
        options: Any = {"seconds": seconds, "scope": [(JOURNAL, journal), (WATCHER, watcher)]}
        value = yield (_runnable if isinstance(worker, Runnable) else _function)(run, worker, options)
        execution = read(value)
    except Exception as error:
        execution = Execution(success=False, error=issue_from(error, "The executor failed"))
    return execution.model_copy(update={"steps": watcher.steps})


def read(value: Any) -> Execution:
    """What a worker returned: a graph's state, a message, a result with a success flag, or the answer itself."""
    if isinstance(value, Mapping) and "__interrupt__" in value:
        raise ReplyError("it paused at an interrupt. Give the checkpointer to the Agent instead of to its executor.")
    if isinstance(value, Mapping) and value.get("structured_response") is not None:
        return Execution(output=value["structured_response"])
    if isinstance(value, list) and value and isinstance(value[-1], BaseMessage):
        value = {"messages": value}
    if isinstance(value, Mapping) and isinstance(value.get("messages"), list):
        value = convert_to_messages(value["messages"][-1:])[0] if value["messages"] else None
        if value is None or value.type == "human":
            raise ReplyError("it added no message")
    if isinstance(value, BaseMessage):
        return _said(value)
    if value is None:
        raise ReplyError("it returned None. Return the answer.")
    if hasattr(type(value), "unwrap") and hasattr(value, "stop_reason"):  # Another agent's result.
        return Execution(output=value.output, success=bool(value.ok))
    flag = value.get("success") if isinstance(value, Mapping) else None
    return Execution(output=value, success=flag is not False)


def _said(message: BaseMessage) -> Execution:
    text, about = without_reasoning(well_formed(str(message.text))), message.response_metadata
    cut = {str(about.get(name)) for name in ("finish_reason", "stop_reason", "done_reason")} & {"length", "max_tokens"}
    flaw = TRUNCATED if cut else "" if text.strip() else "The reply was empty. Give the answer."
    inner = about.get("reflectory")  # Another agent's message holds its result.
    return Execution(output=text, flaw=flaw, success=not isinstance(inner, Mapping) or bool(inner.get("ok")))


def _takes_a_list(runnable: Any) -> bool:
    """Whether it begins with a chat model, as `model | parser` does."""
    if isinstance(runnable, RunnableSequence):
        return _takes_a_list(runnable.first)
    if isinstance(runnable, RunnableBinding):
        return _takes_a_list(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return _takes_a_list(runnable.runnable)
    return isinstance(runnable, BaseLanguageModel)


def _function(run: Run, fn: Any, options: Any) -> Call:
    state = run.state
    told = (
        [briefing.feedback(run, state.attempts[-1]), briefing.advice(run, state.attempts[-1])] if state.attempts else []
    )
    offered = {
        "feedback": "\n".join(filter(None, [*told, *state.hints])) or None,
        "context": sources.for_checks(run, []),
        "recalled": list(state.recalled),
    }
    wanted = {name: offered[name] for name in accepted_names(fn, tuple(offered))}
    return calling(functools.partial(fn, state.task, **wanted), awaited=is_async(fn), **options)


def _runnable(run: Run, runnable: Any, options: Any) -> Call:
    # What its tools have already done goes in as sources, so that a retry has no need to call them again.
    steps = {(step.tool, str(step.args)): step for attempt in run.state.attempts for step in attempt.steps if step.ok}
    messages = briefing.answer_prompt(run, list(steps.values()))(int(run.room("answer") * 0.8))
    given = messages if _takes_a_list(runnable) else {"messages": messages}
    config: RunnableConfig = {"tags": [*run.config.get("tags", ()), *([] if run.live.show_drafts else [TAG_NOSTREAM])]}
    invoke, ainvoke = (functools.partial(fn, given, config) for fn in (runnable.invoke, runnable.ainvoke))
    return Call(invoke, ainvoke, **options)
