"""What a worker is told: the constant part first, so that servers can cache it, then the task and the retry."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflectory.nodes import budget, sources
from reflectory.nodes.model import Prompt, size_of
from reflectory.nodes.records import Attempt, IssueKind, StepResult, Strategy
from reflectory.nodes.run import Run

POLISH_SCORE = 0.7
_LAST_ANSWER_CHARS = 24_000
_EARLIER_ANSWER_CHARS = 300


def answer_prompt(run: Run, steps: Sequence[StepResult]) -> Prompt:
    state = run.state

    def compose(history: list[BaseMessage], listed: str, retry: list[BaseMessage]) -> list[BaseMessage]:
        text = run.setup.prompts.render(
            "answer",
            task=state.task,
            examples=recalled(run, "example"),
            lessons=recalled(run, "lesson"),
            sources=listed,
            failures=sources.failures(run, steps),
            hints=state.hints,
            variation=run.setup.prompts.render("resample", number=number) if (number := variation(run)) else "",
        )
        content: Any = (
            [{"type": "text", "text": text}, *state.request.attachments] if state.request.attachments else text
        )
        return [*opening, *history, HumanMessage(content), *retry]

    def prompt(room: int) -> list[BaseMessage]:
        retry = _retry(run, min(_LAST_ANSWER_CHARS, max(room, 200)))
        bare = compose([], "", retry)
        history, listed = sources.fitted(run, steps, room - size_of(bare))
        return compose(history, listed, retry) if history or listed else bare

    opening: list[BaseMessage] = [SystemMessage(text)] if (text := system_text(run)) else []
    return prompt


def instructions(run: Run) -> str:
    """The agent's instructions, then those that a parent's system messages hold."""
    inherited = [text for role, text in run.state.request.conversation if role == "system"]
    return "\n\n".join(filter(None, [run.setup.instructions, *inherited]))


def system_text(run: Run) -> str:
    schema = run.setup.output_schema
    return run.setup.prompts.render(
        "system",
        instructions=instructions(run),
        requirements=[*(check.requirement for check in run.checks if check.requirement), *run.criteria],
        schema=json.dumps(schema, ensure_ascii=False, separators=(",", ":")) if schema else "",
    )


def recalled(run: Run, kind: str) -> str:
    """Recalled entries of one kind. The nearest example comes last, next to the task."""
    found = [memory for memory in run.state.recalled if memory.kind == kind]
    if kind == "example":
        return "\n\n".join(f"Task: {memory.task}\nAnswer: {memory.text}" for memory in reversed(found))
    return "\n".join(f"- {memory.text}" for memory in found)


def variation(run: Run) -> int:
    """Which fresh try this is, or 0. A worker that has not answered yet needs no varying."""
    state = run.state
    strategies = [attempt.strategy for attempt in state.attempts] + [state.pending.strategy]
    meant = [strategy for strategy in strategies if strategy is not Strategy.WAIT]
    return meant.count(Strategy.RESAMPLE) if meant[-1] is Strategy.RESAMPLE else 0


def feedback(run: Run, attempt: Attempt) -> str:
    """Why an attempt fell short, capped by the policy."""
    errors = [issue.message for issue in attempt.issues if issue.kind.endswith("_error")]
    claims = [issue.message for issue in attempt.issues if issue.kind is IssueKind.QUALITY and not issue.evidence]
    lines = [attempt.feedback, *claims] if attempt.feedback else errors or [issue.message for issue in attempt.issues]
    return budget.clip("\n".join(lines), run.setup.policy.max_feedback_chars)


def advice(run: Run, attempt: Attempt) -> str:
    """What the critic and the judge suggested."""
    reviews = [review for review in (attempt.critique, attempt.judgement) if review]
    lines = [line for review in reviews for line in (review.analysis, *review.suggestions) if line]
    return budget.clip("\n".join(dict.fromkeys(lines)), run.setup.policy.max_feedback_chars)


def _retry(run: Run, answer_chars: int) -> list[BaseMessage]:
    """The last rejected answer with its feedback, and a glimpse of the one before."""
    rejected = [attempt for attempt in run.state.attempts if attempt.text is not None and attempt.feedback][-2:]
    if not rejected or variation(run):
        return []
    last = rejected[-1]
    earlier = ""
    if len(rejected) == 2 and rejected[0].text != last.text:
        glimpse = budget.clip(rejected[0].text or "", _EARLIER_ANSWER_CHARS)
        earlier = f"{glimpse}\n{budget.clip(feedback(run, rejected[0]), _EARLIER_ANSWER_CHARS)}"
    text = run.setup.prompts.render(
        "repair",
        feedback=feedback(run, last),
        earlier=earlier,
        advice=advice(run, last),
        polish=(last.score or 0) > POLISH_SCORE,
    )
    return [AIMessage(budget.clip(last.text or "", answer_chars).strip() or "…"), HumanMessage(text)]
