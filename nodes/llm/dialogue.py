"""What a model that calls tools is told. Each prompt of a run begins with the one before it, which servers cache."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from reflectory.ledger.text import estimate
from reflectory.nodes.attempts.records import Attempt, StepResult
from reflectory.nodes.attempts.strategies import RETRIES
from reflectory.nodes.attempts.turns import Turn
from reflectory.nodes.llm import briefing, fitting, messages, procedures, reasoning, sources
from reflectory.nodes.llm.call import Prompt
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.runtime.run import Run

_LEFT_OUT = "[This result was left out, as it does not fit.]"
_NOT_SHOWN = "[An earlier reply is not shown.]"


def turn_prompt(run: Run) -> Prompt:
    """The system prompt, an example, the conversation, the task, and the turns so far."""
    opening, example, turns = briefing.opening(run), _example(run), _turns(run, run.state.turns or ())
    evidence = sum(map(estimate, sources.for_checks(run, [])))
    bare = size_of(opening([], ""))

    def prompt(room: int) -> list[BaseMessage]:
        shown = example if bare + evidence + size_of([*example, *turns]) <= room else []
        later = _fitted(run, turns, room - bare - min(evidence, room // 3))
        history, listed = sources.fitted(run, [], room - bare - size_of([*shown, *later]), with_calls=True)
        first = opening([*shown, *history], listed, {call["id"] for m in later for call in _calls(m)})
        return _alternating(run, first, later)

    return prompt


def news(run: Run) -> list[str]:
    """What the model has yet to be told. Its turn keeps this, so that it stays in its place in later prompts."""
    told = {text for turn in run.state.turns or () for text in turn.told}
    routine = run.state.routine
    stopped = routine and routine.turns and routine.stopped
    handover = run.setup.prompts.render("routine_stopped", reason=stopped) if stopped else ""
    return [text for text in [handover, *run.state.hints, briefing.fresh_try(run)] if text and text not in told]


def _alternating(run: Run, first: list[BaseMessage], later: list[BaseMessage]) -> list[BaseMessage]:
    """Both parts as one prompt. Some servers refuse two user turns in a row, and Mistral one after a result."""
    said = list(first)
    for message in later:
        if message.type == said[-1].type == "human":
            before = said.pop()
            attached = [*messages.attachments_in(before.content), *messages.attachments_in(message.content)]
            message = HumanMessage(messages.content_of(f"{before.text}\n\n{message.text}", attached))
        elif message.type == "human" and said[-1].type == "tool" and _is_mistral(run):
            said.append(AIMessage(_NOT_SHOWN))
        said.append(message)
    return said


def _is_mistral(run: Run) -> bool:
    return "mistral" in f"{run.model.service.provider} {run.model.name}".lower()


def _example(run: Run) -> list[BaseMessage]:
    """It is only shown: none of its calls is made."""
    if (example := run.state.procedure) is None:
        return []
    steps: list[StepResult] = []
    for turn, (tool, calls) in enumerate(groupby(procedures.shown(example.calls or ()), itemgetter("tool")), 1):
        for call in calls:
            fields = {"tool": tool, "args": call["args"], "output": call["result"], "turn": turn}
            steps.append(StepResult(id=f"example{len(steps) + 1}", **fields))
    asked = HumanMessage(run.setup.prompts.render("example", task=example.task))
    return [asked, *messages.as_messages(steps), AIMessage(example.text or ("Done." if steps else "Nothing to do."))]


def _turns(run: Run, turns: Sequence[Turn]) -> list[BaseMessage]:
    said: list[BaseMessage] = []
    attempts = run.state.attempts
    strategies = [attempt.strategy for attempt in attempts] + [run.state.pending.strategy]
    for turn in turns:
        said += map(HumanMessage, turn.told)
        if turn.results:
            answers = zip(turn.calls, turn.results, strict=True)
            said += [reasoning.restored(turn.reply), *(messages.answering(call["id"], step) for call, step in answers)]
        elif not turn.calls and turn.attempt <= len(attempts) and not RETRIES[strategies[turn.attempt]].fresh:
            said += [AIMessage(**turn.reply), HumanMessage(_go_on(run, attempts[turn.attempt - 1]))]
    return [*said, *map(HumanMessage, news(run))]


def _go_on(run: Run, attempt: Attempt) -> str:
    told = [briefing.feedback(run, attempt), sources.failures(run, attempt.steps) if attempt.feedback else ""]
    feedback, advice = "\n".join(filter(None, told)), briefing.advice(run, attempt)
    return run.setup.prompts.render("go_on", feedback=feedback, advice=advice) or "Go on."


def _fitted(run: Run, turns: list[BaseMessage], tokens: int) -> list[BaseMessage]:
    """The turns with whole results or, if those cannot fit, with shorter ones. That is reported."""
    if size_of(turns) <= tokens:
        return turns
    results = [message for message in turns if message.type == "tool"]
    texts = [str(message.text) for message in results]
    kept = fitting.fit(texts, tokens - size_of(turns) + size_of(results), run.state.task)
    cut = {id(old): new or _LEFT_OUT for old, new in zip(results, kept, strict=True) if new != old.text}
    if cut:
        names = ", ".join(dict.fromkeys(str(message.name) for message in results if id(message) in cut))
        run.report_cut(f"the model saw only a part of what {names} returned", unseen=True)
    return [each.model_copy(update={"content": cut[id(each)]}) if id(each) in cut else each for each in turns]


def _calls(message: BaseMessage) -> list[dict[str, str]]:
    return list(getattr(message, "tool_calls", ()))
