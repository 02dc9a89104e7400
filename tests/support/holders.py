"""What other processes do with the holds of a ledger."""

import os
import time

from other_processes import SECONDS

from reflectory import Ledger
from reflectory.ledger.stores.holds import Hold


def free(location, names):
    """Those of the names that this process can take."""
    holds = Ledger(location).store.holds
    return [name for name in names if _can_take(holds, name)]


def _can_take(holds, name):
    with Hold(holds, name) as hold:
        return hold.take()


def hold_for_good(location, name, has_it, after_a_fork=False):
    """Take a name, and wait to be killed. A child that is forked meanwhile tries that name, and one of its own."""
    holds = Ledger(location).store.holds
    with Hold(holds, name) as hold:
        assert hold.take()
        if after_a_fork:
            if (child := os.fork()) == 0:
                is_apart = not _can_take(holds, name) and _can_take(holds, "the child's")
                hold.__exit__()
                os._exit(0 if is_apart else 1)
            assert os.waitpid(child, 0)[1] == 0
        has_it.set()
        time.sleep(SECONDS)


def taken_in_the_end(hold):
    """Postgres frees a name a moment after its holder has died."""
    deadline = time.monotonic() + SECONDS
    while not hold.take() and time.monotonic() < deadline:
        time.sleep(0.01)
    return hold.take()
