"""`resume` up to the point where the graph goes on: the thread is held, and the person's reply is settled."""

import contextlib
import dataclasses
import functools
import time
import warnings

from reflectory.ledger import Ledger
from reflectory.ledger.erasures import had_paused
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.holds import Hold
from reflectory.ledger.stores.waiting import patience
from reflectory.nodes.queue.pauses import Pause
from reflectory.nodes.queue.settling import Settlement, to_the_ledger
from reflectory.nodes.record import record
from reflectory.nodes.runtime.holding import POLL_SECONDS
from reflectory.nodes.runtime.jobs import Call, Job, Sleep
from reflectory.nodes.runtime.run import Run
from reflectory.running import replies
from reflectory.running.ending import record_unfinished
from reflectory.running.replies import Reply
from reflectory.running.threads import StoredThread, Threads, running_now


def held(
    threads: Threads, hold: Hold, ledger: Ledger, thread_id: str, scope: str | None, reply: Reply | None
) -> Job[tuple[StoredThread, Reply | None]]:
    """The thread, once this process holds it, and the reply, bound to the pause that it found there.

    A reply waits for another process, which may be only looking or deciding on another call. Meanwhile it is refused
    as soon as somebody else's is stored.
    """
    deadline = time.monotonic() + patience()
    while True:
        is_held = yield Call(hold.take)
        if not (is_held or reply):
            raise running_now(thread_id)
        thread = yield from threads.load(thread_id, scope)
        if reply and thread.pause and not thread.standing and not (reply.named or reply.stamp):
            if reply.is_bare_approval and thread.pause.calls and (yield from _has_paused(threads, ledger, thread)):
                raise replies.refuse_bare_approval(thread.pause, thread.decisions)
            replies.refuse_bare_outcome(reply, thread)
            reply = dataclasses.replace(reply, stamp=thread.pause.stamp)
        if is_held:
            return thread, reply
        assert reply
        replies.refuse_if_late(reply, thread)
        if not (thread.pause or reply.named) or time.monotonic() > deadline:
            raise running_now(thread_id)
        yield Sleep(POLL_SECONDS)


def _has_paused(threads: Threads, ledger: Ledger, thread: StoredThread) -> Job[bool]:
    """Whether the thread had a pause before this one, even if the run that had it was erased."""
    thread_id, scope = str(thread.state.request.thread_id), thread.state.request.scope
    if thread.decisions or (yield from threads.has_older_pause(thread_id)):
        return True
    return bool((yield Call(functools.partial(had_paused, ledger.store, thread_id, scope))))


def settle(run: Run, thread: StoredThread, reply: Reply | None) -> Job[Settlement | None]:
    """The reply to carry out: this one if it is the first, or without one, a stored one that a crash left undone."""
    standing = thread.standing
    yield from to_the_ledger(run, standing.decisions if standing else [])
    if not thread.is_open:
        yield from take_out_of_the_queue(run)
    elif not standing:
        yield from keep_in_the_queue(run, thread)
    if reply is None:
        return standing
    pause, ours = read(run, thread, reply)
    if not (yield from thread.settlements.claim(pause, ours)):
        replies.refuse_if_late(reply, thread)
        raise UsageError(
            "A decision on another call of this run came at the same moment. Nothing was changed; send this one again "
            "when the run has paused for it."
        )
    yield from to_the_ledger(run, ours.decisions)
    return ours


def take_out_of_the_queue(run: Run) -> Job[None]:
    """Record a run that has ended, if its entry is still paused: the ledger was down, or the run ended with another."""
    request = run.state.request
    with contextlib.suppress(LedgerError):
        entry = yield Call(functools.partial(run.setup.ledger.find_run, request.run_id))
        if entry and entry.pause and (entry.name, entry.thread_id) == (run.setup.name, request.thread_id):
            yield from record(Run(dataclasses.replace(run.setup, observers=()), run.state, run.config, run.live))


def read(run: Run, thread: StoredThread, reply: Reply) -> tuple[Pause, Settlement]:
    """The thread's pause, and the reply as a settlement of it. It raises if the reply is late or does not fit."""
    replies.refuse_if_late(reply, thread)
    if thread.pause is None or thread.standing:
        raise UsageError(replies.not_waiting(thread))
    asked = thread.interrupts[0].value if thread.interrupts else None
    return thread.pause, replies.settlement_of(run, thread.pause, asked, reply)


def keep_in_the_queue(run: Run, thread: StoredThread) -> Job[None]:
    """Write the pause to a ledger that lacks it: one in memory, one that was down, or one from an older version."""
    ledger, state = run.setup.ledger, run.state
    if thread.pause is None or run.setup.evaluating:
        return
    with contextlib.suppress(LedgerError):
        entry = yield Call(functools.partial(ledger.find_run, state.request.run_id))
        if entry is None and state.entry_id and not ledger.in_memory:
            warnings.warn(
                f"This run was recorded as {state.entry_id} in another ledger, where it stays unfinished. "
                "Resume with the ledger and the name that the run had.",
                stacklevel=1,
            )
        # Where no hold reaches across, another process may have settled the pause since the thread was read.
        known = [entry.pause, *(each.stamp for each in StoredRun.of(entry).decisions)] if entry else []
        if thread.pause.stamp not in known:
            yield from record_unfinished(run, pause=thread.pause)
