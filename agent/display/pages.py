"""What each display shows, and what it leaves out to stay small. `Result` calls these, so its type goes unnamed."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables.graph import Graph

from reflectory.display import fields
from reflectory.display.difference import difference
from reflectory.display.drawing import graph_svg
from reflectory.display.narration import attempt_count, origin_of, standing_of, why_reviewed
from reflectory.ledger.display.entries import place
from reflectory.ledger.display.markup import LINE, percent, renderer
from reflectory.ledger.queue.wording import STOPPED, steps
from reflectory.ledger.records.run import StoredRun
from reflectory.nodes.attempts.records import Attempt, Issue, IssueKind, StopReason
from reflectory.nodes.plans.plan import DIRECT
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.tools.weighing import bound_on, bounded_tools
from reflectory.nodes.values import as_text

MOST_ATTEMPTS, MOST_CALLS, MOST_MESSAGES, MOST_RESULTS = 6, 6, 6, 20
PROMPT_CHARS = 40_000
"""Shared by all the prompts and replies of one display."""

render = renderer("reflectory.display", as_text=as_text, attempt_count=attempt_count, standing=standing_of)


def result_html(result: Any) -> str:
    best, plan = result.best, result.plan
    told = {issue.message for attempt in result.attempts for issue in attempt.issues}
    unsure = result.stop_reason is StopReason.UNSURE
    stopped = "Verified: every check passed" if result.verified and not unsure else STOPPED.get(result.stop_reason)
    return render(
        "result",
        result=result,
        title=f"❔ {(standing_of(result) or 'unsure').capitalize()}" if unsure else None,
        stopped=stopped or "Stopped",
        unsure=unsure,
        statements=best.grounding.statements if best and best.grounding else [],
        fields=fields.rows_of(result),
        source=fields.marked_source(result),
        origin=origin_of(result),
        why_reviewed=why_reviewed(result),
        earlier=steps(StoredRun(result.entry.to_dict())) if result.waiting and result.entry else "",
        plan=None if plan is None or plan == DIRECT else plan,
        direct=plan == DIRECT,
        # The plan is the last one made, so its states are the last attempt's.
        steps={step.id: step for attempt in result.attempts[-1:] for step in attempt.steps},
        errors=[error for error in result.errors if error not in told],
        **_about(result.attempts, best),
    )


def attempts_html(attempts: Sequence[Attempt]) -> str:
    return render("attempts", **_about(attempts, None))


def results_html(results: Sequence[Any]) -> str:
    """Of a large batch, the runs that did not succeed come first in the choice of rows."""
    chosen = sorted(sorted(range(len(results)), key=lambda index: results[index].ok)[:MOST_RESULTS])
    return render(
        "results",
        total=len(results),
        succeeded=sum(result.ok for result in results),
        unsure=sum(result.stop_reason is StopReason.UNSURE for result in results),
        rescued=sum(result.ok and not all(first.accepted for first in result.attempts[:1]) for result in results),
        tokens=sum(result.usage.total_tokens for result in results),
        rows=[(index, results[index]) for index in chosen],
    )


def agent_html(setup: Setup, graph: Graph) -> str:
    workers, limits = [worker.name for worker in setup.workers], setup.limits
    facts = {
        "Model" if setup.workers[0].model else "Executor": workers[0],
        "Fallbacks": ", ".join(workers[1:]),
        "Tools": ", ".join(setup.allowed_tools),
        "Read-only": ", ".join(name for name, tool in setup.allowed_tools.items() if is_read_only(tool)),
        "Error bound": _bounds(setup),
        "Guards": ", ".join(guard.name for guard in setup.guards),
        "Approval": ", ".join(name for name, rule in setup.approve.items() if rule),
        "Checks": ", ".join(check.name for check in setup.checks),
        "Criteria": "; ".join(setup.criteria),
        "Output": (setup.output_schema or {}).get("title", setup.output_type),
        "Strategy": setup.strategy,
        "Limits": f"attempts {limits.attempts if setup.reflection else 1:,} · tokens {limits.tokens:,} · "
        f"seconds {limits.seconds:,g}",
        "Ledger": place(setup.ledger),
    }
    return render("agent", name=setup.name, graph=graph_svg(graph), facts=facts)


def _bounds(setup: Setup) -> str:
    """What `max_error` covers: the answer, and then the tools that have each bound."""
    tools: dict[float, list[str]] = {}
    for name in bounded_tools(setup):
        tools.setdefault(bound_on(setup, name, setup.tools[name]) or 0, []).append(name)
    parts = [f"{percent(setup.max_error)} of answers"] if setup.max_error else []
    parts += [f"{percent(bound)} of {'fields' if key == '*' else key}" for key, bound in setup.field_bounds.items()]
    parts += [f"{percent(bound)} of calls of {', '.join(names)}" for bound, names in tools.items()]
    return " · ".join(parts)


def _about(attempts: Sequence[Attempt], best: Attempt | None) -> dict[str, Any]:
    """The first attempt, the returned one and the latest ones."""
    ranked = sorted(range(len(attempts)), key=lambda index: (index != 0 and attempts[index] is not best, -index))
    rows = []
    for index in sorted(ranked[:MOST_ATTEMPTS]):
        attempt, before = attempts[index], attempts[index - 1] if index else None
        rows.append(
            {
                "attempt": attempt,
                "index": index,
                "returned": attempt is best and len(attempts) > 1,
                "change": difference(before.text, attempt.text) if before and before.text and attempt.text else None,
                "issues": [issue for issue in attempt.issues if not _is_in_a_verdict(issue)],
                "calls": [(call, _ends(call.messages, MOST_MESSAGES)) for call in _ends(attempt.prompts, MOST_CALLS)],
            }
        )
    calls = [call for row in rows for call in row["calls"]]  # type: ignore[attr-defined]
    sizes = [len(text) for call, messages in calls for text in (call.reply, *(text for _, text in messages))]
    return {"rows": rows, "total": len(attempts), "prompt_chars": _fair_share(sizes, PROMPT_CHARS)}


def _is_in_a_verdict(issue: Issue) -> bool:
    """A failed check or a low grade. A contradiction, which has no evidence of its own, is told nowhere else."""
    return issue.kind is IssueKind.FAILED_CHECK or (issue.kind is IssueKind.QUALITY and bool(issue.evidence))


def _ends(items: Sequence[Any], most: int) -> list[Any]:
    return list(items) if len(items) <= most else [items[0], *items[1 - most :]]


def _fair_share(sizes: list[int], budget: int) -> int:
    """The length to cut texts to, so that together they fit: short ones leave their share to the long ones."""
    for done, size in enumerate(sorted(sizes)):
        share = budget // (len(sizes) - done)
        if size > share:
            return share
        budget -= size
    return max([LINE, *sizes])
