"""A call that runs out of time leaves no socket and no thread behind."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
import traceback

import pytest
from provider_server import DRIP, SILENCE
from provider_wires import WIRES

from reflectory import Agent, Limits
from reflectory.nodes.runtime import sockets, threads

PATIENCE = 60  # Only a failing test waits this long.


def threads_in_a_call():
    with sockets.stacks() as frames:
        stacks = [traceback.walk_stack(frame) for frame in frames.values()]
        return sum(any("language_models" in frame.f_code.co_filename for frame, _ in stack) for stack in stacks)


def assert_all_ends(server, before):
    assert all(server.hung_up.acquire(timeout=PATIENCE) for _ in server.requests)
    deadline = time.monotonic() + PATIENCE
    while threads_in_a_call() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threads_in_a_call() <= before


@pytest.mark.parametrize(
    ("provider", "way", "stall"),
    [
        *((provider, way, DRIP) for provider in WIRES for way in ("run", "stream")),
        *(("bedrock", "arun", DRIP), ("anthropic", "run", SILENCE), ("ollama", "executor", DRIP)),
        ("gemini", "middleware", DRIP),
    ],
    ids=lambda value: value if isinstance(value, str) else "drip" if value is DRIP else "silence",
)
def test_a_reply_that_never_ends_is_hung_up_on_and_the_client_still_works(provider, way, stall, serve, through):
    server, before = serve(provider, "It is 4."), threads_in_a_call()
    through(way, server.chat)  # A client's first call loads its modules.
    result = through(way, server.play(stall).chat, limits=Limits(attempts=1, call_seconds=0.15))
    assert "time limit" in result.why
    assert_all_ends(server, before)
    assert through(way, server.play("It is 4.").chat).ok


def test_closing_a_stream_hangs_up(serve):
    asked, before = threading.Event(), threads_in_a_call()
    server = serve("openai", lambda request: asked.set() or DRIP)
    with contextlib.closing(Agent(server.chat.with_retry()).stream("Task")) as events:
        next(events)
        assert asked.wait(PATIENCE)
    assert_all_ends(server, before)
    assert len(server.requests) == 1


def test_an_abandoned_function_keeps_its_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rwb", buffering=0) as file:
        limits = Limits(attempts=1, call_seconds=2)  # The function must have begun by then.
        agent = Agent(executor=lambda task: file.write(file.read(1)), judge=False, limits=limits)
        assert not agent.run("Task").ok
        time.sleep(0.1)
        ours.settimeout(PATIENCE)
        ours.sendall(b"x")
        assert ours.recv(1) == b"x"


COLLECTING = """
import gc, socket, sys, threading
from langchain_core.language_models import FakeListChatModel
from reflectory import Agent, Limits

ours, theirs = socket.socketpair()
freed = threading.Event()

class Stalled(FakeListChatModel):
    def _call(self, *args, **options):
        gc.callbacks.append(lambda *_: threading.local())  # Dropping one takes the interpreter's lock on its threads.
        gc.set_threshold(1)
        theirs.makefile("rb").read()
        freed.set()
        return "Too late"

if sys.argv[1] == "off":
    gc.disable()
result = Agent(Stalled(responses=[]), limits=Limits(attempts=1, call_seconds=2)).run("Task")
freed.wait()
print(result.ok, "on" if gc.isenabled() else "off")
"""


@pytest.mark.slow
@pytest.mark.parametrize("collector", ["on", "off"])
def test_hanging_up_does_not_deadlock_with_the_garbage_collector_and_leaves_it_as_it_was(collector):
    command = [sys.executable, "-c", COLLECTING, collector]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=3 * PATIENCE)
    assert done.stdout == f"False {collector}\n"


def test_a_call_whose_thread_begins_after_its_time_limit_is_hung_up_on_too(serve, monkeypatch):
    server, start, held = serve("openai", DRIP), threads.start, []
    with monkeypatch.context() as patch:
        patch.setattr(threads, "start", held.append)
        assert "time limit" in Agent(server.chat, limits=Limits(attempts=1, call_seconds=0.01)).run("Task").why
    ended = threading.Event()
    start(lambda: (held[0](), ended.set()))
    assert ended.wait(PATIENCE)
