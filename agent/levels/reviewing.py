"""What the reviews share: a metered run without retries, its checks, and the question to the critic."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import clip, estimate
from reflectory.nodes.attempts.records import Execution
from reflectory.nodes.checks.protocol import Verdict
from reflectory.nodes.llm import fitting, sources
from reflectory.nodes.llm.call import call_for_json
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.options.limits import MAX_CONTEXT_CHARS
from reflectory.nodes.reflection import reviewers
from reflectory.nodes.reflection.checking import check_answer
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.jobs import Call, Job, adrive, drive
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_text
from reflectory.running.launcher import Launcher

R = TypeVar("R")


@dataclass(frozen=True)
class Findings:
    """What the checks said. `broken` is true if one of them gave no verdict."""

    verdicts: list[Verdict] = field(default_factory=list)
    broken: bool = False

    @property
    def failures(self) -> list[str]:
        return [v.feedback or f"The check {v.name} failed." for v in self.verdicts if not v.passed]


def metered(launcher: Launcher, task: str | None, options: Mapping[str, Any], body: Callable[[Run], Job[R]]) -> Job[R]:
    """Run `body` under the agent's limits, as one Runnable so that the caller's callbacks see its calls."""
    task = launcher.setup.prompts.render("unstated_task", draft="") if task is None else task
    state, live = launcher.prepare(task, options)

    def review(_: object, config: RunnableConfig) -> R:
        return drive(body(Run(launcher.setup, state, config, live)))

    async def areview(_: object, config: RunnableConfig) -> R:
        return await adrive(body(Run(launcher.setup, state, config, live)))

    step, given = RunnableLambda(review, areview, name="reflect"), options.get("config")
    outcome: R = yield Call(lambda: step.invoke(task, given), lambda: step.ainvoke(task, given))
    return outcome


def for_critic(launcher: Launcher, level: str) -> Launcher:
    """The agent without its own checks and criteria, which are about answers."""
    if launcher.setup.critic is None:
        raise UsageError(f'reflect(level="{level}") needs a model. Give the agent one, or critic=model.')
    bare: dict[str, Any] = {"checks": (), "criteria": (), "output": None, "max_error": None, "audit": 0.0}
    setup = dataclasses.replace(
        launcher.setup, judging="never", call_bounds={}, field_bounds={}, reads_documents=False, **bare
    )
    return Launcher(setup)


def as_parts(items: Sequence[Any]) -> list[str]:
    parts = [as_text(item) for item in items]
    if (size := sum(map(len, parts))) > MAX_CONTEXT_CHARS:
        raise UsageError(f"The subject has {size:,} characters and the limit is {MAX_CONTEXT_CHARS:,}. Pass less.")
    return parts


def check(run: Run, subject: Any) -> Job[Findings]:
    if not run.checks:
        return Findings()
    checked = yield from check_answer(run, Execution(output=subject))
    for issue in checked.broken:
        run.issues.append(issue)
        run.error(issue.message)
    return Findings(checked.verdicts, bool(checked.broken))


def ask_critic(
    run: Run, opening: str, parts: Sequence[str], facts: Sequence[str], fields: dict[str, Any]
) -> Job[dict[str, Any]]:
    """The critic's reply, or an empty one with the cause in `errors`. `fields` maps a choice's name to its options."""
    assert run.setup.critic
    choices = {name: options for name, options in fields.items() if isinstance(options, tuple)}
    shapes = fields | {name: {"type": "string", "enum": list(map(str, each))} for name, each in choices.items()}
    schema = reviewers.object_of(shapes | {"recommendations": reviewers.TEXTS, "confidence": reviewers.SCALE})
    findings = clip("\n".join(facts), run.setup.policy.max_feedback_chars)
    render = functools.partial(run.setup.prompts.render, "review", task=run.state.task, findings=findings)

    def prompt(room: int) -> list[BaseMessage]:
        room -= size_of([SystemMessage(opening), HumanMessage(render(sources=" ", work=""))])
        listed = sources.as_one_text(run, [], max(room // 3, room - sum(estimate(p) + 4 for p in parts)))
        kept = fitting.fit(parts, room - estimate(listed), run.state.task)
        if kept != list(parts):
            run.report_cut("the oldest parts of the subject were summarized or left out, to fit")
        work = "\n".join(filter(None, kept))
        if not work:
            raise BudgetError("none of the subject fits the token limit. Raise Limits(tokens=...).")
        return [SystemMessage(opening), HumanMessage(render(sources=listed, work=work))]

    def read(reply: dict[str, Any]) -> dict[str, Any]:
        return reply | {name: _chosen(name, reply.get(name), options) for name, options in choices.items()}

    try:
        return (yield from call_for_json(run, run.setup.critic, prompt, read, phase="critic", schema=schema))
    except Exception as error:
        run.error(f"The critic gave no review: {describe(error)}")
        return {}


def written(run: Run, reply: Mapping[str, Any], findings: Findings, comment: str) -> dict[str, Any]:
    """The fields that a review takes from the checks, from the critic's reply and from the meter."""
    return {
        "feedback": "\n".join(filter(None, [*findings.failures, comment])),
        "verdicts": findings.verdicts,
        "recommendations": reviewers.screened_texts(run, reply.get("recommendations")),
        "confidence": reviewers.fraction(reply.get("confidence")),
        "issues": run.issues,
        **spent(run),
    }


def spent(run: Run) -> dict[str, Any]:
    total = run.closed({})["spent"]
    return {"usage": total.usage, "seconds": total.seconds, "errors": total.errors}


def _chosen(name: str, value: Any, options: Sequence[StrEnum]) -> StrEnum:
    for option in options:
        if isinstance(value, str) and "_".join(value.lower().split()) == option:
            return option
    raise ValueError(f'The JSON needs "{name}": one of {", ".join(options)}.')
