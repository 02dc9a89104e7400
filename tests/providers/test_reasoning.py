"""Reasoning models in a tool loop, on servers that enforce each provider's rules."""

import asyncio
import dataclasses
import itertools
import json

import httpx
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from provider_wires import Say
from reasoning_wires import REASONING, REDACTED
from shop import Shop

from reflectory import Agent, Limits, outcome
from reflectory.middleware import ReflectionMiddleware

LOOK_UP, REFUND = Say("", call=("orders", {"customer": "Ann"})), Say("", call=("refund", {"order": "A-1"}))
NOTE = Say("", call=("note", {"text": "Late"}))
CLAUDES = ["anthropic", "bedrock"]
PRICES = {"deepseek-v4-pro": (0.5, 2), "llama3:8b": (0.1, 0.2)}  # One list price goes by the hour, and one is unknown.
RATES = {  # Dollars for a million tokens read, and written.
    "openai": (1.25, 10),
    "responses": (1.25, 10),
    "anthropic": (3, 15),
    "bedrock": (3.3, 16.5),
    "gemini": (2, 12),
    "ollama": (0.1, 0.2),
    "deepseek": (0.5, 2),
}
PAIRS = list(itertools.pairwise([*REASONING, "openai"]))


def is_done(output):
    return output == "Done."


def thinking(*replies):
    """Each is billed 300 tokens of input, and 1,000 of output."""
    says = (Say(reply) if isinstance(reply, str) else reply for reply in replies)
    return [Say(say.text, read=300, thinks=995, call=say.call) for say in says]


def thoughts(server, wire=None):
    """How many of a provider's thoughts each request carried."""
    return [json.dumps(request).count((wire or server.wire).thought) for request in server.requests]


def turns(request):
    """Without the stand-in for a signature, which Gemini's client adds only in the current turn."""
    said = json.dumps(request.get("messages") or request.get("input") or request["contents"])
    return json.loads(said.replace(', "thoughtSignature": "skip_thought_signature_validator"', ""))


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_loop_with_an_approval_a_resample_a_fallback_and_a_hint_passes_at_the_right_cost(first, second, serve):
    down = REASONING[first].error(500, "Down")
    one = serve(REASONING[first], *thinking(LOOK_UP, REFUND, "Maybe.", NOTE), down)
    two = serve(REASONING[second], *thinking(LOOK_UP, "Perhaps.", NOTE, "Done."))
    shop = Shop()
    options = {"checks": [is_done], "approve": ["refund"], "strategy": "resample", "checkpointer": ":memory:"}
    options |= {"prices": PRICES, "limits": Limits(dollars=1), "on_give_up": "ask"}
    agent = Agent(one.chat, fallbacks=[two.chat], tools=shop.tools, **options)

    waiting = agent.run("Refund Ann's late order")
    stuck = agent.resume(waiting.thread_id, approve=True)
    result = agent.resume(stuck.thread_id, hint="Say that it is done.")

    assert (result.verified, shop.refunded, one.refusals, two.refusals) == (True, [("A-1", 100)], [], [])
    assert [attempt.strategy for attempt in result.attempts] == ["first", "resample", "reassign", "hint"]
    by_hand = sum(4 * (300 * read + 1000 * written) / 1e6 for read, written in (RATES[first], RATES[second]))
    assert (result.usage.dollars, result.usage.total_tokens) == (pytest.approx(by_hand), 8 * 1300)
    assert thoughts(one) == ([0] * 5 if first == "openai" else [0, 1, 2, 2, 3])
    assert thoughts(two) == ([0] * 4 if second == "openai" else [0, 1, 1, 2])
    assert thoughts(two, one.wire) == [0] * 4
    assert "Say that it is done." in json.dumps(turns(two.requests[2])[-1])
    for server in (one, two):
        for earlier, later in itertools.pairwise(map(turns, server.requests)):
            # Words for the model may join the last turn, which is the user's.
            assert later[: len(earlier) - 1] == earlier[:-1]


@pytest.mark.parametrize("provider", REASONING)
def test_streamed_reasoning_goes_back_too(provider, serve, through):
    server = serve(REASONING[provider], *thinking(LOOK_UP, "Maybe.", "Done."))
    result = through("stream", server.chat, tools=Shop().tools, checks=[is_done], strategy="resample")
    assert (result.verified, server.refusals, result.usage.output_tokens) == (True, [], 3000)
    assert thoughts(server) == ([0, 0, 0] if provider == "openai" else [0, 1, 1])


@pytest.mark.parametrize(("first", "second"), [*PAIRS, ("bedrock", "anthropic")])
def test_each_model_under_with_fallbacks_gets_its_own_reasoning_and_no_other(first, second, serve):
    down = REASONING[first].error(500, "Down")
    one = serve(REASONING[first], *thinking(LOOK_UP), down, *thinking("Done."))
    two = serve(REASONING[second], *thinking(REFUND))
    result = Agent(one.chat.with_fallbacks([two.chat]), tools=Shop().tools, checks=[is_done]).run("Refund Ann")
    assert (result.verified, one.refusals, two.refusals) == (True, [], [])
    assert thoughts(one) == ([0, 0, 0] if first == "openai" else [0, 1, 1])
    assert thoughts(one, two.wire) + thoughts(two, one.wire) == [0] * 4


