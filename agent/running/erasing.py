"""`forget`, `forget_scope` and `prune`, over the ledger and the checkpointer. Each step is safe to repeat."""

import contextlib
import dataclasses
import functools
import warnings
from datetime import date, datetime, timedelta
from typing import Any, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver

from reflectory.checkpoints import sqlite
from reflectory.checkpoints.erasure import Thread, delete_threads, listed, shows_a_pause
from reflectory.checkpoints.forgetting import is_a_conversation, is_open, rewrite, runs_in, traces_of_turn
from reflectory.checkpoints.savers import hold_on, is_async_only
from reflectory.ledger import Entry, Ledger
from reflectory.ledger.erasures import note_forgotten_calls, note_paused, scope_is_erased
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.learning.erasure import Erased, drop_history
from reflectory.ledger.learning.learner import require_scope
from reflectory.ledger.records.run import StoredRun
from reflectory.nodes.runtime.jobs import Call
from reflectory.nodes.state import Request

Age = timedelta | datetime | date | str
Saver: TypeAlias = "BaseCheckpointSaver[Any]"


def forget(ledger: Ledger, saver: "Saver | None", entry_id: str, scope: str | None) -> Entry:
    """Each run that was shown this one, as an example or a lesson, has a copy in its thread. Those go too."""
    stub = _forget_run(ledger, saver, entry_id, scope)
    if saver is not None and not is_async_only(saver):
        with ledger.store.read() as tx:
            shown_to = [run for run in map(StoredRun, tx.linking(stub.id)) if stub.id in run.recalled]
        if threads := {run.thread_id: run for run in shown_to if run.thread_id}:
            for thread_id, run in threads.items():
                with hold_on(saver, thread_id) as hold:
                    if hold.take():
                        _drop_ended_runs(ledger, saver, thread_id, run.scope, [stub.id])
            sqlite.compact(saver)
    return stub


def _forget_run(ledger: Ledger, saver: "Saver | None", entry_id: str, scope: str | None) -> Entry:
    """The thread goes first, since only the entry says which it is."""
    entry = ledger.require_run(entry_id, scope=scope)
    if saver is None or entry.thread_id is None:
        return ledger.forget(entry_id, scope=scope)
    if is_async_only(saver):
        warnings.warn(
            f"{type(saver).__name__} serves only async calls, so the thread {entry.thread_id!r} still has the run's "
            "text. It can no longer be resumed. Remove it with the saver's adelete_thread.",
            stacklevel=3,
        )
        return ledger.forget(entry_id, scope=scope)
    with hold_on(saver, entry.thread_id) as hold:
        if hold.take():
            erase_from_thread(ledger, saver, entry.thread_id, entry.run_id, scope)
        elif runs_in(_checkpoints(saver, entry.thread_id))[-1:] != [entry.run_id]:  # Or else it erases itself.
            raise UsageError(
                f"{entry.id} shares the thread {entry.thread_id!r} with a run that is under way. Nothing was removed; "
                "forget it when that run has stopped."
            )
        return ledger.forget(entry_id, scope=scope)


def forget_scope(ledger: Ledger, saver: "Saver | None", scope: str) -> Erased:
    """Threads go first, as one may refuse. They are looked at again for the runs that stopped in between."""
    require_scope(scope)
    remember = functools.partial(_remember_pauses, ledger)
    threads = delete_threads(saver, lambda thread: thread.is_of(scope), remember) if saver else 0
    erased = ledger.forget_scope(scope)
    if saver:
        delete_threads(saver, lambda thread: thread.is_of(scope), remember)
    return dataclasses.replace(erased, threads=threads)


def prune(ledger: Ledger, saver: "Saver | None", older_than: Age) -> Erased:
    before, remember = ledger.prune_cutoff(older_than), functools.partial(_remember_pauses, ledger)
    threads = delete_threads(saver, lambda thread: thread.ended_before(before), remember) if saver else 0
    return dataclasses.replace(ledger.prune(before), threads=threads)


def _remember_pauses(ledger: Ledger, threads: list[Thread]) -> None:
    note_paused(ledger.store, [(each.name, scope) for each in threads if each.has_paused for scope in each.scopes])


def after_a_run(ledger: Ledger, saver: Saver, request: Request) -> Call:
    """If the run, or one that it was shown, was erased while it went on, clear its thread. The caller holds that."""
    thread_id = str(request.thread_id)

    forgotten: list[str] = []

    def whose() -> str | None:
        with contextlib.suppress(LedgerError), ledger.store.read() as tx:
            if scope_is_erased(tx, request.scope, request.began):
                return "scope"
            if (own := tx.run(request.run_id) or {}).get("forgotten"):
                return "run"
            forgotten.extend(each for each in StoredRun(own).recalled if (tx.get(each) or {}).get("forgotten"))
        return None

    def sweep() -> Any:
        erased = whose()
        if is_async_only(saver):
            return saver.adelete_thread(thread_id) if erased else None  # The driver awaits it.
        if erased == "run":
            erase_from_thread(ledger, saver, thread_id, request.run_id, request.scope)
        elif erased:
            if any(map(shows_a_pause, _checkpoints(saver, thread_id))):
                note_paused(ledger.store, [(thread_id, request.scope)])
            saver.delete_thread(thread_id)
            sqlite.compact(saver)
        elif forgotten:
            _drop_ended_runs(ledger, saver, thread_id, request.scope, forgotten)
            sqlite.compact(saver)
        return None

    return Call(sweep, closing=True)


def erase_from_thread(ledger: Ledger, saver: Saver, thread_id: str, run_id: str, scope: str | None) -> None:
    """The caller holds the thread."""
    checkpoints = _checkpoints(saver, thread_id)
    if run_id not in (runs := runs_in(checkpoints)):
        return
    _remember_pause(ledger, checkpoints, scope, keeps_latest=runs[-1] != run_id)
    if is_a_conversation(checkpoints):
        note_forgotten_calls(ledger.store, thread_id, scope, traces_of_turn(checkpoints, run_id))
        drop_history(ledger.store, runs[runs.index(run_id) + 1 :])
    rewrite(saver, checkpoints, without=run_id)
    sqlite.compact(saver)


def _drop_ended_runs(ledger: Ledger, saver: Saver, thread_id: str, scope: str | None, forgotten: list[str]) -> None:
    """Leave a thread's conversation and its open run, and no prompt of an earlier one. The caller holds the thread."""
    checkpoints = _checkpoints(saver, thread_id)
    if runs_in(checkpoints):
        _remember_pause(ledger, checkpoints, scope, keeps_latest=is_open(checkpoints))
        rewrite(saver, checkpoints, forgotten=forgotten)


def _remember_pause(ledger: Ledger, checkpoints: list[Any], scope: str | None, *, keeps_latest: bool) -> None:
    """The pause of a run that stays in the thread is not noted, as it may well be the thread's first."""
    latest = runs_in(checkpoints)[-1]
    if any(shows_a_pause(found) for found in checkpoints if not (keeps_latest and latest in runs_in([found]))):
        note_paused(ledger.store, [(checkpoints[0].config["configurable"]["thread_id"], scope)])


def _checkpoints(saver: Saver, thread_id: str) -> list[Any]:
    return list(listed(saver, {"configurable": {"thread_id": thread_id}}))
