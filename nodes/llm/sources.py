"""The evidence of a run: the context, then step results, numbered from [1], and the conversation."""

import itertools
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.data.attempts import StepResult
from reflectory.nodes.data.plans import ANSWER
from reflectory.nodes.data.values import as_text
from reflectory.nodes.llm import fitting
from reflectory.nodes.runtime.run import Run

STEP_OUTPUT_TOKENS = 16_000
_FENCE_TOKENS = 40
_ROLES = {"ai": "ai", "AIMessageChunk": "ai", "tool": "tool", "function": "tool"}
_NO_OPENING = "[What came before is not shown.]"


def for_checks(run: Run, steps: Sequence[StepResult]) -> list[str]:
    """What a check gets as `context`."""
    said = [text for role, text in run.state.request.conversation if role != "system"]
    return [*run.state.context, *(as_text(step.output) for step in _results(steps)), *said]


def fitted(run: Run, steps: Sequence[StepResult], tokens: int) -> tuple[list[BaseMessage], str]:
    """The conversation and the numbered sources within `tokens`. Any cut is reported.

    The turns begin with the user's and alternate, as some providers demand. A tool's result is in the assistant's.
    """
    said, listed = _fitted(run, steps, tokens)
    if said and said[0][0] != "human":
        said.insert(0, ("human", _NO_OPENING))
    turns = itertools.groupby(said, lambda turn: HumanMessage if turn[0] == "human" else AIMessage)
    return [kind("\n\n".join(text for _, text in group)) for kind, group in turns], listed


def as_one_text(run: Run, steps: Sequence[StepResult], tokens: int) -> str:
    """The same for a prompt that only reads about the conversation."""
    said, listed = _fitted(run, steps, tokens)
    turns = [{"human": "User: ", "ai": "Assistant: "}.get(role, "") + text for role, text in said]
    return "\n\n".join(filter(None, [*turns, listed]))


def _fitted(run: Run, steps: Sequence[StepResult], tokens: int) -> tuple[list[tuple[str, str]], str]:
    said = [(_ROLES.get(role, "human"), text) for role, text in run.state.request.conversation if role != "system"]
    said = [(role, text) for role, text in said if text.strip()]
    listed = [*run.state.context, *(_shown(run, step) for step in _results(steps))]
    parts = [*(_returned(run, text) if role == "tool" else text for role, text in said), *listed]
    if not parts:
        return [], ""
    kept = fitting.fit(parts, tokens - _FENCE_TOKENS, run.state.task)
    if kept != parts:
        dropped = kept.count(None)
        shortened = sum(new != old for new, old in zip(kept, parts, strict=True)) - dropped
        run.report_cut(f"of {len(parts)} parts, the oldest {dropped} were left out and {shortened} summarized, to fit")
    turns = [
        (role, _returned(run, new) if role == "tool" and new != old else new)
        for (role, _), new, old in zip(said, kept, parts, strict=False)
        if new
    ]
    lines = [f"[{number}] {text}" for number, text in enumerate(kept[len(said) :], 1) if text is not None]
    if missing := len(listed) - len(lines):
        lines.insert(0, f"[{missing} earlier sources were cut]")
    return turns, "\n\n".join(lines)


def _returned(run: Run, text: str) -> str:
    return run.setup.prompts.render("tool_result", result=text)


def failures(run: Run, steps: Sequence[StepResult]) -> str:
    lines = [step.error.message if step.error else f"{label(step)} was skipped" for step in steps if not step.ok]
    return clip("\n".join(lines), run.setup.policy.max_feedback_chars)


def label(step: StepResult) -> str:
    if not step.tool:
        return f"step {step.id}"
    args = step.args.items() if isinstance(step.args, dict) else [("input", step.args)]
    return f"{step.tool}({clip(', '.join(f'{name}={as_text(value)}' for name, value in args), 200)})"


def _results(steps: Sequence[StepResult]) -> list[StepResult]:
    return [step for step in steps if step.ok and (step.id != ANSWER or step.output is not None)]


def _shown(run: Run, step: StepResult) -> str:
    text = as_text(step.output)
    if estimate(text) > STEP_OUTPUT_TOKENS:
        run.report_cut(f"the result of step {step.id} was summarized to {STEP_OUTPUT_TOKENS:,} tokens")
        text = fitting.summarized(text, STEP_OUTPUT_TOKENS, run.state.task)
    return f"{label(step)} returned: {text}"
