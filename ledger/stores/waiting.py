"""How long a store waits for a lock that another process holds: a minute, or less if a run has less time left."""

import math
import time
from contextvars import ContextVar

LOCK_SECONDS = 60
_LEAST_SECONDS = 0.5  # A run that has used up its time is still saved, if the lock is only held for a moment.
_DEADLINE: ContextVar[float] = ContextVar("reflectory_lock_deadline", default=math.inf)


def waiting_for(seconds: float) -> tuple[ContextVar[float], float]:
    """The context variable, and its value, under which waits end `seconds` from now."""
    return _DEADLINE, time.monotonic() + max(seconds, 2 * _LEAST_SECONDS)


def patience(usual: float = LOCK_SECONDS) -> float:
    """The seconds that a wait which begins now may take. `usual` holds where no run has said."""
    left = usual if (deadline := _DEADLINE.get()) == math.inf else deadline - time.monotonic()
    return max(min(left, LOCK_SECONDS), _LEAST_SECONDS)
