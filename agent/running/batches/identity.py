"""What tells one task of a batch from another: everything given to it that can change its answer."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.kinds import as_label, listed
from reflectory.nodes.data.values import fingerprint
from reflectory.nodes.runtime.place import apart
from reflectory.nodes.runtime.run import mark_of
from reflectory.options.model import as_checks
from reflectory.running import intake
from reflectory.running.batches.digests import Reading, read

Task = str | Mapping[str, Any]

_NEW_AT_EACH_CALL = ("thread_id", "run_id", "langgraph_request_id")  # A parent graph or its server sets these.
_REMEDY = 'Nothing was run. Give each such task its own run_id, as in {"task": ..., "run_id": "user-7"}.'


@dataclass(frozen=True)
class Identity:
    """A task, as digests. None of them changes when the list of tasks is sorted, cut or extended."""

    work: str
    """Its text, sources, history, criteria and `scope=`. Version 0.1.0 knew a task by this alone."""
    behalf: str
    """For whom it is done: its `runtime_context` and `configurable` values. Empty if it has neither."""
    terms: str
    """Its checks, its threshold and a scope from its config. Empty if it has none."""
    scope: str | None

    @property
    def is_plain(self) -> bool:
        return not (self.behalf or self.terms)

    @functools.cached_property
    def digest(self) -> str:
        return self.work if self.is_plain else fingerprint(self.work, self.behalf, self.terms)


@dataclass(frozen=True)
class Identified:
    """A task's identity, and what that leaves open."""

    identity: Identity
    unread: tuple[object, ...]
    """The connections, clients and functions in its `runtime_context` and `configurable` values."""
    names_somebody: bool
    """Whether those hold any text or number."""

    def holds_the_same_as(self, other: "Identified") -> bool:
        return list(map(id, self.unread)) == list(map(id, other.unread))


@dataclass(frozen=True)
class Order:
    """A task of a job, with the options of its own, and how it stands to the others in its list."""

    index: int
    task: dict[str, Any]
    identity: Identity
    number: int
    """Which of the tasks with this identity it is, from 1."""
    copies: int
    """How many tasks have this identity."""
    namesakes: int
    """How many tasks have the same `work`."""
    has_rivals: bool
    """Whether one of those, in the same scope, has another identity."""
    names_somebody: bool
    needs_its_run_id: bool
    """Whether only its run id tells for whom it is done."""

    @property
    def text(self) -> Any:
        return self.task.get("task", "")


def spelled_out(given: Task) -> dict[str, Any]:
    """A task as a mapping, with lists in place of the iterators that could be read only once."""
    task: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"task": given}
    for name in ("context", "criteria", "checks", "history"):
        if isinstance(task.get(name), Iterator):
            task[name] = _readable(listed, task[name], instead=task[name])
    return task


def identify(tasks: Iterable[Mapping[str, Any]], shared: Mapping[str, Any]) -> list[Identified]:
    """The identity of each task. What they all share is read once."""
    shared_context, shared_behalf = _context_key(shared.get("context")), _behalf_of(shared)
    shared_checks = _versions_of(shared.get("checks"))
    identified = []
    for task in tasks:
        options = {**shared, **task}
        work = _work_of(task, options, shared_context)
        terms = _terms_of(task, shared, shared_checks)
        behalf = _behalf_of(options) if _has_own_behalf(task) else shared_behalf
        identity = Identity(work, behalf.digest, terms, _readable(_scope_of, options))
        identified.append(Identified(identity, behalf.unread, behalf.has_values))
    return identified


def orders_of(
    tasks: Iterable[Task], shared: Mapping[str, Any], first_forms: Mapping[str, str] | None = None
) -> list[Order]:
    """The tasks of a job, or `UsageError` if it could not tell them apart when it is run again.

    `first_forms` maps the `behalf` of a context that the job's own runs have changed to the one that it had before.
    """
    spelled = list(map(spelled_out, tasks))
    _refuse_unfit_names(spelled, shared)
    found = identify(spelled, shared)
    _refuse_lookalikes(spelled, found)
    forms = first_forms or {}
    identities = [
        replace(each.identity, behalf=forms.get(each.identity.behalf, each.identity.behalf)) for each in found
    ]
    unnamed = [identity for identity, task in zip(identities, spelled, strict=True) if not task.get("run_id")]
    copies, namesakes = Counter(unnamed), Counter(identity.work for identity in unnamed)
    kinds = Counter((identity.work, identity.scope) for identity in copies)
    orders, seen = [], Counter[Identity]()
    for index, (task, identity) in enumerate(zip(spelled, identities, strict=True)):
        seen[identity] += not task.get("run_id")
        order = Order(
            index,
            task,
            identity,
            number=seen[identity],
            copies=copies[identity],
            namesakes=namesakes[identity.work],
            has_rivals=kinds[identity.work, identity.scope] > 1,
            names_somebody=found[index].names_somebody,
            needs_its_run_id=bool(task.get("run_id") and _has_own_behalf(task) and found[index].unread),
        )
        orders.append(order)
    return orders


