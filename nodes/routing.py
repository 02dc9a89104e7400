"""Which node comes next. Each rule is a pure function of the state."""

from langgraph.constants import END

from reflectory.nodes.data.attempts import StopReason, Strategy
from reflectory.nodes.data.limits import MAX_PLAN_ROUNDS
from reflectory.nodes.state import WorkflowState


def after_execute(state: WorkflowState) -> str:
    """Back to the planner, within the same attempt, if it asked to see the results first."""
    return "evaluate" if state.execution is None or not plans_again(state) else "plan"


def plans_again(state: WorkflowState) -> bool:
    execution, pending = state.execution, state.pending
    going = execution is None or (execution.error is None and all(s.ok or s.optional for s in execution.steps))
    unfinished = bool(state.plan and state.plan.more) and pending.strategy is not Strategy.PERSON
    answered = execution is not None and execution.output is not None
    return unfinished and going and not answered and pending.rounds < MAX_PLAN_ROUNDS


def after_decide(state: WorkflowState) -> str:
    assert state.reflection
    if not state.reflection.should_retry:
        return "summarize"
    last = state.attempts[-1]
    strategy = state.reflection.retry_strategy
    if state.plan is None or state.plan.missing or state.plan.more:
        return "plan"
    if strategy is Strategy.WAIT:
        return "execute"
    broken = any(not step.ok and not step.optional for step in last.steps)
    changes_plan = strategy in (Strategy.GATHER, Strategy.ADJUST, Strategy.REPLAN, Strategy.REASSIGN)
    return "plan" if broken or changes_plan else "execute"


def after_record(state: WorkflowState) -> str:
    """A run is recorded before it pauses, so that the node which is rerun on resuming has no side effect."""
    return "ask" if state.reflection and state.reflection.question else END


def after_ask(state: WorkflowState) -> str:
    if state.reflection and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON:
        return "summarize"
    return "plan" if state.pending.strategy is Strategy.HINT else "execute"
