"""A routine in the model's place. Its calls are turns like a model's, so the same gates hold and a model can go on."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage

from reflectory.nodes.attempts.records import StepResult, Strategy
from reflectory.nodes.llm import briefing
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.messages import split_output
from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.llm.sources import label
from reflectory.nodes.plans.routine import Progress
from reflectory.nodes.routines import matching, offering
from reflectory.nodes.routines.following import Follower, StopError
from reflectory.nodes.runtime.events import Token
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Recalled, WorkflowState, follows_routine
from reflectory.nodes.workers import turns


def taken_up(run: Run) -> Job[Update]:
    """At a run's start: the routine that its task is a case of, if there is one."""
    state = run.state
    if state.offer is None:
        return {}
    if (progress := (yield from matching.match(run, state.offer.programs, offering.today_of(run)))) is None:
        return {"offer": None}
    behind = [Recalled(id=each.id, kind="routine", task=each.task, text="") for each in progress.program.examples]
    return {"offer": None, "routine": progress, "recalled": [*state.offer.examples, *state.recalled, *behind]}


def next_turn(run: Run) -> Job[Update]:
    """The plan node's update. It has no plan if the model is to take over."""
    state, progress = run.state, run.state.routine
    if progress is None or not follows_routine(state):
        return {}
    if state.pending.strategy not in (Strategy.FIRST, Strategy.WAIT):
        return {"routine": progress.model_copy(update={"stopped": "its attempt was not accepted"})}
    follower = Follower(run, progress)
    try:
        step = yield from follower.next()
        nothing = follower.found_nothing if step is None else None
    except StopError as stop:
        return {"routine": progress.model_copy(update={"stopped": str(stop), "has_candidates": stop.has_candidates})}
    if step is None:
        return turns.planned(run, (yield from _answer(run, progress, nothing)))
    asked = AIMessage("", tool_calls=[{"name": step.tool, "args": args, "id": None} for args in step.calls])
    places = progress.turns | {step.place: len(state.turns or ())}
    update = turns.planned(run, Reply("", calls_tools=True, message=asked))
    return update | {"routine": progress.model_copy(update={"turns": places})}


def _answer(run: Run, progress: Progress, nothing: str | None) -> Job[Reply]:
    """Code says what was done, unless the answer has a form to keep, or the examples show that people read it."""
    program, made = progress.program, run.state.turns or []
    steps = [step for turn in made for step in turn.results]
    has_form = (
        run.setup.output
        or run.criteria
        or any(check.requirement and "steps" not in check._wants for check in run.checks)
    )
    if has_form or (program.has_answers and not nothing):
        prompt = briefing.answer_prompt(run.after({"recalled": []}), steps)
        return (yield from call_model(run, run.model, prompt, phase="answer", schema=run.setup.output_schema))
    acted = [step for place, turn in progress.turns.items() if program.calls[place].acts for step in made[turn].results]
    deeds = [": ".join(filter(None, [label(step), split_output(step.output)[0][:300]])) for step in acted]
    text = run.setup.prompts.render("routine_answer", deeds=deeds, nothing=nothing or "")
    if run.live.tokens:
        run.emit(Token(text, len(run.state.attempts) + 1))
    return Reply(text)


def left_undone(state: WorkflowState, steps: Sequence[StepResult]) -> str | None:
    """A doubt, if the model took over with records in hand that such tasks act on, and then did not act."""
    progress = state.routine
    if progress is None or not progress.has_candidates:
        return None
    acting = {call.tool for call in progress.program.calls if call.acts}
    own = (step for turn in (state.turns or [])[len(progress.turns) :] for step in turn.results)
    if any(step.tool in acting and not step.failed for step in (own if state.turns else steps)):
        return None
    return f"The routine stopped because {progress.stopped}, and nothing more was done."
