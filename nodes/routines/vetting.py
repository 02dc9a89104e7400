"""Rules that stand only in words. Code cannot read them, so the model is asked before a routine acts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.terms import FILLERS
from reflectory.ledger.text import clip
from reflectory.nodes.llm import briefing
from reflectory.nodes.origins.spelling import DATE
from reflectory.nodes.routines import asking
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run

_RULE = re.compile(
    r"\b(?:never|not|no|\w+n['’]t|only|unless|except|if|must|always|before|without|at most|at least|limit|maximum"
    r"|up to|over|above|under|below|avoid|forbidden|requires?|needs?)\b|\d"
)
_TIME = re.compile(rf"{DATE}|\d\d?:\d\d|\d\d? ?[ap]m".lower())


def rules_in_words(run: Run) -> str:
    """The instructions if they may hold a rule, and the lessons that were recalled. A role or a date is no rule."""
    said = briefing.instructions(run)
    is_english = not (FILLERS | {"today"}).isdisjoint(re.findall(r"\w{3,}", said.casefold()))
    has_rule = not is_english or _RULE.search(_TIME.sub(" ", said.casefold()))
    return "\n".join(filter(None, [said if has_rule else "", briefing.recalled(run, "lesson")]))


def is_allowed(run: Run, calls: Sequence[ToolCall], records: Sequence[Mapping[str, Any]]) -> Job[bool]:
    if not (rules := rules_in_words(run)):
        return True
    question = run.setup.prompts.render(
        "routine_rules",
        rules=rules,
        task=run.state.task,
        calls=[clip(str(each), 1000) for each in calls],
        records=list(map(asking.shown, records)),
    )
    # Asked whether a call breaks a rule, a small model always says no. This way round, it sees some.
    reply = yield from asking.ask(run, question, asking.object_of({"allowed": {"type": "boolean"}}))
    return reply.get("allowed") is True
