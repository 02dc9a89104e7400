"""Phase 4, decide: retry, and how; or stop, and why."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from reflectory.nodes.attempts.records import Attempt, Issue, IssueKind, Status, StopReason, Strategy
from reflectory.nodes.attempts.strategies import RETRIES
from reflectory.nodes.llm import briefing, prices
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.reflection import ladder, loops
from reflectory.nodes.reflection.evaluate import SUCCESS_RATE, reflection_of
from reflectory.nodes.reflection.improve import MAX_SUGGESTIONS, improvements_of, with_critique
from reflectory.nodes.reflection.loops import Sign
from reflectory.nodes.runtime.events import Retrying
from reflectory.nodes.runtime.jobs import Job, Sleep
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Pending

FIRST_WAIT, LONGEST_WAIT, BURST_WAIT = 0.2, 30.0, 2.0
_FOR_ERROR = {retry.cures: strategy for strategy, retry in RETRIES.items() if retry.cures}


@dataclass(frozen=True, kw_only=True)
class Situation:
    """Everything that the decision depends on. `rejected` is the strategy for a rejected answer."""

    attempts: Sequence[Attempt]
    attempts_left: int
    used_up: StopReason | None = None
    reflection: bool = True
    can_gather: bool = False
    fallbacks_left: int = 0
    rejected: Strategy = Strategy.REPAIR
    pinned: bool = False
    sign: Sign | None = None


def choose(at: Situation) -> Strategy | StopReason:
    last = at.attempts[-1]
    errors = {issue.kind for issue in blocking_errors(last)}
    if last.ok:
        return StopReason.ACCEPTED if last.verdicts else StopReason.UNCHECKED
    if IssueKind.UNKNOWN_OUTCOME in errors:
        return StopReason.NEEDS_INPUT
    if last.issue(IssueKind.DECLINED):
        return StopReason.DECLINED
    if last.issue(IssueKind.REFLECTION_ERROR):
        return StopReason.REFLECTION_ERROR
    if IssueKind.PERMANENT_ERROR in errors:
        return StopReason.ERROR
    if last.status is Status.NEED_MORE_INFO:
        fetches = at.can_gather and last.strategy is not Strategy.GATHER and at.reflection and at.attempts_left > 0
        return (at.used_up or Strategy.GATHER) if fetches else StopReason.NEEDS_INPUT
    if at.used_up is StopReason.SECONDS or IssueKind.BUDGET in errors:
        return at.used_up or StopReason.TOKENS
    if at.attempts_left <= 0 or not at.reflection:
        return StopReason.ATTEMPTS
    if at.used_up:
        return at.used_up
    strategy = next((strategy for kind, strategy in _FOR_ERROR.items() if kind in errors), at.rejected)
    if at.sign and at.sign is not Sign.ERROR_BURST:
        return _out_of_the_loop(at, strategy)
    last_chances = at.fallbacks_left >= at.attempts_left and not (at.pinned and not errors)
    # Another model would meet the same tool: only the worker's own outage is a reason to change it.
    about_a_tool = strategy is Strategy.ADJUST or (
        strategy is Strategy.WAIT and any(step.tool and step.error for step in last.steps)
    )
    return Strategy.REASSIGN if last_chances and not about_a_tool else strategy


def _out_of_the_loop(at: Situation, strategy: Strategy) -> Strategy | StopReason:
    last = at.attempts[-1]
    warned = any(a.issue(IssueKind.LOOP) and a.worker == last.worker for a in at.attempts[:-1])
    stuck = warned and at.sign is not Sign.SAME_ERROR
    if at.fallbacks_left and (stuck or last.strategy is Strategy.RESAMPLE or at.fallbacks_left >= at.attempts_left):
        return Strategy.REASSIGN
    if stuck and at.sign is Sign.SAME_OUTPUT:
        return StopReason.LOOP
    if at.sign is Sign.SAME_ERROR:
        return Strategy.RESAMPLE if last.strategy is Strategy.REPLAN else Strategy.REPLAN
    return Strategy.REPAIR if last.strategy is Strategy.RESAMPLE else Strategy.RESAMPLE


def blocking_errors(attempt: Attempt) -> list[Issue]:
    """The errors that stand between this attempt and success."""
    tolerated = [step.error for step in attempt.steps if step.optional and attempt.success_rate >= SUCCESS_RATE]
    kinds = (*_FOR_ERROR, IssueKind.PERMANENT_ERROR, IssueKind.UNKNOWN_OUTCOME, IssueKind.BUDGET)
    return [issue for issue in attempt.issues if issue.kind in kinds and issue not in tolerated]


def backoff(attempts: Sequence[Attempt], strategy: Strategy, rng: random.Random) -> float:
    """Seconds to wait: doubling with jitter, and never less than the server asked for."""
    pause = BURST_WAIT if loops.is_burst(attempts) else 0.0
    if RETRIES[strategy].unchanged:
        waits = min(sum(attempt.strategy is Strategy.WAIT for attempt in attempts), 20)
        asked = [issue.retry_after or 0.0 for issue in attempts[-1].issues]
        pause = max(pause, min(FIRST_WAIT * 2**waits, LONGEST_WAIT) * rng.uniform(0.5, 1), *asked)
    return pause


def decide(run: Run) -> Job[Update]:
    state, last = run.state, run.state.attempts[-1]
    if sign := None if last.ok else loops.detect(state.attempts):
        improvements = [loops.RECOVERY[sign], *last.improvements][:MAX_SUGGESTIONS]
        last = last.model_copy(update={"issues": [*last.issues, loops.as_issue(sign)], "improvements": improvements})
    attempts = [*state.attempts[:-1], last]
    fallbacks_left = len(run.setup.workers) - 1 - last.worker
    choice = choose(
        Situation(
            attempts=attempts,
            attempts_left=run.max_attempts - last.number,
            used_up=used_up(run, last),
            reflection=run.setup.reflection,
            can_gather=bool(run.setup.allowed_tools),
            fallbacks_left=fallbacks_left,
            rejected=Strategy.REPAIR if last.ok else (yield from _for_rejected(run, attempts, fallbacks_left)),
            pinned=run.setup.strategy not in (None, "learned"),
            sign=sign,
        )
    )
    pause = backoff(attempts, choice, run.random()) if isinstance(choice, Strategy) else 0.0
    if pause and pause >= run.seconds_left:
        run.error(f"Waiting {pause:.3g} s for the next attempt would pass the run's limit of {run.limits.seconds:g} s.")
        choice = StopReason.SECONDS
    if (
        isinstance(choice, Strategy)
        and RETRIES[choice].asks_critic
        and last.critique is None
        and run.setup.criticism == "auto"
    ):
        last = yield from with_critique(run, last)
        last = last.model_copy(update={"improvements": improvements_of(last)})
    seconds = run.seconds - sum(earlier.seconds for earlier in attempts[:-1])
    calls = {"prompts": [*state.pending.prompts, *run.exchanges], "models": state.pending.models | run.models}
    run.exchanges, run.models = [], {}  # They belong to this attempt, not to the next.
    last = last.model_copy(update={"usage": run.usage_since(last.number - 1), "seconds": seconds, **calls})
    update: Update = {
        "attempts": [*attempts[:-1], last],
        "pending": Pending(worker=last.worker, given=state.pending.given),
    }
    if isinstance(choice, StopReason):
        return update | {"reflection": reflection_of(last, stop_reason=choice)}
    reasons = [issue.message for issue in last.issues if issue.kind not in (IssueKind.SLOW, IssueKind.CONTEXT_CUT)]
    run.emit(Retrying(last.number + 1, choice, "\n".join(reasons)))
    if pause:
        yield Sleep(pause)
    worker = last.worker + RETRIES[choice].hands_over
    return update | {
        "reflection": reflection_of(last, should_retry=True, retry_strategy=choice),
        "pending": Pending(strategy=choice, worker=worker),
    }


def used_up(run: Run, last: Attempt) -> StopReason | None:
    """A retry costs at least what this answer and its verdict did, so none is begun that cannot be finished."""
    if run.seconds_left <= 0:
        return StopReason.SECONDS
    if run.dollars_left <= 0 or any(prices.LIMIT in issue.message for issue in blocking_errors(last)):
        return StopReason.DOLLARS
    spent = last.usage.by_phase
    needed = run.state.pending.retry_tokens or spent.get("answer", 0) + spent.get("executor", 0)
    needed += spent.get("check", 0) + spent.get("judge", 0)
    return StopReason.TOKENS if run.tokens_left < max(needed, 1) else None


def _for_rejected(run: Run, attempts: Sequence[Attempt], fallbacks_left: int) -> Job[Strategy]:
    setup, default = run.setup, ladder.fixed(attempts, alternate=briefing.needs_no_feedback(run, attempts[-1]))
    if setup.plan is True and run.state.turns is None and run.faults_the_steps(attempts[-1]):
        return Strategy.REPLAN
    if setup.strategy is None or (setup.strategy == Strategy.REASSIGN and not fallbacks_left):
        return default
    if setup.strategy != "learned":
        return Strategy(setup.strategy)
    options = [Strategy.REPAIR, Strategy.RESAMPLE]
    options += [Strategy.CRITIQUE] * (setup.criticism != "never") + [Strategy.REASSIGN] * bool(fallbacks_left)
    try:
        record = yield run.on_ledger(setup.ledger.strategy_record, name=setup.name, scope=run.state.request.scope)
    except Exception as error:
        run.error(f"The ledger's record of strategies cannot be read, so the fixed ladder chose: {describe(error)}")
        return default
    return ladder.learned(record, options, default, run.random())