def changed_forms(orders: Sequence[Order], shared: Mapping[str, Any]) -> dict[str, str]:
    """For each context that has changed since the orders were made, its `behalf` now and the one that it had."""
    shared_now, known = _behalf_of(shared).digest, {order.identity.behalf for order in orders}
    earlier: dict[str, set[str]] = {}
    for order in orders:
        now = _behalf_of({**shared, **order.task}).digest if _has_own_behalf(order.task) else shared_now
        if now not in known:
            earlier.setdefault(now, set()).add(order.identity.behalf)
    # Two contexts that have become alike cannot be told apart again.
    return {now: before.pop() for now, before in earlier.items() if len(before) == 1}


def _refuse_unfit_names(tasks: Sequence[Mapping[str, Any]], shared: Mapping[str, Any]) -> None:
    if any({**shared, **task}.get("thread_id") is not None for task in tasks):
        raise UsageError("In a job, a task's thread is named by its run id. Give run_id in place of thread_id.")
    for run_id, count in Counter(as_label("run_id=", task.get("run_id")) for task in tasks).items():
        if run_id and count > 1:
            raise UsageError(f"Two tasks have the run_id {run_id!r}, so one would be skipped. Give each its own.")


def _refuse_lookalikes(tasks: Sequence[Mapping[str, Any]], found: Sequence[Identified]) -> None:
    """A connection that every task shares is harmless. One that may be all that tells two users apart is not."""
    is_shared = len(tasks) > 1 and all(each.holds_the_same_as(found[0]) for each in found)
    first_for: dict[str, int] = {}
    first_of: dict[Identity, int] = {}
    for index, (task, each) in enumerate(zip(tasks, found, strict=True)):
        if task.get("run_id"):
            continue
        is_nameless = each.unread and not each.names_somebody and _has_own_behalf(task) and not is_shared
        if is_nameless or not each.holds_the_same_as(found[first_for.setdefault(each.identity.behalf, index)]):
            kinds = ", ".join(sorted({type(part).__name__ for part in each.unread}))
            raise UsageError(
                f"A job could not tell for whom task {index + 1} is done: that depends on an object in its "
                f"runtime_context or config which no other process could recognize ({kinds}). {_REMEDY}"
            )
        twin = first_of.setdefault(each.identity, index)
        if twin != index and checks_inside(task) != checks_inside(tasks[twin]):
            raise UsageError(
                f"A job could not tell tasks {twin + 1} and {index + 1} apart: they differ only in the objects that "
                f"their checks hold. {_REMEDY}"
            )


def _work_of(task: Mapping[str, Any], options: Mapping[str, Any], shared_context: str) -> str:
    """Stored run ids are made from this digest, so it must never change."""
    named = [options.get("task"), options.get("scope"), options.get("source_id")]
    named.append(listed(task["criteria"]) if "criteria" in task else options.get("criteria"))
    if history := _readable(intake.as_history, options.get("history")):
        named.append(history)
    return fingerprint(named, _context_key(task["context"]) if "context" in task else shared_context)


def _terms_of(task: Mapping[str, Any], shared: Mapping[str, Any], shared_checks: list[str]) -> str:
    options = {**shared, **task}
    terms: dict[str, object] = {}
    if checks := shared_checks + _versions_of(task.get("checks")):
        terms["checks"] = checks
    if (threshold := options.get("threshold")) is not None:
        terms["threshold"] = threshold
    if not options.get("scope") and (scope := _readable(_scope_of, options)):
        terms["scope"] = scope
    if "criteria" in task and shared.get("criteria"):  # Both apply, and `work` has only the task's own.
        terms["criteria"] = shared["criteria"]
    return fingerprint(terms) if terms else ""


def _has_own_behalf(task: Mapping[str, Any]) -> bool:
    return "runtime_context" in task or "config" in task


def _behalf_of(options: Mapping[str, Any]) -> Reading:
    context, values = options.get("runtime_context"), _readable(_own_values, options, instead={})
    return Reading("", (), has_values=False) if context is None and not values else read([context, values])


def _own_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own `configurable` values. LangChain counts the unknown keys of a config among them."""
    config, scope = options.get("config"), _scope_of(options)
    values = apart(intake.surroundings(config)["configurable"])
    values |= {key: value for key, value in (config or {}).items() if key not in RunnableConfig.__annotations__}
    return {
        key: value
        for key, value in values.items()
        if key not in _NEW_AT_EACH_CALL and not (key in ("scope", "reflectory_scope") and value == scope)
    }


def _scope_of(options: Mapping[str, Any]) -> str | None:
    return as_label("scope=", options.get("scope")) or intake.scope_in(intake.surroundings(options.get("config")))


def _versions_of(checks: Any) -> list[str]:
    return [check.version for check in _readable(as_checks, checks, instead=[])]


def checks_inside(task: Mapping[str, Any]) -> str:
    """A check's version leaves out the lists and objects that it holds, as they may change in use."""
    return read(listed(task.get("checks"))).digest


def _context_key(given: Any) -> str:
    attachments = intake.attachments_of(context := listed(given))
    return fingerprint(_readable(intake.as_context, context), *([mark_of(attachments)] if attachments else []))


def _readable(reader: Callable[[Any], Any], given: Any, instead: Any = None) -> Any:
    try:
        return reader(given)
    except UsageError as error:  # Its own run reports it, and the other tasks go on.
        return str(error) if instead is None else instead
