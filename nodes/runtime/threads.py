"""Daemon threads that stay a moment for the next call, since starting one costs more than most checks.

Unlike a pool's, they have no limit, so nothing queues behind a hung call, and they do not hold up the exit.
"""

import os
import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.25
_Inbox = queue.SimpleQueue[Callable[[], object]]
_idle: dict[_Inbox, bool] = {}  # Whoever pops an inbox owns its thread's next move.

if hasattr(os, "register_at_fork"):  # A child has the inboxes but not their threads.
    os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[[], object]) -> None:
    """Begin `work` at once on another thread. It must not raise."""
    try:
        inbox, _ = _idle.popitem()
    except KeyError:
        inbox = _Inbox()
        threading.Thread(target=_serve, args=(inbox,), daemon=True, name="reflectory-call").start()
    inbox.put(work)


def _serve(inbox: _Inbox) -> None:
    inbox.get()()
    while True:
        _idle[inbox] = True
        try:
            work = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            if _idle.pop(inbox, False):
                return
            work = inbox.get()
        work()
        del work
