"""`calibrate`: put the agent on trial with cases whose answers are known, so that it need not wait for real ones."""

import dataclasses
import random
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from langchain_core.runnables import ensure_config

from reflectory.checkpoints.savers import open_saver
from reflectory.evaluation.answers import is_labelled, possible
from reflectory.evaluation.cases import Case, read_cases
from reflectory.evaluation.evaluating import Score, require_callable, row_of
from reflectory.evaluation.report import Report
from reflectory.evaluation.rows import Row
from reflectory.evaluation.teaching import example_of
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.learning.fields import of_a_reply
from reflectory.ledger.learning.teaching import Example, key_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import RECORD, WEIGHED_FIELDS
from reflectory.ledger.redaction import is_mangled, scrub
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.text import is_clipped
from reflectory.ledger.transfer.tables import Source
from reflectory.ledger.trust import bookkeeping, calibration
from reflectory.ledger.trust.claims import Terms
from reflectory.nodes.answers.calls import Calls
from reflectory.nodes.attempts.records import Attempt, StepStatus, StopReason
from reflectory.nodes.options.validation import as_label
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.run import ATTACHED
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.tools.weighing import bounded_tools, terms_on
from reflectory.nodes.trust import fields
from reflectory.nodes.trust.booking import as_stored, field_as_stored
from reflectory.nodes.trust.calls import call_as_stored
from reflectory.nodes.trust.claims import terms_for
from reflectory.nodes.values import as_json, as_text
from reflectory.result import Result
from reflectory.running import intake
from reflectory.running.batching import Batch, progress_bar
from reflectory.running.launcher import Launcher


class CalibrationOptions(TypedDict, total=False):
    """`Agent.calibrate` describes them."""

    scope: str | None
    restart: bool
    score: Score | None
    task: str
    expected: str
    name: str | None
    concurrency: int
    progress: bool | None


class _Item(NamedTuple):
    """`key` finds the entry that keeps its claims. `example` is what there is to learn, unless it is a run."""

    case: Case
    answer: Any
    key: str
    example: Example | None = None


