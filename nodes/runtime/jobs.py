"""One body for sync and async: a job is a generator that yields what it needs done, and a driver does it."""

from __future__ import annotations  # Or those of the inner functions are worked out at every call.

import asyncio
import contextvars
import functools
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from langgraph.errors import GraphBubbleUp

from reflectory.ledger.errors import ReflectoryError
from reflectory.nodes.runtime import threads

T = TypeVar("T")
_End = tuple[Any, BaseException | None]  # What a function returned, or raised.
_POLL_SECONDS = 0.05


class TimeLimitError(ReflectoryError, TimeoutError):
    """A call did not return within its time limit."""


class Stopped(BaseException):
    """Nobody waits for this work any more. Like `CancelledError`, it passes through `except Exception`."""


@dataclass(slots=True)
class Call:
    """Call `sync` or `asynchronous`, whichever suits the driver; either alone serves both.

    `inline` marks a call too quick to need a thread. `scope` holds context variables to set around the call.
    A `closing` call notes what has already happened, so it is made even when the work has been told to stop.
    """

    sync: Callable[[], Any] | None = None
    asynchronous: Callable[[], Awaitable[Any]] | None = None
    seconds: float | None = None
    inline: bool = False
    scope: Sequence[tuple[contextvars.ContextVar[Any], Any]] = ()
    closing: bool = False


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Parallel:
    """Run the jobs side by side. All of them end before the first exception, if any, is raised."""

    jobs: Sequence[Job[Any]]


Job: TypeAlias = Generator[Call | Sleep | Parallel, Any, T]


class Stop:
    """Threads cannot be killed, so abandoned work is told to stop before its next effect."""

    def __init__(self) -> None:
        self._parent, self._set = STOP.get(), False

    def set(self) -> None:
        self._set = True

    def check(self) -> None:
        if self._set:
            raise Stopped
        if self._parent:
            self._parent.check()


STOP: contextvars.ContextVar[Stop | None] = contextvars.ContextVar("reflectory_stop", default=None)


def check_stop() -> None:
    if stop := STOP.get():
        stop.check()


def is_async(fn: Any) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def calling(fn: Callable[[], Any], *, awaited: bool, **options: Any) -> Call:
    """A call of a user's function, which is one or the other."""
    return Call(None, fn, **options) if awaited else Call(fn, **options)


def wait_for(future: futures.Future[Any]) -> Call:
    return Call(lambda: join(future), lambda: asyncio.shield(asyncio.wrap_future(future)))


def or_pause(work: Job[Any] | Call) -> Call:
    """Do the work, and give back LangGraph's interrupt as a value: a driver lets a raised one pass its job by."""

    def made() -> Job[Any]:
        return (yield work) if isinstance(work, Call) else (yield from work)

    def call() -> Any:
        try:
            return drive(made())
        except GraphBubbleUp as pause:
            return pause

    async def acall() -> Any:
        try:
            return await adrive(made())
        except GraphBubbleUp as pause:
            return pause

    return Call(call, acall)


def spawn(fn: Callable[[], T], stop: Stop) -> futures.Future[T]:
    future: futures.Future[T] = futures.Future()
    future.set_running_or_notify_cancel()
    _begin(fn, stop, (), lambda end: future.set_result(end[0]) if end[1] is None else future.set_exception(end[1]))
    return future


def _begin(fn: Callable[[], Any], stop: Stop, scope: Sequence[tuple[Any, Any]], tell: Callable[[_End], None]) -> None:
    """Run `fn` on a daemon thread: a pool would queue behind a hung call and keep the process from exiting."""

    def noted() -> _End:
        try:
            return fn(), None
        except StopIteration as error:
            return None, RuntimeError(f"StopIteration was raised: {error}")
        except BaseException as error:
            return None, error

    context = _context([(STOP, stop), *scope])
    threads.start(lambda: tell(context.run(noted)))


def join(future: futures.Future[T], seconds: float | None = None) -> T:
    ended: queue.SimpleQueue[futures.Future[T]] = queue.SimpleQueue()
    future.add_done_callback(ended.put)
    return _next(ended, seconds).result()


def _next(items: queue.SimpleQueue[T], seconds: float | None) -> T:
    deadline = None if seconds is None else time.monotonic() + seconds
    while True:
        check_stop()
        left = _POLL_SECONDS if deadline is None else min(_POLL_SECONDS, deadline - time.monotonic())
        try:
            return items.get(timeout=max(left, 0))
        except queue.Empty:
            if left <= 0:
                raise _late(seconds) from None


def drive(job: Job[T]) -> T:
    """Run a job to its end on this thread. It works inside a running event loop too."""
    step: Callable[[Any], Any] = job.send
    given: Any = None
    try:
        while True:
            try:
                effect = step(given)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                step, given = job.send, _perform(effect)
            except GraphBubbleUp:
                raise
            except (Exception, SystemExit) as error:
                step, given = job.throw, _as_exception(error)
    finally:
        job.close()


