"""Showing a run while it works."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.runnables import ensure_config

from reflectory.display.narration import narrate, sureness
from reflectory.display.terminal import say
from reflectory.ledger.switches import require_switches
from reflectory.nodes.runtime.events import Event
from reflectory.nodes.runtime.place import node_of
from reflectory.nodes.runtime.run import Live


@contextlib.contextmanager
def shown(live: Live, wanted: bool | None) -> Iterator[Live]:
    """`live`, with a view that listens. Unless `wanted` says, only a notebook's own runs get one, not nested ones."""
    require_switches(progress=wanted)
    if in_notebook() and not node_of(ensure_config()) if wanted is None else wanted:
        with _view(live) as show:
            yield live.heard_by(show)
    else:
        yield live


def conclude(result: Any, wanted: bool | None) -> None:
    """In a terminal, end the narration with how sure the answer is. A notebook shows that in the result."""
    for line in sureness(result) if wanted and not in_notebook() else ():
        say(line, err=True)


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None


def _view(live: Live) -> contextlib.AbstractContextManager[Callable[[Event], None]]:
    if not in_notebook():
        return contextlib.nullcontext(functools.partial(narrate, live.policy))
    from reflectory.display.live import LiveView

    return contextlib.closing(LiveView())
