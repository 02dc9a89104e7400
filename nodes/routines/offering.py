"""The routines that an agent has in a scope, and those that a run may be a case of."""

from collections.abc import Sequence
from datetime import date

from reflectory.ledger.learning.ranking import wording_of
from reflectory.ledger.learning.recall import Procedure
from reflectory.nodes.llm import briefing
from reflectory.nodes.plans.routine import Program
from reflectory.nodes.routines import days, matching
from reflectory.nodes.routines.describing import Routine, Routines, routine_of
from reflectory.nodes.routines.grouping import MOST_EXAMPLES, Kind, Workshop
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.runtime.setup import Setup


def kinds_of(setup: Setup, scope: str | None, *, held_out: str | None = None) -> list[Kind]:
    """`held_out` is a task whose own example is left out, as in an evaluation."""
    holdings = setup.ledger.repertoire.of(setup.name, scope)
    if not holdings.procedures:
        return []
    workshop = _workshop(setup)
    others = [each for each in holdings.procedures if held_out is None or wording_of(each.task) != wording_of(held_out)]
    if len(others) < len(holdings.procedures):
        return workshop.kinds(others, holdings.objections)
    if workshop.key not in holdings.worked_out:
        holdings.worked_out[workshop.key] = workshop.kinds(others, holdings.objections)
    kinds: list[Kind] = holdings.worked_out[workshop.key]
    return kinds


def described(setup: Setup, scope: str | None) -> Routines:
    """With the examples that make no routine, and why."""
    kinds, examples = kinds_of(setup, scope), setup.ledger.repertoire.of(setup.name, scope).procedures
    unused = [
        Routine(task=some[0].task, steps=[], examples=sorted(each.id for each in some[:MOST_EXAMPLES]), problem=problem)
        for problem, some in _workshop(setup).unused(examples, kinds).items()
    ]
    return Routines([*map(routine_of, kinds), *unused])


def _workshop(setup: Setup) -> Workshop:
    return Workshop(setup.allowed_tools, setup.instructions, key=(setup.work_version, *setup.allowed_tools))


def may_follow(run: Run) -> bool:
    """Not where the work may depend on what no example shows: earlier turns, sources, images or a hint."""
    setup, state, request = run.setup, run.state, run.state.request
    has_more = state.context or request.attachments or any(each["type"] != "system" for each in request.history)
    is_own_work = setup.plan is True and not setup.hosted and request.draft is None and run.worker.model is not None
    return bool(setup.tools and is_own_work and not has_more) and len(state.task) <= matching.LONGEST_TASK


def offered(run: Run, near: Sequence[Procedure]) -> list[Program]:
    """`near` has the examples that recall found. It reads the ledger, so call it through `run.on_ledger`."""
    task = run.state.task
    kinds = kinds_of(run.setup, run.state.request.scope, held_out=task if run.setup.evaluating else None)
    programs = [kind.program for kind in kinds if kind.program and not kind.problem]
    return matching.candidates(task, programs, {each.id: each.similarity for each in near}, today_of(run))


def today_of(run: Run) -> date:
    return days.today_by(briefing.instructions(run)) or run.setup.ledger.clock().date()
