"""A call's tokens and dollars are right, or the dollars are unknown. The rates here are for a million tokens."""

import httpx
import pytest
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from provider_wires import WIRES, Say
from reasoning_wires import REASONING

from reflectory import Agent, Limits, UsageError

ways = pytest.mark.parametrize("way", ["run", "stream", "executor"])


def billed(**more):
    return Say("It is 4.", more=more)


def dollars(micro):
    return pytest.approx(micro / 1e6)


@ways
@pytest.mark.parametrize("total", [5110, 110])
def test_reasoning_that_a_server_leaves_out_of_the_output_is_counted(total, way, serve, through):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": total}
    server = serve("openai", billed(usage=usage | {"completion_tokens_details": {"reasoning_tokens": 5000}}))
    usage = through(way, server.model(model="grok-4")).usage
    assert (usage.total_tokens, usage.dollars) == (5110, dollars(100 * 3 + 5010 * 15))


@ways
def test_anthropics_cache_writes_cost_by_their_lifetime(way, serve, through):
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 4000}
    usage |= {"cache_creation_input_tokens": 3000}
    usage |= {"cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}}
    chat = serve(REASONING["anthropic"], billed(usage=usage)).chat
    assert through(way, chat).usage.dollars == dollars(100 * 3 + 4000 * 0.3 + 1000 * 3.75 + 2000 * 6 + 10 * 15)
    prices = {"claude-sonnet-4-5": {"input": 1, "output": 2, "cached": 0.5}}
    assert through(way, chat, prices=prices).usage.dollars == dollars(100 + 4000 * 0.5 + 3000 + 10 * 2)


def test_a_web_search_is_paid_for(serve, through):
    usage = {"input_tokens": 100, "output_tokens": 10, "server_tool_use": {"web_search_requests": 2}}
    chat = serve(REASONING["anthropic"], billed(usage=usage)).chat
    assert through("run", chat).usage.dollars == dollars(100 * 3 + 10 * 15 + 2 * 10_000)


@pytest.mark.parametrize("way", ["run", "executor"])
def test_bedrock_has_its_own_prices_and_cache_writes(way, serve, through):
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 2110, "cacheWriteInputTokens": 2000}
    chat = serve(
        REASONING["bedrock"], billed(usage=usage | {"cacheDetails": [{"ttl": "1h", "inputTokens": 2000}]})
    ).chat
    assert through(way, chat).usage.dollars == dollars(100 * 3.3 + 2000 * 6.6 + 10 * 16.5)
    assert through(way, serve("invoke", "It is 4.").chat).usage.dollars == dollars(20 * 3.3 + 5 * 16.5)


@ways
@pytest.mark.parametrize(("tier", "factor"), [("priority", 2), ("flex", 0.5), ("default", 1)])
def test_the_tier_that_served_a_call_sets_its_price(tier, factor, way, serve, through):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 600}}
    chat = serve("openai", billed(usage=usage, service_tier=tier)).model(model="gpt-5", service_tier="priority")
    assert through(way, chat).usage.dollars == dollars(factor * (400 * 1.25 + 600 * 0.125 + 10 * 10))


def test_a_limit_reckons_with_the_tier_that_is_asked_for(serve, through):
    server = serve(REASONING["openai"], Say("It is 4.", read=5, thinks=30_000, more={"service_tier": "priority"}))
    result = through("run", server.chat.bind(service_tier="priority"), limits=Limits(dollars=0.07))
    assert 0.069 < result.usage.dollars <= 0.07


def test_a_tier_without_a_listed_price_is_unknown_and_ends_a_run_that_has_a_limit(serve, through):
    server = serve("openai", billed(service_tier="scale"))
    result = through("run", server.model(model="gpt-5"), checks=[lambda output: False], limits=Limits(dollars=1))
    assert (result.usage.dollars, result.stop_reason, len(server.requests)) == (None, "dollars", 1)
    with pytest.raises(UsageError, match="in the tier 'scale' is unknown"):
        Agent(server.model(model="gpt-5", service_tier="scale"), limits=Limits(dollars=1))


@pytest.mark.parametrize("way", ["run", "executor"])
@pytest.mark.parametrize("name", ["deepseek-r1:8b", "deepseek-chat", "gpt-oss-120b", "mistral-large", "our-own"])
def test_a_model_that_may_be_on_the_users_own_server_has_no_price(name, way, serve, through):
    assert through(way, serve("openai", billed(model=name)).model(model=name)).usage.dollars is None


@pytest.mark.parametrize("way", ["run", "executor"])
def test_the_address_tells_who_sells_a_model(way, through):
    body = WIRES["openai"].whole(Say("It is 4.", "stop"))
    offline = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=body)))
    chat = ChatOpenAI(model="mistral-large", base_url="https://api.mistral.ai/v1", api_key="k", http_client=offline)
    assert through(way, chat).usage.dollars == dollars(20 * 2 + 5 * 6)


def test_a_deployment_is_priced_as_the_model_that_its_server_names(serve, through):
    server = serve("openai", billed(model="gpt-4.1"))
    chat = AzureChatOpenAI(azure_endpoint=server.url, azure_deployment="ours", api_key="k", api_version="2024-10-21")
    assert through("run", chat).usage.dollars == dollars(20 * 2 + 5 * 8)


def test_a_server_that_reports_no_endings_keeps_its_price(serve, through):
    chat = serve("openai", "It is 4.").model(model="gpt-4.1", require_finish_signal=False)
    assert through("run", chat, limits=Limits(dollars=1)).usage.dollars == dollars(20 * 2 + 5 * 8)
