"""A model that calls tools itself. A reply's calls are the plan's next steps, and a reply without any is the answer."""

from collections.abc import Callable, Sequence
from typing import Any

from reflectory.nodes.attempts.records import Execution, Issue, IssueKind, StepResult, StepStatus, Strategy
from reflectory.nodes.attempts.turns import Turn
from reflectory.nodes.checks.protocol import is_own
from reflectory.nodes.llm import briefing, dialogue, messages, reasoning
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.parsing import answer_tokens
from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.options.limits import MAX_PLAN_STEPS
from reflectory.nodes.plans.aliases import tool_meant
from reflectory.nodes.plans.plan import MAX_TURNS, Plan, Step
from reflectory.nodes.runtime.errors import ReplyError
from reflectory.nodes.runtime.events import Planned, Token
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.effects import settled
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.results import call_of, standing
from reflectory.nodes.workers import plan_format
from reflectory.nodes.workers.answers import direct_answer, without_our_tags
from reflectory.nodes.workers.steps import run_steps
from reflectory.nodes.workers.untagged import untagged

_MADE_AGAIN = (IssueKind.TRANSIENT_ERROR, IssueKind.UNKNOWN_OUTCOME)
_SAME_FAILURES, _FRUITLESS_TURNS = 3, 10


def has_calls_to_repeat(run: Run) -> bool:
    """Whether this attempt begins by making the last turn's calls again, which takes no model call."""
    pending, turns = run.state.pending, run.state.turns
    waited = pending.rounds == 0 and pending.strategy in (Strategy.WAIT, Strategy.HINT)
    return bool(waited and turns and any(map(_is_made_again, turns[-1].results)))


def next_reply(run: Run) -> Job[Reply]:
    """Where one node of the user's holds several turns, a pause restarts it, so the replies are journalled."""
    if not run.live.in_one_node:
        return (yield from _asked(run))
    journal, key = (yield from Journal.of(run)), f"turn:{len(run.state.attempts)}:{len(run.state.turns or ())}"
    if key in journal.effects:
        return Reply("", calls_tools=True, message=reasoning.restored(journal.effects[key].result))
    reply = yield from _asked(run)
    if journal.durable and reply.calls_tools and reply.is_whole:
        yield from journal.write(key, Effect(tool="", state="done", result=_kept(reply)))
    return reply


def planned(run: Run, reply: Reply) -> Update:
    """The plan node's update for a reply that holds no JSON steps."""
    state, turns = run.state, run.state.turns or []
    before, number, steps = state.plan.steps if state.plan else [], len(state.attempts) + 1, _standing(turns)
    if not (reply.calls_tools and reply.is_whole):
        written = None if reply.flaw else plan_format.written_in(reply.text, run.setup)
        plan = Plan(before, missing=plan_format.read(written).missing if written else [])
        if plan.missing:
            run.emit(Planned(plan))
        answer = Execution(success=False) if plan.missing else without_our_tags(run, reply.as_answer(), steps)
        turn = Turn(attempt=number, reply={"content": reply.text.strip() or "…"}, told=dialogue.news(run))
        return {"plan": plan, "turns": [*turns, turn], "execution": answer.model_copy(update={"steps": steps})}
    kept, taken = _kept(reply), {step.call_id for step in before}
    if len(calls := kept["tool_calls"]) > MAX_PLAN_STEPS:
        raise ReplyError(f"the reply has {len(calls)} tool calls and the limit is {MAX_PLAN_STEPS}")
    for call in calls:
        call["id"] = messages.unused(call["id"], taken)
    added = [
        Step(id=f"s{at}", tool=tool_meant(call["name"], run.setup.tools), args=call["args"], call_id=call["id"])
        for at, call in enumerate(calls, len(before) + 1)
    ]
    run.emit(Planned(plan := Plan([*before, *added], more=True)))
    return {"plan": plan, "turns": [*turns, Turn(attempt=number, reply=kept, told=dialogue.news(run))]}


