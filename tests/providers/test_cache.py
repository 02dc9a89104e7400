"""LangChain's cache answers a first try for nothing, and never a retry."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from provider_wires import Say
from reasoning_wires import REASONING
from shop import Shop

from reflectory import Agent, Limits


@pytest.fixture
def shared_cache():
    set_llm_cache(InMemoryCache())
    yield
    set_llm_cache(None)


@pytest.mark.parametrize("way", ["run", "arun", "executor", "middleware"])
def test_a_cached_reply_is_free(way, serve, through):
    server = serve("openai", "It is 4.")
    chat = server.model(model="gpt-4.1", cache=InMemoryCache())
    first, second = (through(way, chat).usage for _ in range(2))
    assert (first.dollars > 0, second.dollars, second.total_tokens, len(server.requests)) == (True, 0, 0, 1)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock", "ollama"])
def test_a_retry_gets_past_a_broken_reply_and_takes_its_place(provider, serve, through, shared_cache):
    server = serve(provider, Say("It is", "error"), "It is 4.")
    first, second = (through("run", server.chat.with_retry().bind(stop=["END"])) for _ in range(2))
    assert (first.output, len(first.attempts), second.output, len(second.attempts)) == ("It is 4.", 2, "It is 4.", 1)
    assert len(server.requests) == 2


def test_so_does_a_retry_under_the_middleware(serve, through, shared_cache):
    server = serve("openai", Say("It is", "error"), "It is 4.")
    outputs = [through("middleware", server.chat).output for _ in range(2)]
    assert (outputs, len(server.requests)) == (["It is 4."] * 2, 2)


def test_a_cached_repair_is_not_replayed_either(serve, through, shared_cache):
    server = serve("openai", "No", "Still no", "Yes")
    options = {"checks": [lambda output: output == "Yes"], "limits": Limits(attempts=2)}
    assert [through("run", server.chat, **options).ok for _ in range(2)] == [False, True]


def test_what_is_left_of_the_budget_does_not_make_the_cache_miss(serve, shared_cache):
    server = serve(REASONING["anthropic"], Say("", call=("note", {})), "Done.")
    agent = Agent(server.chat, tools=Shop().tools, judge=False, limits=Limits(tokens=9000, seconds=60))
    assert [agent.run("Task").output for _ in range(2)] == ["Done."] * 2
    assert len(server.requests) == 2
