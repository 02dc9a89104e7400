"""The turns that a conversation has lost: forgotten, or left paused or cut short when a new message came to a host.

LangGraph drops an open run without a word, and its calls may be in no message. So the thread lists the runs that have
begun, and `once` looks into the journals of those that did not end.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from reflectory.ledger import Ledger
from reflectory.ledger.erasures import forgotten_calls
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.nodes.attempts.records import Issue, IssueKind, StepResult, StepStatus
from reflectory.nodes.llm.messages import as_messages, carrying, stored
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.place import checkpoints_around, interrupts_in, saver_in, values_in
from reflectory.nodes.state import Effect, Request
from reflectory.nodes.tools.effects import unknown_outcome
from reflectory.nodes.tools.journal import Journal, journal_name
from reflectory.nodes.values import fingerprint

_RUNS = "runs"


def begin(request: Request, config: RunnableConfig) -> Job[Request]:
    """List a run as begun. Gives its request, with the calls of the dropped runs of its scope."""
    runs, own, scope = (yield from Journal(_RUNS, config).open()), journal_name(request), fingerprint(request.scope)
    left = {name: run for name, run in runs.unknown.items() if name != own and run.args == scope}
    yield from _require_no_edit_of_a_pause([place for run in left.values() for place in run.result or ()], config)
    steps = []
    for name in left:
        journal = Journal(name, config)
        yield from journal.read()
        steps += [_as_step(effect) for effect in journal.once_calls.values() if effect.state != "failed"]
    places = list(checkpoints_around(config).values())
    yield from runs.write(own, Effect(tool="", args=scope, state="begun", result=places))
    return request.model_copy(update={"dropped_calls": list(map(stored, as_messages(steps)))})


def _require_no_edit_of_a_pause(begun_at: Sequence[str], config: RunnableConfig) -> Job[None]:
    """After `update_state`, LangGraph starts a paused node afresh, and gives the reply to whatever that asks first."""
    saver, thread = saver_in(config), values_in(config).get("thread_id")
    if saver is None or not begun_at:
        return

    def read(place: RunnableConfig) -> Call:
        return Call(functools.partial(saver.get_tuple, place), functools.partial(saver.aget_tuple, place))

    for namespace, now in checkpoints_around(config).items():
        found = yield read({"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": now}})
        while found and found.metadata.get("source") == "update" and found.parent_config:
            found = yield read(found.parent_config)
            if found and found.checkpoint["id"] in begun_at and interrupts_in(found):
                raise UsageError(
                    "update_state was called while the agent was paused, so LangGraph would start its run again and "
                    "repeat its calls. Nothing was run. Reply to the pause itself, with Command(resume=..., "
                    f"update=...) and the config {found.config}. New input starts a new run."
                )


def with_forgotten(request: Request, ledger: Ledger) -> Job[Request]:
    """A request in the agent's own thread, with the calls of the turns that `forget` took out of it."""
    with contextlib.suppress(LedgerError):  # A run goes on without its ledger.
        read = functools.partial(forgotten_calls, ledger.store, str(request.thread_id), request.scope)
        if traces := (yield Call(read)):
            carrier = AIMessage("", response_metadata=carrying(traces))
            return request.model_copy(update={"dropped_calls": [stored(carrier)]})
    return request


def end(request: Request, config: RunnableConfig) -> Job[None]:
    """Note that a run has ended, so that its calls are in the conversation."""
    runs = Journal(_RUNS, config)
    if (yield from runs.read()):
        yield from runs.write(journal_name(request), Effect(tool="", state="done"))


def _as_step(effect: Effect) -> StepResult:
    call: dict[str, Any] = {"id": "dropped", "tool": effect.tool, "args": effect.args}
    if effect.state == "done":
        return effect.step or StepResult(**call, output=effect.result)
    issue = Issue(kind=IssueKind.UNKNOWN_OUTCOME, message=unknown_outcome(effect))
    return StepResult(**call, status=StepStatus.FAILED, error=issue)