def take_turn(run: Run) -> Job[Update]:
    """The execute node's work: the last turn's calls."""
    state, journal = run.state, (yield from Journal.of(run))
    assert state.turns and state.plan
    *turns, last = state.turns
    if not last.calls:
        return settled(state.execution or Execution(success=False), journal)
    repeating = state.pending.rounds == 0
    kept = {
        result.id: result
        for result in last.results
        if result.status is not StepStatus.WAITING and not (repeating and _is_made_again(result))
    }
    results, waiting = yield from run_steps(run, state.plan.steps[-len(last.calls) :], kept, journal)
    results = [result.model_copy(update={"turn": len(state.turns)}) for result in results]
    turns.append(last.model_copy(update={"results": results}))
    for result in results:
        if result.error:
            run.error(result.error.message)
    execution = Execution(success=False, steps=_standing(turns), error=None if waiting else _obstacle(run, turns))
    tools = [run.setup.tools.get(str(result.tool)) for result in results]
    if all(tool and tool.return_direct for tool in tools) and all(result.ok for result in results):
        execution = Execution(output=direct_answer(run, turns), steps=execution.steps)
    pending = state.pending.model_copy(update={"rounds": max(state.pending.rounds, 1)})
    return settled(execution, journal) | {"turns": turns, "waiting": waiting, "pending": pending}


def _asked(run: Run) -> Job[Reply]:
    """No provider takes a schema for the reply together with tools, so an answer that misfits is asked for without."""
    state, setup, steps = run.state, run.setup, _standing(run.state.turns or ())
    failed = [verdict for attempt in state.attempts[-1:] for verdict in attempt.verdicts if not verdict]
    retyped = len(failed) == 1 and is_own(failed[0], "schema") and state.pending.rounds == 0 and run.retry.for_answers
    retyped = retyped and bool(steps) and not any(step.failed for step in steps)
    prompt = briefing.answer_prompt(run, steps) if retyped else dialogue.turn_prompt(run)
    on_token, flush = _drafts(run)
    reply = yield from call_model(
        run,
        run.model,
        prompt,
        phase="answer",
        tools=() if retyped else list(setup.allowed_tools.values()),
        schema=setup.output_schema if retyped else None,
        variation=briefing.variation(run),
        on_token=on_token,
    )
    reply = reply if setup.output else untagged(run, reply)
    if reply.calls_tools or plan_format.written_in(reply.text, setup):
        run.count_as("plan")
        return reply
    flush()
    return reply


def _drafts(run: Run) -> tuple[Callable[[str], None] | None, Callable[[], None]]:
    """Where the reply's tokens go. One that begins like JSON may be a plan, so it is held back until that is known."""
    held: list[str] = []
    number, passing = len(run.state.attempts) + 1, False

    def flush() -> None:
        while held:
            run.emit(Token(held.pop(0), number))

    def take(text: str) -> None:
        nonlocal passing
        held.append(text)
        start = "" if passing else "".join(held[:20]).lstrip()
        if passing := passing or not (start.startswith(("{", "```json", "```\n")) or "```json".startswith(start)):
            flush()

    return answer_tokens(take) if run.live.tokens else None, flush


def _obstacle(run: Run, turns: Sequence[Turn]) -> Issue | None:
    """What ends the attempt here. The model hears of any other error, and goes on."""
    errors = [result.error for result in turns[-1].results if result.error]
    can_wait = run.setup.reflection and len(run.state.attempts) + 1 < run.max_attempts
    for error in errors:
        if error.kind is IssueKind.BUDGET or (error.kind is IssueKind.TRANSIENT_ERROR and can_wait):
            return error
    own = [turn.results for turn in turns if turn.attempt == len(run.state.attempts) + 1]
    if len(own) >= MAX_TURNS:
        return Issue(kind=IssueKind.BUDGET, message=f"The model was still calling tools after {MAX_TURNS} turns.")
    last_good = max((at for at, results in enumerate(own) if not all(step.failed for step in results)), default=-1)
    fruitless = [[call_of(step) for step in results] for results in own[last_good + 1 :]]
    stuck = len(fruitless) >= _FRUITLESS_TURNS or (fruitless and fruitless.count(fruitless[-1]) >= _SAME_FAILURES)
    return errors[0] if stuck else None


def _standing(turns: Sequence[Turn]) -> list[StepResult]:
    return [step for step in standing([turn.results for turn in turns]) if not step.replayed]


def _is_made_again(result: StepResult) -> bool:
    return result.error is not None and result.error.kind in _MADE_AGAIN


def _kept(reply: Reply) -> dict[str, Any]:
    assert reply.message
    return reasoning.stored(reply.message)
