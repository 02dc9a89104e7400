"""A run as a stream of events. Closing the stream stops the run."""

import asyncio
import contextlib
import functools
import queue
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent import futures
from typing import Any

from reflectory.ledger.switches import require_switches
from reflectory.nodes.runtime.events import Done, Evaluated, Event, StageStarted, Token
from reflectory.nodes.runtime.jobs import Job, Stop, adrive, drive, spawn
from reflectory.nodes.runtime.run import Live
from reflectory.result import Result

_STOP_SECONDS = 5


Start = Callable[[Live], Job[Result[Any]]]


def stream(start: Start, live: Live, *, accepted_only: bool) -> Iterator[Event]:
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    job = start(_heard(live, events.put, accepted_only))
    stop = Stop()
    running = spawn(functools.partial(drive, job), stop)
    running.add_done_callback(lambda _: events.put(None))
    try:
        yield from iter(events.get, None)
        yield from _ending(running.result(), accepted_only)
    finally:
        stop.set()
        futures.wait([running], _STOP_SECONDS)  # So that its thread_id is free for `resume`.


async def astream(start: Start, live: Live, *, accepted_only: bool) -> AsyncIterator[Event]:
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(event: Event | None) -> None:
        with contextlib.suppress(RuntimeError):  # An abandoned thread may outlive the loop.
            loop.call_soon_threadsafe(events.put_nowait, event)

    running = asyncio.ensure_future(adrive(start(_heard(live, put, accepted_only))))
    running.add_done_callback(lambda _: put(None))
    try:
        while (event := await events.get()) is not None:
            yield event
        for event in _ending(running.result(), accepted_only):
            yield event
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


def _heard(live: Live, put: Callable[[Event], None], accepted_only: bool) -> Live:
    require_switches(accepted_only=accepted_only)
    streamed = set()

    def listener(event: Event) -> None:
        if accepted_only and not isinstance(event, StageStarted):  # The others can quote a rejected answer.
            return
        if isinstance(event, Token):
            streamed.add(event.attempt)
        elif isinstance(event, Evaluated) and event.attempt.text and event.attempt.number not in streamed:
            put(Token(event.attempt.text, event.attempt.number))  # An executor's answer comes in one piece.
        put(event)

    return live.heard_by(listener, tokens=not accepted_only)


def _ending(result: Result[Any], accepted_only: bool) -> Iterator[Event]:
    if accepted_only and result.ok and result.best and result.text:
        yield Token(result.text, result.best.number)
    yield Done(result)
