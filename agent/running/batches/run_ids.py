"""Under which run id a job keeps each task, and whether what is stored there is that task's own.

Version 0.1.0 numbered the tasks with the same `work` by their place in the list, and noted nothing else about them.
Its runs are known by their lack of a claim, and are taken over only by a task that nobody could be mistaken for.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from reflectory.ledger import Entry
from reflectory.ledger.errors import ConnectionLostError, UsageError
from reflectory.ledger.jobs import JobBook, TaskMark
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import scrub
from reflectory.nodes.data.kinds import listed
from reflectory.nodes.data.values import fingerprint
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.run import glimpse_of
from reflectory.running import intake
from reflectory.running.batches.identity import Order
from reflectory.running.launcher import Launcher

T = TypeVar("T")


class Kept(NamedTuple):
    """All that is stored under a run id."""

    run_id: str
    entry: Entry | None
    mark: TaskMark
    is_open: bool
    """Whether the run has a thread that is paused or unfinished."""

    @property
    def exists(self) -> bool:
        return self.entry is not None or self.is_open

    def may_be_in(self, scope: str | None) -> bool:
        """A thread without an entry shows its scope only when it is resumed."""
        return self.entry is None or StoredRun.of(self.entry).scope == scope


def on_book(method: Callable[..., T], *args: Any, **options: Any) -> Job[T]:
    """A call of a `JobBook`. A second try waits for the database to come back, and at worst counts a cost twice."""
    call = Call(functools.partial(method, *args, **options))
    try:
        value: T = yield call
    except ConnectionLostError:
        value = yield call
    return value


class RunIds:
    def __init__(self, launcher: Launcher, book: JobBook, job: str, shared: Mapping[str, Any]) -> None:
        self._launcher, self._book, self._job, self._shared = launcher, book, job, shared
        self._numbered: dict[str, list[Kept]] = {}

    def id_of(self, order: Order) -> Job[str]:
        """The task's run id, or `UsageError` if the task may have been run under an id that cannot be known."""
        identity = order.identity
        if own := order.task.get("run_id"):
            return str(own)
        run_id = self._made_id(identity.digest, order.number)
        if identity.is_plain:
            return run_id
        earlier = [each for each in (yield from self._numbered_like(order)) if each.may_be_in(identity.scope)]
        its_own = [each for each in earlier if each.mark.identity == identity.digest]
        if order.number <= len(its_own):
            return its_own[order.number - 1].run_id
        earlier = [each for each in earlier if each.mark.identity in (None, identity.digest)]
        if len(earlier) == len(its_own) or (yield from self._kept(run_id)).exists:
            return run_id
        if order.has_rivals or order.names_somebody or len(earlier) > order.copies:
            raise _unknown_owner([each for each in earlier if each.mark.identity is None])
        return earlier[order.number - 1].run_id if order.number <= len(earlier) else run_id

    def own(self, order: Order, run_id: str) -> Job[Kept]:
        """What is stored under the task's run id, or `UsageError` if that is not the task's own."""
        kept, identity = (yield from self._kept(run_id)), order.identity
        if not kept.exists:
            return kept
        if kept.mark.identity not in (None, identity.digest) or not self._fits(order, kept):
            raise UsageError(
                f"The run id {run_id!r} belongs to another task, or to this one with another context, scope, config or "
                "checks. This task was not run; give it a new run_id."
            )
        if kept.mark.identity is None:
            if order.has_rivals and identity.is_plain and not order.task.get("run_id"):
                raise _unknown_owner([kept])
            if order.task.get("run_id") or not identity.is_plain:
                yield from on_book(self._book.claim, run_id, identity.digest, identity.scope)
        return kept

    def _made_id(self, key: str, number: int) -> str:
        return f"{self._job}-{fingerprint(self._launcher.setup.name, f'{key}#{number}')}"

    def _kept(self, run_id: str) -> Job[Kept]:
        is_open = yield from self._launcher.is_open(run_id)  # First, as a run is claimed before its thread opens.
        return Kept(run_id, *(yield from on_book(self._book.look_up, run_id)), is_open)

    def _numbered_like(self, order: Order) -> Job[list[Kept]]:
        """The runs that are stored under the task's `work` alone, in the order of the list that they came from."""
        work = order.identity.work
        if work not in self._numbered:
            found = []
            for number in itertools.count(1):
                if (kept := (yield from self._kept(self._made_id(work, number)))).exists:
                    found.append(kept)
                elif number > order.namesakes:
                    break
            self._numbered[work] = found
        return self._numbered[work]

    def _fits(self, order: Order, kept: Kept) -> bool:
        """Whether the entry itself agrees. Any run may have been given a user's own id, also outside a job."""
        if kept.entry is None:
            return True
        run, setup = StoredRun.of(kept.entry), self._launcher.setup
        if run.owner != (setup.name, order.identity.scope):
            return False
        if run.is_forgotten or not order.task.get("run_id"):
            return True
        told = [(run.task, intake.as_task(order.text))]
        if kept.mark.identity is None and run.context is not None:
            context = listed({**self._shared, **order.task}.get("context"))
            told += [
                (run.context, glimpse_of(intake.as_context(context), intake.attachments_of(context), setup.policy))
            ]
        return all(stored in (given, scrub(given, secrets=setup.policy.redact)) for stored, given in told)


def _unknown_owner(earlier: list[Kept]) -> UsageError:
    shown = ", ".join(repr(each.run_id) for each in earlier[:3]) + (" and more" if len(earlier) > 3 else "")
    return UsageError(
        f"An earlier version of reflectory ran a task with these words in this job ({shown}), and did not note for "
        "whom. This task was not run. Give it the run_id that was its own, or a new run_id to run it afresh."
    )
