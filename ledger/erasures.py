"""What is remembered of an erasure, without its text: so that it holds against a run under way, or a late click."""

import time
from collections.abc import Sequence

from reflectory.ledger.digests import mark_key
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import NotFoundError
from reflectory.ledger.stores.base import Store, Transaction

ERASED = "The run's scope was erased after it began, so nothing of the run is kept."


def note_erasure(tx: Transaction, scope: str) -> None:
    """The time is the machine's, as a run's `began` is. The mark does not name the scope."""
    tx.set_mark(mark_key("erased", scope), {"time": time.time()})


def scope_is_erased(tx: Transaction, scope: str | None, since: float) -> bool:
    when = None if scope is None else (tx.mark(mark_key("erased", scope)) or {}).get("time")
    return isinstance(when, int | float) and when >= since


def require_unerased(tx: Transaction, run_id: str, scope: str | None, began: float) -> None:
    if scope_is_erased(tx, scope, began):
        raise NotFoundError(ERASED)
    if (entry := tx.run(run_id)) and entry.get("forgotten"):
        raise NotFoundError(f"The run was forgotten as {entry['id']}. Run the task again, under a new run_id.")


def note_paused(store: Store, threads: Sequence[tuple[str, str | None]]) -> None:
    """Remember, of threads with their scopes that are about to be erased, that they have had a pause.

    The mark names neither, so it outlasts the erasure of the scope.
    """
    if threads:
        with store.transaction() as tx:
            for thread_id, scope in threads:
                tx.set_mark(mark_key("paused", thread_id, scope), {"paused": True})


def had_paused(store: Store, thread_id: str, scope: str | None) -> bool:
    with store.read() as tx:
        return tx.mark(mark_key("paused", thread_id, scope)) is not None


def note_forgotten_calls(store: Store, thread_id: str, scope: str | None, traces: Sequence[Doc]) -> None:
    """Keep the traces of the `once` calls of a turn that is about to be taken out of a conversation."""
    if traces:
        with store.transaction() as tx:
            earlier = (tx.mark(key := mark_key("forgotten calls", thread_id, scope)) or {}).get("traces", [])
            tx.set_mark(key, {"scope": scope, "traces": [*earlier, *traces]})


def forgotten_calls(store: Store, thread_id: str, scope: str | None) -> list[Doc]:
    with store.read() as tx:
        return list((tx.mark(mark_key("forgotten calls", thread_id, scope)) or {}).get("traces", ()))
