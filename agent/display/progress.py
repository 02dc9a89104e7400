"""Showing a run while it works."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from langchain_core.runnables import ensure_config

from reflectory.nodes.data.events import Event
from reflectory.nodes.runtime.run import Live


@contextlib.contextmanager
def shown(live: Live, wanted: bool | None) -> Iterator[None]:
    """Adds a listener to `live` for the time of the run. Unless `wanted` says, only a notebook's own runs get one."""
    if not (in_notebook() and not _is_nested() if wanted is None else wanted):
        yield
        return
    also = live.listener
    with _view() as show:

        def listener(event: Event) -> None:
            if also:
                also(event)
            show(event)

        live.listener = listener
        yield


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None


def _is_nested() -> bool:
    """Whether a graph's node is running, as it is around every tool, check and executor."""
    return "checkpoint_ns" in ensure_config()["configurable"]


def _view() -> contextlib.AbstractContextManager[Callable[[Event], None]]:
    if not in_notebook():
        return contextlib.nullcontext(_narrate)
    from reflectory.display.live import LiveView

    return contextlib.closing(LiveView())


def _narrate(event: Event) -> None:
    from reflectory.display.narration import lines
    from reflectory.display.terminal import say

    for line in lines(event):
        say(line, err=True)
