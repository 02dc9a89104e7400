"""What a worker is told: the constant part first, so that servers can cache it, then the task and the retry."""

from __future__ import annotations  # Or those of the inner functions are worked out at every call.

import json
import re
from collections.abc import Callable, Collection, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflectory.ledger.text import clip
from reflectory.nodes.attempts.hindsight import says_what_to_change
from reflectory.nodes.attempts.records import Attempt, IssueKind, StepResult, Strategy
from reflectory.nodes.attempts.strategies import RETRIES
from reflectory.nodes.llm import grammar, messages, procedures, sources
from reflectory.nodes.llm.call import Prompt
from reflectory.nodes.llm.labels import label_checks, labels_of
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_text

POLISH_SCORE = 0.7
_LAST_ANSWER_CHARS = 24_000
_EARLIER_ANSWER_CHARS = 300


def answer_prompt(run: Run, steps: Sequence[StepResult]) -> Prompt:
    compose = opening(run, steps, with_tools=False)

    def prompt(room: int) -> list[BaseMessage]:
        retry = _retry(run, min(_LAST_ANSWER_CHARS, max(room, 200)))
        bare = [*compose([], ""), *retry]
        history, listed = sources.fitted(run, steps, room - size_of(bare))
        return [*compose(history, listed), *retry] if history or listed else bare

    return prompt


def opening(run: Run, steps: Sequence[StepResult] = (), *, with_tools: bool = True) -> Callable[..., list[BaseMessage]]:
    """Makes a prompt up to the task, from the turns before it, the sources, and the ids that later calls have.

    A prompt `with_tools` goes on after the task, so hints and a fresh try's words are left for its end.
    """
    state, closing = run.state, _closing_examples(run)
    said = [system_text(run), run.setup.prompts.render("tool_use") if with_tools else ""]
    system = [SystemMessage("\n\n".join(filter(None, said)))] if any(said) else []

    def compose(history: list[BaseMessage], listed: str, taken: Collection[str] = ()) -> list[BaseMessage]:
        text = run.setup.prompts.render(
            "answer",
            task=state.task,
            examples="" if closing else recalled(run, "example", procedure=run.setup.hosted),
            lessons=recalled(run, "lesson"),
            sources=listed,
            failures=sources.failures(run, steps),
            hints=[] if with_tools else state.hints,
            variation="\n\n".join(filter(None, [closing, "" if with_tools else fresh_try(run)])),
        )
        asked = HumanMessage(messages.content_of(text, sources.attachments(run, steps)))
        return [*system, *(messages.well_paired([*history, asked], taken) if history else [asked])]

    return compose


def instructions(run: Run) -> str:
    """The agent's instructions, then those that a parent's system messages hold."""
    inherited = [messages.text_of(each["content"]) for each in run.state.request.history if each["type"] == "system"]
    return "\n\n".join(filter(None, [run.setup.instructions, *inherited]))


def system_text(run: Run) -> str:
    schema = run.setup.output_schema
    return run.setup.prompts.render(
        "system",
        instructions=instructions(run),
        requirements=[*(check.requirement for check in run.checks if check.requirement), *run.criteria],
        schema=json.dumps(schema, ensure_ascii=False, separators=(",", ":")) if schema else "",
    )


def _closing_examples(run: Run) -> str:
    """A small model heeds examples only after the task. It copies them there, which suits only a choice of label."""
    if not (_is_small(run) and _is_choice(run) and (examples := recalled(run, "example", nearest_first=True))):
        return ""
    return run.setup.prompts.render(
        "answer", task="", examples=examples, lessons="", sources="", failures="", hints=[], variation=""
    )


def _is_choice(run: Run) -> bool:
    return labels_of(run.setup.output, *label_checks(run.checks)).closed


def _is_small(run: Run) -> bool:
    return run.worker.model is not None and run.worker.model.small


def recalled(run: Run, kind: str, *, nearest_first: bool = False, procedure: bool = False) -> str:
    """Recalled entries of one kind. The nearest example comes last unless asked, to stand next to the task."""
    kinds = ("lesson", "correction") if kind == "lesson" else (kind,)
    found = [memory for memory in run.state.recalled if memory.kind in kinds and memory.calls is None]
    if kind == "example":
        ordered = found if nearest_first else reversed(found)
        told = [f"Task: {memory.task}\nAnswer: {memory.text}" for memory in ordered]
        return "\n\n".join(filter(None, [*told, procedure_text(run) if procedure else ""]))
    return "\n".join(f"- {memory.text}" for memory in found)


def procedure_text(run: Run) -> str:
    """The recalled procedure, for a prompt that cannot hold tool calls."""
    if (example := run.state.procedure) is None:
        return ""
    calls = procedures.shown(example.calls or ())
    lines = [f"{call['tool']}({as_text(call['args'])}) returned: {call['result']}" for call in calls]
    answer = [f"Answer: {example.text}"] if example.text else []
    return "\n".join([f"Task: {example.task}", "Its tool calls:" if lines else "It needed no tool.", *lines, *answer])