async def adrive(job: Job[T]) -> T:
    """Run a job to its end without blocking the event loop."""
    step: Callable[[Any], Any] = job.send
    given: Any = None
    try:
        while True:
            try:
                effect = step(given)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                step, given = job.send, await _aperform(effect)
            except GraphBubbleUp:
                raise
            except (Exception, SystemExit) as error:
                step, given = job.throw, _as_exception(error)
    finally:
        job.close()


def _perform(effect: Call | Sleep | Parallel) -> Any:
    if not (isinstance(effect, Call) and effect.closing):
        check_stop()
    if isinstance(effect, Sleep):
        try:
            return _next(queue.SimpleQueue(), effect.seconds)
        except TimeLimitError:
            return None
    if isinstance(effect, Parallel):
        return _together(effect.jobs)
    if effect.sync is None:
        return _on_shared_loop(effect)
    if effect.inline or effect.seconds is None:
        value = _context(effect.scope).run(effect.sync) if effect.scope else effect.sync()
    else:
        value = _in_time(effect.sync, effect.seconds, effect.scope)
    if inspect.isawaitable(value):  # As from `lambda output: an_async_function(output)`.
        return _on_shared_loop(Call(None, lambda: value, effect.seconds, scope=effect.scope))
    return value


def _in_time(fn: Callable[[], Any], seconds: float, scope: Sequence[tuple[Any, Any]]) -> Any:
    """Every model call and check comes this way, and a queue costs less than a future."""
    stop = Stop()
    ended: queue.SimpleQueue[_End] = queue.SimpleQueue()
    try:
        _begin(fn, stop, scope, ended.put)
        value, error = _next(ended, seconds)
        if error is not None:
            raise error
    except BaseException:
        stop.set()
        raise
    return value


def _together(jobs: Sequence[Job[Any]]) -> list[Any]:
    if len(jobs) == 1:
        return [drive(jobs[0])]
    stop = Stop()
    started = [spawn(functools.partial(drive, job), stop) for job in jobs]
    try:
        while futures.wait(started, _POLL_SECONDS).not_done:
            check_stop()
    except BaseException:
        stop.set()
        raise
    return [future.result() for future in started]


async def _aperform(effect: Call | Sleep | Parallel) -> Any:
    if not (isinstance(effect, Call) and effect.closing):
        check_stop()
    if isinstance(effect, Sleep):
        return await asyncio.sleep(effect.seconds)
    if isinstance(effect, Parallel):
        values = await asyncio.gather(*map(adrive, effect.jobs), return_exceptions=True)
        for value in values:
            if isinstance(value, BaseException):
                raise value
        return values
    if effect.inline and effect.sync:
        return _context(effect.scope).run(effect.sync)
    stop, limit = Stop(), asyncio.timeout(effect.seconds)
    tokens = [(variable, variable.set(value)) for variable, value in [(STOP, stop), *effect.scope]]
    try:
        async with limit:
            if effect.asynchronous:
                return await effect.asynchronous()
            assert effect.sync
            value = await asyncio.wrap_future(spawn(effect.sync, stop))
            return await value if inspect.isawaitable(value) else value
    except BaseException as error:
        stop.set()
        if isinstance(error, TimeoutError) and limit.expired():
            raise _late(effect.seconds) from None
        raise
    finally:
        for variable, token in tokens:
            variable.reset(token)


def _on_shared_loop(call: Call) -> Any:
    async def guarded() -> Any:
        try:
            return await _aperform(call)
        except SystemExit as error:  # It would end the loop that every run shares.
            raise _as_exception(error) from error

    with _LOOP_LOCK:
        if not _LOOPS or not _LOOPS[-1][1].is_alive():  # A forked child has the loop but not its thread.
            loop = asyncio.new_event_loop()
            _LOOPS[:] = [(loop, threading.Thread(target=loop.run_forever, daemon=True, name="reflectory-loop"))]
            _LOOPS[-1][1].start()
        loop, thread = _LOOPS[-1]
    if thread is threading.current_thread():  # A sync run inside an async tool would wait for itself.
        return join(spawn(lambda: asyncio.run(guarded()), Stop()), call.seconds)
    future = asyncio.run_coroutine_threadsafe(guarded(), loop)
    try:
        return join(future, call.seconds)
    finally:
        future.cancel()


# One loop for all async calls of sync runs: `asyncio.run` per call would break a client that is reused.
_LOOPS: list[tuple[asyncio.AbstractEventLoop, threading.Thread]] = []
_LOOP_LOCK = threading.Lock()


def _context(scope: Sequence[tuple[Any, Any]]) -> contextvars.Context:
    context = contextvars.copy_context()
    for variable, value in scope:
        context.run(variable.set, value)
    return context


def _late(seconds: float | None) -> TimeLimitError:
    return TimeLimitError(f"no result within the time limit of {seconds:.3g} s")


def _as_exception(error: BaseException) -> Exception:
    return error if isinstance(error, Exception) else RuntimeError(f"it called sys.exit({error})")
