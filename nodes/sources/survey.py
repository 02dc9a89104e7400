"""Before a run under `max_error`: what the ledger would answer, and which workers are worth asking."""

import random

from reflectory.ledger.classifier.proposing import Proposal
from reflectory.ledger.index import task_key
from reflectory.ledger.learning.search import Query
from reflectory.ledger.trust.claims import LEDGER, REPEAT, Claim
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import GLIMPSE_CHARS, Run
from reflectory.nodes.state import Outlook, Recalled
from reflectory.nodes.trust.claims import terms_of, weighed


def survey(run: Run, query: Query) -> Job[Outlook]:
    try:
        outlook: Outlook = yield run.on_ledger(_look, run, query, seconds=run.time_for("recall"))
    except Exception as error:
        run.error(f"The ledger cannot say how sure an answer is: {describe(error)}")
        return Outlook(workers=[], readable=False)
    return outlook


def _look(run: Run, query: Query) -> Outlook:
    setup, terms, ledger = run.setup, terms_of(run), run.setup.ledger
    proposal = ledger.classifier.propose(query, terms.label_of, closed=terms.closed) if setup.learn else Proposal()
    serial, rejected = ledger.trust.latest(terms, task_key(query.asked("example")))
    draw = random.Random(None if setup.seed is None else f"{setup.seed}:{serial}:{query.task[:1000]}").random()
    chances = [
        ledger.trust.chance_of_asking(terms, run.origin(place), is_first=place == 0)
        for place in range(len(setup.workers))
    ]
    outlook = Outlook(
        workers=[place for place, chance in enumerate(chances) if draw < chance],
        draw=draw,
        familiar=proposal.is_familiar,
        support=dict(proposal.support),
        rejected=None if query.held_out else rejected,
    )
    if proposal.label is None or not proposal.examples or not _ledger_may_answer(run):
        return outlook
    claim = Claim(
        source="ledger",
        value=proposal.label if setup.output else proposal.examples[0][0].text.strip(),
        origin=REPEAT if proposal.is_repeat else LEDGER,
        served=proposal.version,
        label=proposal.label,
        signals=dict(proposal.signals),
    )
    may_show_tasks = run.state.request.recall  # Inside another graph and without a scope, they may be another user's.
    behind = [
        Recalled(
            id=card.id,
            kind="example",
            task=card.task if may_show_tasks else "",
            text=card.text,
            similarity=round(cosine, 4),
        )
        for card, cosine in proposal.examples
    ]
    return outlook.model_copy(update={"proposal": weighed(run, claim, outlook), "behind": behind})


def _ledger_may_answer(run: Run) -> bool:
    """Not in place of tool calls, nor where the answer may depend on what the ledger does not see."""
    request = run.state.request
    earlier_turns = any(message["type"] != "system" for message in request.history)
    others = run.setup.tools or run.live.needs_model or request.draft is not None
    unread = sum(len(text) + 1 for text in run.state.context) > GLIMPSE_CHARS + 1
    return not (others or earlier_turns or unread or request.attachments)