def variation(run: Run) -> int:
    """Which fresh try this is, or 0. A worker that has not answered yet needs no varying."""
    state = run.state
    strategies = [attempt.strategy for attempt in state.attempts] + [state.pending.strategy]
    meant = [strategy for strategy in strategies if not RETRIES[strategy].unchanged]
    fresh = [RETRIES[each].fresh or (each is Strategy.REPAIR and _repairs_afresh(run)) for each in meant]
    return sum(fresh) if fresh[-1] else 0


def retry_grammar(run: Run) -> str:
    """A local model explains its label however it is told not to, and a small one writes a word that it must avoid."""
    if run.setup.output_schema or not _failed_a_check(run):
        return ""
    if labels := next((check._labels for check in run.checks if check._labels), ()):
        return grammar.among(labels)
    bans = dict.fromkeys(ban for check in run.checks for ban in check._bans)
    return grammar.avoiding(tuple(bans)) if _is_small(run) else ""


def _repairs_afresh(run: Run) -> bool:
    """A small model copies an answer that it is shown, so after a failed check it gets the feedback alone."""
    return _is_small(run) and _failed_a_check(run)


def _failed_a_check(run: Run) -> bool:
    return any(not attempt.checks_passed for attempt in _rejected(run)[-1:])


def _rejected(run: Run) -> list[Attempt]:
    return [attempt for attempt in run.state.attempts if attempt.text is not None and attempt.feedback]


def fresh_try(run: Run) -> str:
    """What a fresh try is told: why the last answer fell short, without that answer, and the requirements it broke."""
    if not (number := variation(run)):
        return ""
    nudge = run.setup.prompts.render("resample", number=number)
    if not (rejected := _rejected(run)):
        return nudge
    last = rejected[-1]
    broken = _broken(run, last)
    if run.retry.fresh and needs_no_feedback(run, last):
        return " ".join(broken) if run.model.llama_cpp else " ".join([nudge, *broken])
    nudge = " ".join([nudge, *(requirement for requirement, said in broken.items() if requirement not in said)])
    if not says_what_to_change(last):
        return nudge
    told, answer = feedback(run, last), (last.text or "").strip()
    if answer and answer in told:
        told = re.sub(rf"(?<!\w){re.escape(answer)}(?!\w)", "…", told)
    return "\n".join([run.setup.prompts.render("repair", feedback=told, earlier="", advice="", polish=None), nudge])


def needs_no_feedback(run: Run, attempt: Attempt) -> bool:
    """Whether a small model broke only stated requirements. Feedback then draws it back to its last answer."""
    failed = sum(not verdict.passed for verdict in attempt.verdicts)
    return _is_small(run) and 0 < failed == len(_broken(run, attempt))


def _broken(run: Run, attempt: Attempt) -> dict[str, str]:
    """Each broken requirement with its feedback. Checks may share a name, so each takes the next verdict of it."""
    verdicts, found = list(attempt.verdicts), {}
    for check in run.checks:
        if (verdict := next((each for each in verdicts if each.name == check.name), None)) is not None:
            verdicts.remove(verdict)
            if not verdict.passed and check.requirement:
                found[check.requirement] = verdict.feedback
    return found


def feedback(run: Run, attempt: Attempt) -> str:
    """Why an attempt fell short, capped by the policy."""
    errors = [issue.message for issue in attempt.issues if issue.kind.endswith("_error")]
    claims = [issue.message for issue in attempt.issues if issue.kind is IssueKind.QUALITY and not issue.evidence]
    lines = [attempt.feedback, *claims] if attempt.feedback else errors or [issue.message for issue in attempt.issues]
    return clip("\n".join(lines), run.setup.policy.max_feedback_chars)


def advice(run: Run, attempt: Attempt) -> str:
    """What the critic and the judge suggested."""
    reviews = [review for review in (attempt.critique, attempt.judgement) if review]
    lines = [line for review in reviews for line in (review.analysis, *review.suggestions) if line]
    return clip("\n".join(dict.fromkeys(lines)), run.setup.policy.max_feedback_chars)


def _retry(run: Run, answer_chars: int) -> list[BaseMessage]:
    """The last rejected answer with its feedback, and a glimpse of the one before."""
    rejected = _rejected(run)[-2:]
    if not rejected or variation(run):
        return []
    last = rejected[-1]
    earlier = ""
    if len(rejected) == 2 and rejected[0].text != last.text:
        glimpse = clip(rejected[0].text or "", _EARLIER_ANSWER_CHARS)
        earlier = f"{glimpse}\n{clip(feedback(run, rejected[0]), _EARLIER_ANSWER_CHARS)}"
    text = run.setup.prompts.render(
        "repair",
        feedback=feedback(run, last),
        earlier=earlier,
        advice=advice(run, last),
        polish=(last.score or 0) > POLISH_SCORE,
    )
    return [AIMessage(clip(last.text or "", answer_chars).strip() or "…"), HumanMessage(text)]
