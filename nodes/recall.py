"""The recall node: the examples and lessons nearest to the task."""

from collections.abc import Collection
from typing import Any

from reflectory.ledger.learning.recall import Memory
from reflectory.ledger.learning.search import Query
from reflectory.ledger.text import clip
from reflectory.nodes import documents
from reflectory.nodes.grounding.staleness import is_held_to_sources, is_stale
from reflectory.nodes.llm import procedures
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.queue.abandoned import drop_abandoned
from reflectory.nodes.routines import offering
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import ATTACHED, Run, Update, mark_of
from reflectory.nodes.sources.survey import survey
from reflectory.nodes.state import Offer, Recalled

RECALL_TOKENS = 400


def recall(run: Run) -> Job[Update]:
    yield from drop_abandoned(run)
    setup, request, task = run.setup, run.state.request, run.state.task
    update: Update = {} if request.run_id else {"request": run.named_request}
    recalls = setup.learn and request.recall
    if not recalls and setup.max_error is None:
        return update
    cap = min(RECALL_TOKENS, run.limits.tokens // 10)
    about: dict[str, Any] = {"name": setup.name, "scope": request.scope, "context": run.glimpse}
    about |= {"held_out": setup.evaluating}
    if callable(setup.policy.redact):  # As the stored tasks are; and they may be sent to an embedding service.
        task, about["context"] = setup.policy.cleaned(task), setup.policy.cleaned(about["context"])
    if setup.max_error is not None:
        update["outlook"] = outlook = yield from survey(run, Query(task, **about))
        if outlook.proposal and (outlook.proposal.is_vouched or not outlook.workers):
            return update | {"recalled": outlook.behind if recalls else []}  # Most likely no prompt is written.
    if not recalls:
        return update
    try:
        sizes = {"max_tokens": cap, "whole": setup.reads_documents}
        found = yield run.on_ledger(setup.ledger.recall, task, seconds=run.time_for("recall"), **sizes, **about)
        known, programs = [], []
        if setup.plan is True or setup.hosted:
            known = yield run.on_ledger(setup.ledger.procedures, task, seconds=run.time_for("recall"), **about)
        if offering.may_follow(run):
            programs = yield run.on_ledger(offering.offered, run, known, seconds=run.time_for("recall"))
        # The answer of a procedure says that something was done. Shown without its calls, it teaches to say so untruly.
        acted = {each.id for each in known if each.calls}
        found = [each for each in found if each.kind != "example" or _may_be_shown(run, each, acted)]
        for_a_record: list[Recalled] = []
        if setup.reads_documents:
            whole, found = ([each for each in found if each.kind == kind] for kind in ("example", "lesson"))
            corrected = yield run.on_ledger(setup.ledger.corrections, task, seconds=run.time_for("recall"), **about)
            chosen = run.on_ledger(documents.reminders, run, whole, corrected, cap, seconds=run.time_for("recall"))
            for_a_record, update["examples"] = yield chosen
    except Exception as error:
        run.error(f"Recall failed, so the run went on without it: {describe(error)}")
        return update
    usable = [each for each in known if setup.hosted or all(call["tool"] in setup.allowed_tools for call in each.calls)]
    memories = []
    if example := procedures.applicable(
        task, usable, {*setup.tools, *(c["tool"] for each in usable for c in each.calls)}
    ):
        told: dict[str, Any] = {
            "task": clip(example.task, 2000),
            "text": clip(example.answer, 2000),
            "calls": example.calls,
        }
        if is_held_to_sources(run):  # What its tools gave then may be outdated, and its answer with that.
            told |= {"text": "…", "calls": [{**call, "result": "…"} for call in example.calls]}
        memories.append(Recalled(id=example.id, kind="example", similarity=example.similarity, **told))
    others = [Recalled(id=e.id, kind=e.kind, task=e.task, text=e.text, similarity=e.similarity) for e in found]
    memories += [
        each for each in (*others, *for_a_record) if each.kind != "example" or not example or each.id != example.id
    ]
    if not programs:
        return update | {"recalled": memories}
    # An example of a routine that does not apply would lead the model to do the same.
    theirs = {each.id for program in programs for each in program.examples}
    offer = Offer(programs=programs, examples=[each for each in memories if each.id in theirs])
    return update | {"offer": offer, "recalled": [each for each in memories if each.id not in theirs]}


def _may_be_shown(run: Run, example: Memory, acted: Collection[str]) -> bool:
    """The words of a task about an image say nothing about its answer."""
    attachments = run.state.request.attachments
    is_of_the_same = mark_of(attachments) in example.task if attachments else ATTACHED not in example.task
    return is_of_the_same and example.id not in acted and not is_stale(run, example)