def calibrate(
    launcher: Launcher,
    cases: Source | None,
    *,
    scope: str | None = None,
    restart: bool = False,
    score: Score | None = None,
    task: str = "task",
    expected: str = "expected",
    name: str | None = None,
    concurrency: int = 4,
    progress: bool | None = None,
) -> Job[Report]:
    setup, scope = launcher.setup, intake.scope_in(ensure_config(), as_label("scope=", scope))
    if not (setup.bounds_answers or setup.call_bounds):
        raise UsageError("calibrate earns trust under an error bound. Give the agent max_error=, or use evaluate.")
    if not isinstance(restart, bool):
        raise UsageError(f"restart is {restart!r}. Give True or False.")
    require_callable(score)
    Batch([], {"scope": scope}, concurrency=concurrency, progress=progress)  # It refuses options that do not fit.
    if cases is None and setup.max_error is None:
        what, how = ("fields", "answers") if setup.field_bounds else ("calls", "`calls`")
        raise UsageError(f"The verdicts on {what} count as they are given. To add some, give cases with their {how}.")
    if cases is None:
        items, owed = yield Call(lambda: _of_the_ledger(setup, scope))
    else:
        items, owed = (yield Call(lambda: _of_cases(setup, cases, scope, task, expected))), 0.0
    if restart:
        yield Call(lambda: _restart(setup, scope))
    trying = Launcher(_without_actions(setup), open_saver(":memory:") if setup.tools else None)
    rows: dict[int, Row] = {}
    # A file is often sorted by its answers, which no traffic is.
    order = random.Random(0).sample(range(len(items)), len(items))
    with progress_bar(len(items), progress) as advance:
        while places := order[len(rows) : len(rows) + max(concurrency, len(rows) // 20)]:
            part = [items[place] for place in places]
            batch = Batch(
                [each.case.as_task for each in part], {"scope": scope}, concurrency=concurrency, progress=False
            )
            results = yield from batch.work(trying)
            if all(result.stop_reason is StopReason.ERROR for result in results):
                raise ReflectoryError(
                    f"Calibration stopped after {len(rows):,} of {len(items):,} cases, which are kept. {results[0].why}"
                )
            for place, item, result in zip(places, part, results, strict=True):
                rows[place] = yield from row_of(trying.setup, item.case, item.answer, result, score)
                advance(result)
            judged = [(item, rows[place], result) for place, item, result in zip(places, part, results, strict=True)]
            owed = yield Call(lambda: _learn(setup, scope, judged, owed))  # noqa: B023  It is called at once.
    ordered = [rows[place] for place in range(len(items))]
    name = as_label("name=", name) or setup.name
    return Report(name=name, rows=ordered, labelled=is_labelled(setup), _redact=setup.policy.redact)


def _without_actions(setup: Setup) -> Setup:
    """A call that may act waits for an approval that never comes. An executor's cannot wait, so they are refused."""
    setup = dataclasses.replace(setup, evaluating=True, observers=(), on_give_up="best")
    if all(worker.model for worker in setup.workers):
        acting = {name: True for name, tool in setup.tools.items() if not is_read_only(tool)}
        return dataclasses.replace(setup, approve={**setup.approve, **acting}, has_checkpointer=bool(setup.tools))
    return dataclasses.replace(setup, policy=dataclasses.replace(setup.policy, allowed_tools=()))


def _of_cases(setup: Setup, cases: Source, scope: str | None, task: str, expected: str) -> list[_Item]:
    try:
        read, _ = read_cases(cases, task, expected)
        examples = [example_of(setup, case) for case in read]
    except UsageError as error:
        raise UsageError(f"{str(error).rstrip('.')}. Nothing was run.") from None
    owner = {"name": setup.name, "scope": scope, "shared": False}
    return [
        _Item(
            case,
            None if case.expected is None else possible(setup, case.expected, case.where),
            key_of(example, owner, setup.policy.redact),
            example,
        )
        for case, example in zip(read, examples, strict=True)
    ]


def _of_the_ledger(setup: Setup, scope: str | None) -> tuple[list[_Item], float]:
    """The sample's runs that can be tried again, and the number that cannot. Those count as errors."""
    sample = calibration.fair_sample(setup.ledger.store, setup.name, scope)
    if not (items := [item for run in sample if (item := _as_item(setup, run))]):
        raise UsageError(
            f"The ledger has no fair sample of judged runs for the agent {setup.name!r} in the scope {scope!r}. Give "
            "verdicts on what review() lists, or give calibrate some cases, which may be those that it had before."
        )
    if gaps := len(sample) - len(items):
        warnings.warn(
            f"{gaps:,} of the {len(sample):,} runs in the sample have no right answer, or were not kept whole. The "
            "report leaves them out, and the account takes each as an error, since they may be the hard ones.",
            stacklevel=1,
        )
    return items, float(gaps)


def _as_item(setup: Setup, run: StoredRun) -> _Item | None:
    answer, evidence, glimpse = calibration.right_answer(run), run.evidence, run.context or ""
    is_whole = bool(evidence.sources) or not is_clipped(glimpse)
    lacks = evidence.history or evidence.doc.get("cut") or ATTACHED in glimpse or not is_whole
    if answer is None or not run.task or lacks or is_mangled(answer, run.doc, run.feedback.doc):
        return None
    try:
        value = possible(setup, answer, run.id)
    except UsageError:  # The labels or the output type have changed since.
        return None
    context = evidence.sources or ([glimpse] if glimpse else [])
    return _Item(Case(run.id, f"{run.id}#1", run.task, answer, context, [], [], None), value, run.key or "")


def _restart(setup: Setup, scope: str | None) -> None:
    of_calls = [
        terms_on(setup, scope, tool, bound) for tool, bound in setup.call_bounds.items() if bounded_tools(setup)
    ]
    of_fields = [fields.terms_on(setup, scope, cover) for cover in setup.field_bounds]
    with setup.ledger.store.transaction() as tx:
        for terms in [terms_for(setup, scope), *of_fields, *of_calls]:
            if terms.max_error:
                bookkeeping.restart(tx, terms)


def _learn(setup: Setup, scope: str | None, judged: Sequence[tuple[_Item, Row, Result[Any]]], owed: float) -> float:
    """A case whose run stopped at a tool call says nothing of its answer, so it is owed like a run with no verdict."""
    if examples := [item.example for item, _, _ in judged if item.example]:
        setup.ledger.add_examples(examples, name=setup.name, scope=scope, redact=setup.policy.redact)
    with setup.ledger.store.transaction() as tx:
        for item, _, result in judged:
            calibration.take_calls(tx, item.key, _tried_calls(setup, scope, item, result))
            if item.example and item.example.record is not None and result.best and result.best.fields:
                terms = [fields.terms_on(setup, scope, cover) for cover in setup.field_bounds]
                calibration.take_fields(tx, item.key, _tried_fields(setup, tx, item, result.best), terms)
        if setup.max_error is None:
            return owed
        owed += sum(bool(result.waiting) for _, _, result in judged)
        tried = [_tried(setup, item, row, result) for item, row, result in judged if not row.error]
        return calibration.take(tx, terms_for(setup, scope), tried, owed=owed)


def _tried_fields(setup: Setup, tx: Transaction, item: _Item, attempt: Attempt) -> Doc:
    """What a case's entry gets: the agent's record and claims, and the verdicts that the case's answer makes."""
    assert item.example
    run = StoredRun(tx.run(item.key) or {})
    own, right = (scrub(each, secrets=setup.policy.redact, ours="") for each in (attempt.record, item.example.record))
    claims = [field_as_stored(setup, claim, is_seen=True) | {"asked": False} for claim in attempt.fields]
    said = run.feedback.doc | of_a_reply(StoredRun(run.doc | {RECORD: own}), {RECORD: right})
    return {RECORD: own, WEIGHED_FIELDS: claims, "feedback": said}


def _tried_calls(setup: Setup, scope: str | None, item: _Item, result: Result[Any]) -> list[tuple[Terms, Doc, bool]]:
    """A call is right if its case has it. A case without `calls` says nothing of any."""
    if item.case.calls is None:
        return []
    tried, left, kind = [], list(item.case.calls), Calls(setup.tools)
    asked = [step for step in result.steps if step.status is StepStatus.WAITING]
    for step, call in zip(asked, result.waiting, strict=False):
        made = {"tool": step.tool, "args": as_json(step.args)}
        if expected := next((each for each in left if kind.same([each], [made])), None):
            left.remove(expected)
        if claim := next((each for each in result.weighed_calls if each.id == call.id), None):
            terms = terms_on(setup, scope, claim.key, claim.max_error)
            tried.append((terms, call_as_stored(claim) | {"wrong": expected is None}, claim.is_vouched))
    return tried


def _tried(setup: Setup, item: _Item, row: Row, result: Result[Any]) -> calibration.Tried:
    """The reported claim comes last. Of the others, only a label can be held to the right answer without `score=`."""
    terms, best = terms_for(setup, None), result.best
    own = best.claims if best else []
    right = terms.label_of(as_text(item.answer))
    others = [claim for claim in result.passed_over if right is not None]
    claims = [as_stored(claim) | {"wrong": claim.label != right} for claim in others]
    claims += [as_stored(claim) | {"wrong": not row.right} for claim in own]
    assert setup.max_error
    was_sure = bool(own) and own[-1].is_vouched and (own[-1].confidence or 0) > 1 - setup.max_error
    return calibration.Tried(item.key, claims, was_sure)
