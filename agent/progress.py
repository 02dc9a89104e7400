"""Showing a run while it works."""

import contextlib
from collections.abc import Iterator

from reflectory.nodes.events import Event
from reflectory.nodes.run import Live


@contextlib.contextmanager
def shown(live: Live, wanted: bool | None) -> Iterator[None]:
    """Adds a listener to `live` for the time of the run."""
    if wanted:
        from reflectory.cli.output import say
        from reflectory.narration import lines

        also = live.listener

        def listener(event: Event) -> None:
            if also:
                also(event)
            for line in lines(event):
                say(line, err=True)

        live.listener = listener
    yield
