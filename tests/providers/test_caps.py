"""A limit in tokens or dollars holds on a model that reasons."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from provider_wires import WIRES, Say
from reasoning_wires import REASONING
from shop import Shop

from reflectory import Agent, Limits, UsageError, outcome
from reflectory.middleware import ReflectionMiddleware

LONG = Say("It is 4.", thinks=30_000)
PRICES = {wire.name: (3, 15) for wire in REASONING.values()}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 8000}}


def caps(server):
    return [server.wire.options(request)[2] for request in server.requests]


def agent_of(chat, **options):
    return Agent(chat, checks=[lambda output: True], **options)


@pytest.mark.parametrize("provider", REASONING)
def test_a_long_thought_stops_at_the_limit(provider, serve, through):
    server = serve(REASONING[provider], LONG)
    result = through("run", server.chat, limits=Limits(dollars=0.07), prices=PRICES)
    assert (result.ok, result.stop_reason, len(server.requests)) == (False, "dollars", 1)
    assert 0.069 < result.usage.dollars <= 0.0701  # The server counts a few tokens more in the prompt than we do.
    result = through("stream", server.play(LONG).chat, limits=Limits(tokens=10_000))
    assert (result.ok, result.stop_reason, len(server.requests)) == (False, "tokens", 1)
    assert 9900 < result.usage.total_tokens <= 10_020
    assert through("run", server.play(LONG).chat, limits=Limits(dollars=1), prices=PRICES).ok


def test_reasoning_that_goes_back_is_paid_for_before_the_next_reply_is_capped(serve):
    replies = Say("", thinks=4000, call=("note", {})), Say("It is 4.", read=4400, thinks=30_000)
    server = serve(REASONING["anthropic"], *replies)
    result = agent_of(server.chat, tools=Shop().tools, limits=Limits(dollars=0.1)).run("Task")
    assert (result.stop_reason, result.usage.calls) == ("dollars", 2) and result.usage.dollars <= 0.1


@pytest.mark.parametrize(
    ("provider", "options"), [("anthropic", THINKING), ("bedrock", {"additional_model_request_fields": THINKING})]
)
def test_a_cap_below_the_budget_for_thinking_stops_the_run_and_is_never_dropped(provider, options, serve):
    server = serve(REASONING[provider], LONG)
    agent = agent_of(server.model(**options))
    for limits, reason in [(Limits(tokens=3000), "tokens"), (Limits(dollars=0.05), "dollars")]:
        result = agent.run("Task", limits=limits)
        assert (result.stop_reason, result.usage.dollars) == (reason, 0)
        assert "budget_tokens" in result.why and f"Limits({reason}=" in result.why
    assert agent.run("Task", limits=Limits(tokens=10_000)).usage.total_tokens <= 10_020
    assert len(caps(server)) == 3 and all(cap < 10_000 for cap in caps(server))


@pytest.mark.parametrize(
    ("provider", "refusal", "most"),
    [
        ("openai", "max_tokens is too large: 50000. This model supports at most 16384 completion tokens.", 16_384),
        ("openai", "This model's maximum context length is 8192 tokens. However, you requested 50000 tokens.", 8192),
        ("gemini", "It has a maxOutputTokens value of 50000 but the supported range is from 1 to 8193.", 8192),
        ("bedrock", "The maximum tokens you requested exceeds the model limit of 4096.", 4096),
    ],
)
def test_a_cap_that_is_too_high_for_the_server_is_lowered_once(provider, refusal, most, serve):
    wire = WIRES[provider]
    server = serve(provider, lambda request: wire.error(400, refusal) if wire.options(request)[2] > most else "Four")
    agent = agent_of(server.chat, limits=Limits(tokens=50_000))
    assert agent.run("Task").ok and agent.run("Task").ok
    refused, *taken = caps(server)
    assert refused > 49_000 and len(taken) == 2 and all(most - 100 < cap <= most for cap in taken)


def test_a_server_that_knows_only_the_caps_old_name_gets_that(serve):
    server = serve("openai", WIRES["openai"].error(400, "Unrecognized request argument: max_completion_tokens"), "Four")
    agent = agent_of(server.chat, limits=Limits(tokens=5000))
    assert agent.run("Task").ok and agent.run("Task").ok
    assert [request.get("max_tokens", 0) > 4900 for request in server.requests] == [False, True, True]


def test_a_refusal_that_names_nothing_does_not_cost_the_cap(serve):
    server = serve("openai", WIRES["openai"].error(400, "Bad request"), "Four")
    agent = agent_of(server.chat, limits=Limits(tokens=5000))
    assert [agent.run("Task").stop_reason for _ in range(2)] == ["error", "accepted"]
    assert all(caps(server))


def test_a_cap_never_lengthens_a_reply_and_the_default_limits_send_none_to_an_unknown_model(serve):
    server = serve("openai", "Four")
    for chat in (server.model(max_tokens=100), server.chat.bind(max_completion_tokens=100)):
        agent_of(chat, limits=Limits(tokens=5000)).run("Task")
    agent_of(server.chat).run("Task")
    assert caps(server) == [100, 100, None]


def hosted(chat, *beside, response_format=None, **options):
    middleware = [ReflectionMiddleware(checks=[lambda output: True], **options), *beside]
    host = create_agent(chat, Shop().tools, middleware=middleware, response_format=response_format)
    return outcome(host.invoke({"messages": [("user", "Task")]})["messages"][-1])


@pytest.mark.parametrize("provider", REASONING)
def test_under_the_middleware_a_long_thought_stops_at_the_limit_too(provider, serve):
    server = serve(REASONING[provider], LONG)
    result = hosted(server.chat, limits=Limits(dollars=0.07), prices=PRICES)
    assert (result.ok, result.stop_reason, len(server.requests)) == (False, "dollars", 1)
    assert 0.06 < result.usage.dollars <= 0.0701
    result = hosted(server.play(LONG).chat, limits=Limits(tokens=10_000))
    assert result.stop_reason == "tokens" and 9000 < result.usage.total_tokens <= 10_020
    assert hosted(server.play(LONG).chat).ok


def test_the_middleware_needs_the_price_of_its_hosts_model_for_a_limit_in_dollars(serve):
    server = serve("openai", "Four")
    assert hosted(server.model(model="gpt-4.1"), limits=Limits(dollars=1)).ok
    with pytest.raises(UsageError, match="the price of 'mock' is unknown"):
        hosted(server.chat, limits=Limits(dollars=1))


def test_the_middleware_lowers_a_cap_that_is_too_high_and_stops_at_one_that_is_too_low(serve):
    server = serve(REASONING["anthropic"], LONG)
    result = hosted(server.model(**THINKING), limits=Limits(tokens=3000))
    assert (result.stop_reason, len(server.requests)) == ("tokens", 1) and "budget_tokens" in result.why
    server = serve(REASONING["openai"], LONG)
    assert hosted(server.model(model="mine"), limits=Limits(tokens=200_000)).ok and caps(server)[1:] == [128_000]


def test_the_middlewares_cap_suits_a_fallback_of_another_provider(serve):
    down, spare = serve("openai", WIRES["openai"].error(500, "Down")), serve(REASONING["ollama"], LONG)
    result = hosted(down.chat.with_fallbacks([spare.chat]), limits=Limits(tokens=5000))
    assert result.stop_reason == "tokens" and result.usage.total_tokens <= 5020
    assert hosted(down.chat, ModelFallbackMiddleware(spare.play("Four").chat), limits=Limits(tokens=5000)).ok


@pytest.mark.parametrize("way", ["run", "middleware"])
def test_a_longer_cap_of_the_users_own_comes_down_wherever_it_is_set(way, serve, through):
    server, ollama, own = serve(REASONING["openai"], LONG), serve(REASONING["ollama"], LONG), {"max_tokens": 50_000}
    in_body = server.model(extra_body={"max_completion_tokens": 50_000})
    for chat in (server.model(**own), server.chat.bind(**own), in_body, ollama.chat.bind(options={"num_ctx": 9000})):
        assert 4900 < through(way, chat, limits=Limits(tokens=5000)).usage.total_tokens <= 5020
    assert ollama.requests[0]["options"]["num_ctx"] == 9000


@pytest.mark.parametrize("way", ["run", "middleware"])
@pytest.mark.parametrize("limits", [Limits(tokens=100_000), Limits(tokens=110_000), Limits(dollars=1.6)])
def test_a_large_limit_holds_on_a_model_that_has_no_profile(way, limits, serve, through):
    server = serve(REASONING["openai"], Say("It is 4.", thinks=125_000))
    result = through(way, server.model(model="mine"), limits=limits, prices={"mine": (3, 15)})
    assert not result.ok
    assert result.usage.dollars <= 1.601 if limits.dollars else result.usage.total_tokens <= limits.tokens + 20


def test_a_structured_reply_that_openais_client_raises_on_is_paid_for(serve):
    schema = {"title": "Sum", "type": "object", "properties": {"total": {"type": "integer"}}}
    server = serve(REASONING["openai"], LONG)
    result = hosted(server.chat, response_format=schema, limits=Limits(dollars=0.07), prices=PRICES)
    assert (result.stop_reason, len(server.requests)) == ("dollars", 1) and 0.06 < result.usage.dollars <= 0.0701
    structured = server.model(max_tokens=2000).with_structured_output(schema)
    agent = Agent(executor=lambda task: structured.invoke(task), checks=[lambda output: True], prices=PRICES)
    usage = agent.run("Task", limits=Limits(attempts=1)).usage
    assert (usage.total_tokens, usage.dollars) == (2020, pytest.approx((20 * 3 + 2000 * 15) / 1e6))
