"""Making a call at most once: the intent is stored first, and a call that began and never ended is not repeated."""

import contextlib
import functools
import uuid
from collections.abc import Mapping
from typing import Any

from langgraph.errors import GraphBubbleUp

from reflectory.ledger.effects import Effects
from reflectory.ledger.records.written import Reservation
from reflectory.ledger.stores.holds import Hold
from reflectory.nodes.attempts.records import Execution, Issue, IssueKind, StepResult
from reflectory.nodes.llm.failures import describe, had_no_effect
from reflectory.nodes.runtime.errors import RefusedCallError, UnknownOutcomeError
from reflectory.nodes.runtime.holding import taken
from reflectory.nodes.runtime.jobs import Call, Job, or_pause
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.keys import folded
from reflectory.nodes.tools.traces import Trace, digest_of_args
from reflectory.nodes.values import as_json, as_text

_ERASED = "This call was made before. What it returned is no longer kept."


class Lasting:
    """A call's mark in a run's ledger, by which other runs know of it."""

    def __init__(self, run: Run, mark: str) -> None:
        ledger, request = run.setup.ledger, run.state.request
        self.hold, self._mark = Hold(ledger.store.holds, mark), mark
        self._effects = Effects(
            store=ledger.store,
            clock=ledger.clock,
            redact=run.setup.policy.redact,
            run_id=request.run_id,
            scope=request.scope,
            began=request.began,
        )

    def claim(self, intent: Effect) -> Job[tuple[Effect, bool]]:
        """The intent with its claim and True, or the call that came first and False."""
        claim, args = Reservation(mark=self._mark, serial=uuid.uuid4().hex), digest_of_args(intent)
        if (first := (yield Call(functools.partial(self._effects.claim, claim, args)))) is None:
            return intent.model_copy(update={"claim": claim}), True
        if first.get("state") != "done":
            return intent.model_copy(
                update={"claim": Reservation(mark=self._mark, serial=str(first.get("serial")))}
            ), False
        return _done_before(intent, first), False

    def close(self, effect: Effect) -> Job[None]:
        if effect.claim and effect.state != "begun":
            ending = {"happened": effect.state == "done", "result": as_json(effect.result)}
            yield Call(functools.partial(self._effects.close, effect.claim, **ending), closing=True)


def traced(intent: Effect, trace: Trace) -> Effect | None:
    """This call as an earlier turn made it, from its trace alone. None if it took no effect."""
    if trace["state"] == "failed":
        return None
    return _done_before(intent, trace) if trace["state"] == "done" else intent


def _done_before(intent: Effect, kept: Mapping[str, Any]) -> Effect:
    if kept.get("args") != digest_of_args(intent):
        raise RefusedCallError(f"{intent.tool} ran before with this key, so it is refused with other arguments.")
    return intent.model_copy(update={"state": "done", "result": kept.get("result", _ERASED)})


def at_most_once(
    journal: Journal,
    slot: str,
    intent: Effect,
    work: Call | Job[Any],
    *,
    earlier: Effect | None = None,
    lasting: Lasting | None = None,
) -> Job[Any]:
    """What the work gives, or gave the first time. `earlier` is this call as an earlier turn made it.

    Whoever makes the call holds its name meanwhile. So a call that is found `begun` is not under way, but cut short.
    """
    with Hold(journal.in_flight, slot) as ours, lasting.hold if lasting else contextlib.nullcontext() as everyones:
        for hold in filter(None, (ours, everyones)):
            yield from taken(hold)
        known = journal.effects.get(slot)
        if known and lasting:  # A person may have settled it in a run that has another ledger.
            yield from lasting.close(known)
        if known and known.state != "failed":
            return _outcome_of(known, intent)
        if earlier and (earlier.state == "done" or not lasting):
            if earlier.state == "begun":
                yield from journal.write(slot, earlier)
            return _outcome_of(earlier, intent)
        intent, is_first = (yield from lasting.claim(intent)) if lasting else (intent, True)
        if not is_first:
            yield from journal.write(slot, intent)
            return _outcome_of(intent, intent)
        if not (yield from journal.claim(slot, intent)):
            return _outcome_of(journal.effects[slot], intent)
        return (yield from _made(journal, slot, intent, work, lasting))


def shared(journal: Journal, slot: str, call: Job[Any]) -> Job[Any]:
    """A call that an inner agent keeps in its own thread. The run around it has no thread, and must know of it too."""
    around = journal.outermost
    with Hold(around.in_flight, slot) as hold:
        yield from taken(hold)
        if slot in around.effects and slot not in journal.effects:
            yield from journal.write(slot, around.effects[slot])
        try:
            return (yield from call)
        finally:
            if slot in journal.effects:
                around.effects[slot] = journal.effects[slot]


def _made(journal: Journal, slot: str, intent: Effect, work: Call | Job[Any], lasting: Lasting | None) -> Job[Any]:
    def close(**ending: Any) -> Job[None]:
        yield from journal.write(slot, effect := intent.model_copy(update=ending))
        if lasting:
            yield from lasting.close(effect)

    try:
        result = yield or_pause(work)
    except UnknownOutcomeError:
        raise
    except Exception as error:
        if not had_no_effect(error):
            raise UnknownOutcomeError(f"{unknown_outcome(intent)} ({describe(error)})") from error
        yield from close(state="failed")
        raise
    if isinstance(result, GraphBubbleUp):  # The tool paused to ask before it acted, and is called again.
        yield from close(state="failed")
        raise result
    yield from close(state="done", **{"step" if isinstance(result, StepResult) else "result": result})
    return result


def _outcome_of(earlier: Effect, intent: Effect) -> Any:
    if earlier.state != "done":
        raise UnknownOutcomeError(unknown_outcome(earlier))
    if folded(earlier.args) != folded(intent.args):
        raise RefusedCallError(
            f"{intent.tool} already ran with {as_text(earlier.args)[:300]}, so it is refused with other "
            "arguments. To allow several calls, give once(..., key=...)."
        )
    return earlier.step or earlier.result


def unknown_outcome(effect: Effect) -> str:
    return f"{effect.tool} was called with {as_text(effect.args)[:300]}, and it is unknown whether it took effect"


def settled(execution: Execution, journal: Journal) -> Update:
    """The update for work done under a journal. A call that began and never ended always fails it."""
    if unknown := list(journal.unknown.values()):
        message = "; ".join(dict.fromkeys(map(unknown_outcome, unknown)))
        steps = [_as_unknown(step) if any(_is_of(each, step) for each in unknown) else step for step in execution.steps]
        issue = Issue(kind=IssueKind.UNKNOWN_OUTCOME, message=message)
        execution = execution.model_copy(update={"error": issue, "success": False, "steps": steps})
    update = {"execution": execution, "effects": journal.once_calls}
    return update | {"weighed_calls": weighed} if (weighed := journal.weighed_calls) else update


def _is_of(effect: Effect, step: StepResult) -> bool:
    """A call that passed its time limit was abandoned, so its step has that error and not its own."""
    return step.tool == effect.tool and step.error is not None and step.error.kind is IssueKind.TRANSIENT_ERROR


def _as_unknown(step: StepResult) -> StepResult:
    assert step.error
    return step.model_copy(update={"error": step.error.model_copy(update={"kind": IssueKind.UNKNOWN_OUTCOME})})