@pytest.mark.parametrize("provider", [*CLAUDES, "gemini", "deepseek"])
def test_when_results_must_be_shortened_only_claude_loses_its_reasoning(provider, serve):
    def report(part: int) -> str:
        """A part of the report."""
        return "The quarter went well. " * 900

    calls = [Say("", call=("report", {"part": part})) for part in range(3)]
    server = serve(REASONING[provider], *calls, "Done.")
    result = Agent(server.chat, tools=[report], checks=[is_done], limits=Limits(tokens=10_000)).run("Read it")
    assert (result.output, server.refusals, "Context was cut" in result.errors[0]) == ("Done.", [], True)
    assert thoughts(server)[1] == 1
    assert thoughts(server)[3] < 3 if provider in CLAUDES else thoughts(server)[3] == 3


def test_bedrocks_redacted_reasoning_goes_back_as_it_came_after_a_restart(serve, tmp_path):
    server = serve(REASONING["bedrock"], REFUND, "Done.")
    options = {"tools": Shop().tools, "checks": [is_done], "approve": ["refund"], "checkpointer": tmp_path / "runs.db"}
    waiting = Agent(server.chat, **options).run("Refund A-1")
    assert asyncio.run(Agent(server.chat, **options).aresume(waiting.thread_id, approve=True)).verified
    assert {"reasoningContent": {"redactedContent": REDACTED}} in server.requests[1]["messages"][1]["content"]


def test_a_run_that_resumes_with_other_instructions_leaves_claudes_reasoning_out(serve, tmp_path):
    server = serve(REASONING["anthropic"], REFUND, NOTE, "Done.")
    options = {"tools": Shop().tools, "checks": [is_done], "approve": ["refund"], "checkpointer": tmp_path / "runs.db"}
    waiting = Agent(server.chat, **options).run("Refund A-1")
    result = Agent(server.chat, instructions="Be brief.", **options).resume(waiting.thread_id, approve=True)
    assert (result.verified, server.refusals, thoughts(server)) == (True, [], [0, 0, 1])


def test_reasoning_that_is_refused_all_the_same_costs_one_request(serve):
    wire = REASONING["anthropic"]
    server = serve(wire, REFUND, wire.error(400, "Invalid `signature` in `thinking` block"), "Done.")
    result = Agent(server.chat, tools=Shop().tools, checks=[is_done]).run("Refund A-1")
    assert (result.verified, len(result.attempts), thoughts(server)) == (True, 1, [0, 1, 0])


@pytest.mark.parametrize("provider", CLAUDES)
def test_the_middleware_sends_no_reasoning_that_its_own_retry_has_outdated(provider, serve):
    server = serve(REASONING[provider], LOOK_UP, "Maybe.", REFUND, "Done.")
    middleware = ReflectionMiddleware(checks=[is_done], strategy="resample")
    host = create_agent(server.chat, tools=Shop().tools, middleware=[middleware])
    said = host.invoke({"messages": [("user", "Refund Ann")]})["messages"]
    again = host.invoke({"messages": [*said, ("user", "Thanks")]})["messages"]
    assert (outcome(said[-1]).verified, outcome(again[-1]).verified, server.refusals) == (True, True, [])
    assert thoughts(server) == [0, 1, 0, 1, 1]


def test_deepseek_through_openais_client_gets_the_field_that_it_demands_and_a_cap_that_it_knows():
    wire, requests, script = REASONING["deepseek"], [], iter([NOTE, Say("Done.")])

    def answer(request):
        requests.append(json.loads(request.content))
        return httpx.Response(200, json=wire.whole(dataclasses.replace(next(script), ending="stop", id="call_1")))

    offline = httpx.Client(transport=httpx.MockTransport(answer))
    chat = ChatOpenAI(model=wire.name, base_url="https://api.deepseek.com", api_key="k", http_client=offline)
    assert Agent(chat, tools=Shop().tools, checks=[is_done], limits=Limits(tokens=5000)).run("Go").verified
    assert [(wire.refusal(request), wire.cap(request) < 5000) for request in requests] == [(None, True)] * 2


def test_mistral_gets_no_turn_of_the_users_straight_after_a_result(serve):
    server = serve(REASONING["openai"], LOOK_UP, "Maybe.", "Done.")
    Agent(server.model(model="mistral-large"), tools=Shop().tools, checks=[is_done], strategy="resample").run("Go")
    assert [turn["role"] for turn in server.requests[2]["messages"]][-3:] == ["tool", "assistant", "user"]
