"""A call that runs out of time ends the run's wait, and its client hangs up where it can."""

import contextlib
import threading

import pytest
from provider_server import DRIP, SILENCE
from provider_wires import WIRES

from reflectory import Agent, Limits

PATIENCE = 60  # Only a failing test waits this long.
BRIEF = Limits(attempts=1, call_seconds=0.15)


def assert_hung_up(server):
    assert all(server.hung_up.acquire(timeout=PATIENCE) for _ in server.requests)


@pytest.mark.parametrize(
    ("provider", "way", "stall"),
    [
        *((provider, "run", SILENCE) for provider in ("openai", "responses", "anthropic")),
        *((provider, "stream", DRIP) for provider in WIRES),
        *(("ollama", way, DRIP) for way in ("run", "executor", "middleware")),
        *(("ollama", "arun", SILENCE), ("gemini", "arun", SILENCE)),
    ],
    ids=lambda value: value if isinstance(value, str) else "drip" if value is DRIP else "silence",
)
def test_a_reply_that_never_ends_is_hung_up_on_and_the_client_still_works(provider, way, stall, serve, through):
    server = serve(provider, "It is 4.")
    chat = server.model() if way == "arun" else server.chat  # An async client belongs to one event loop.
    through("run", chat)  # A client's first call loads its modules.
    server.play(stall)
    assert "time limit" in through(way, chat, limits=BRIEF).why
    assert_hung_up(server)
    assert through("run", server.play("It is 4.").chat).ok


@pytest.mark.parametrize("provider", ["bedrock", "ollama"])
def test_a_client_that_takes_no_time_out_with_a_call_is_abandoned_and_its_prompt_counted(provider, serve, through):
    result = through("run", serve(provider, SILENCE).chat, limits=BRIEF)
    assert ("time limit" in result.why, result.usage.estimated, result.usage.input_tokens > 0) == (True, True, True)


@pytest.mark.parametrize(("own", "limit", "sent"), [(None, 30, 31), (None, 5, 10), (20, 30, 20)])
def test_gemini_gets_a_deadline_that_it_accepts_unless_the_user_has_set_one(own, limit, sent, serve, through):
    server = serve("gemini", "It is 4.")
    through("run", server.model(timeout=own), limits=Limits(call_seconds=limit))
    assert f"x-server-timeout: {sent}\n" in server.headers[0].lower()


def test_closing_a_stream_hangs_up(serve):
    asked = threading.Event()
    server = serve("openai", lambda request: asked.set() or DRIP)
    with contextlib.closing(Agent(server.chat.with_retry()).stream("Task")) as events:
        next(events)
        assert asked.wait(PATIENCE)
    assert_hung_up(server)
    assert len(server.requests) == 1
