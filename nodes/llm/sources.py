"""The evidence of a run: the context, then step results, numbered from [1], and the conversation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.llm import fitting, messages
from reflectory.nodes.llm.meter import written
from reflectory.nodes.origins.origin import Origin
from reflectory.nodes.plans.plan import ANSWER
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_json, as_text

STEP_OUTPUT_TOKENS = 16_000
_FENCE_TOKENS = 40


def for_checks(run: Run, steps: Sequence[StepResult]) -> list[str]:
    """What a check gets as `context`. A tool's error may only repeat what a model made up, so it is no source."""
    said = [str(each.text) for each in history_of(run) if getattr(each, "status", "") != "error" and each.text]
    return [*run.state.context, *(messages.split_output(step.output)[0] for step in results_in(steps)), *said]


def origins(run: Run, steps: Sequence[StepResult], instructions: Sequence[str]) -> list[Origin]:
    """All that a call's values may come from besides the task: the evidence in order, less what a model wrote."""
    state = run.state
    said = [*state.hints, *(text for each in state.decisions for text in (as_text(each.args), each.message))]
    said += [step.note for step in steps if step.status is StepStatus.DECLINED]
    told = [*(Origin(text, "instructions") for text in instructions), *(Origin(text, "person") for text in said)]
    done = [step for step in steps if step.ok and step.tool]
    results = [_result(messages.split_output(step.output)[0], str(step.tool), step.args) for step in done]
    later = list(map(messages.restored, state.request.after_task))
    given = _origins_in(run, later) if later else [Origin(text, "source") for text in state.context]
    return [*told, *_origins_in(run, history_of(run)), *given, *results]


def _origins_in(run: Run, chat: Sequence[BaseMessage]) -> Iterator[Origin]:
    """The origins in a chat. A result whose id names no one call counts as handed all that its turn asked."""
    asked: list[Any] = []
    for message in chat:
        if isinstance(message, AIMessage):
            asked = message.tool_calls or asked
        elif not isinstance(message, ToolMessage):
            yield Origin(message.text)
        elif message.status != "error":
            own = [call for call in asked if call["id"] == message.tool_call_id]
            handed = [call["args"] for call in own or asked]
            args = handed[0] if len(handed) == 1 else handed
            # The arguments of a call that a person edited are theirs, and its result begins with a note that says so.
            note = run.setup.prompts.render("decision", type="edit", args=as_text(args), why="")
            edited = messages.is_of_an_edit(message) or (note and message.text.startswith(note))
            yield _result(message.text, message.name or (own[0]["name"] if own else "tool"), {} if edited else args)


def _result(text: str, tool: str, args: Any) -> Origin:
    return Origin(text, "result", tool, as_json(args if isinstance(args, Mapping) else {"input": args}))


def fitted(
    run: Run, steps: Sequence[StepResult], tokens: int, *, with_calls: bool = False
) -> tuple[list[BaseMessage], str]:
    """The conversation and the numbered sources within `tokens`. Any cut is reported.

    Earlier tool calls stay calls only `with_calls`, and if nothing was cut. Otherwise they are the assistant's text.
    """
    said, listed, whole = _fitted(run, steps, tokens, reviewing=False)
    if with_calls and whole:
        return history_of(run), listed
    return [each if each.type == "human" else AIMessage(each.text) for each in said], listed


def as_one_text(run: Run, steps: Sequence[StepResult], tokens: int, *, reviewing: bool = False) -> str:
    """The same for a prompt that only reads about the conversation."""
    said, listed, _ = _fitted(run, steps, tokens, reviewing=reviewing)
    turns = [{"human": "User: ", "ai": "Assistant: "}.get(each.type, "") + each.text for each in said]
    return "\n\n".join(filter(None, [*turns, listed]))


def showing(run: Run, text: str, steps: Sequence[StepResult]) -> HumanMessage:
    """That prompt, with every image and file of the run."""
    earlier = [block for message in history_of(run) for block in messages.attachments_in(message.content)]
    return HumanMessage(messages.content_of(text, [*earlier, *attachments(run, steps)]))


def attachments(run: Run, steps: Sequence[StepResult]) -> list[messages.Block]:
    returned = [block for step in results_in(steps) for block in messages.split_output(step.output)[1]]
    return [*run.state.request.attachments, *returned]


def history_of(run: Run) -> list[BaseMessage]:
    return [messages.restored(each) for each in run.state.request.history if each["type"] != "system"]


def _fitted(
    run: Run, steps: Sequence[StepResult], tokens: int, *, reviewing: bool
) -> tuple[list[BaseMessage], str, bool]:
    said, results = [each for each in history_of(run) if each.content or written(each)], results_in(steps)
    listed = [*run.state.context, *(f"{label(step)} returned: {_shown(run, step, reviewing)}" for step in results)]
    parts = [*(_returned(run, each.text) if each.type == "tool" else written(each) for each in said), *listed]
    if not parts:
        return [], "", True
    kept = fitting.fit(parts, tokens - _FENCE_TOKENS, run.state.task)
    if kept != parts:
        dropped = kept.count(None)
        shortened = sum(new != old for new, old in zip(kept, parts, strict=True)) - dropped
        unseen = not reviewing and bool(results) and kept[-len(results) :] != parts[-len(results) :]
        what = f"of {len(parts)} parts, the oldest {dropped} were left out and {shortened} summarized, to fit"
        run.report_cut(what, unseen=unseen)
    turns = []
    for message, new, old in zip(said, kept, parts, strict=False):
        if new is not None:
            text = _returned(run, new) if message.type == "tool" and new != old else new
            content = messages.content_of(text, messages.attachments_in(message.content))
            turns.append(message.model_copy(update={"content": content}))
    lines = [f"[{number}] {text}" for number, text in enumerate(kept[len(said) :], 1) if text is not None]
    if missing := len(listed) - len(lines):
        lines.insert(0, f"[{missing} earlier sources were cut]")
    return turns, "\n\n".join(lines), kept == parts


def _returned(run: Run, text: str) -> str:
    return run.setup.prompts.render("tool_result", result=text)


def failures(run: Run, steps: Sequence[StepResult]) -> str:
    lines = [
        step.error.message if step.error else f"{label(step)} was {step.status}. {step.note}".removesuffix(". ")
        for step in steps
        if not step.ok
    ]
    return clip("\n".join(lines), run.setup.policy.max_feedback_chars)


def label(step: StepResult) -> str:
    if not step.tool:
        return f"step {step.id}"
    args = step.args.items() if isinstance(step.args, dict) else [("input", step.args)]
    return f"{step.tool}({clip(', '.join(f'{name}={as_text(value)}' for name, value in args), 200)})"


def results_in(steps: Sequence[StepResult]) -> list[StepResult]:
    return [step for step in steps if step.ok and (step.id != ANSWER or step.output is not None)]


def _shown(run: Run, step: StepResult, reviewing: bool) -> str:
    text = messages.split_output(step.output)[0]
    if estimate(text) > STEP_OUTPUT_TOKENS:
        what = f"the result of step {step.id} was summarized to {STEP_OUTPUT_TOKENS:,} tokens"
        run.report_cut(what, unseen=not reviewing)
        text = fitting.summarized(text, STEP_OUTPUT_TOKENS, run.state.task)
    return "\n".join(filter(None, [text, step.note]))
