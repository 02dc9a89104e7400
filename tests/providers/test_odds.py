"""Under `max_error`, the answer's call asks for log-probabilities, and a second sample can test the answer."""

import json
import math

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from provider_wires import WIRES, Raw, Say
from pydantic import BaseModel

from reflectory import Agent, Limits
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.runtime.jobs import drive
from reflectory.nodes.runtime.run import Live, Run
from reflectory.nodes.state import WorkflowState

ANSWER = '{"total": 4}'
TOKENS = [{"token": "a", "logprob": -0.1}, {"token": "b", "logprob": -0.1}]


class Sum(BaseModel):
    total: int


def bounded(chat):
    return Agent(chat, output=Sum, max_error=0.05, limits=Limits(tokens=5000))


def asked(agent, **options):
    run = Run(agent._setup, WorkflowState(task="Task"), {}, Live())
    return drive(call_model(run, run.model, lambda room: [HumanMessage("Task")], phase="answer", **options))


def with_odds(provider):
    if provider == "ollama":  # Each of the stream's two pieces has its own.
        return Say(ANSWER, more={"logprobs": TOKENS[:1]})
    body = WIRES["openai"].whole(Say(ANSWER, "stop"))
    body["choices"][0]["logprobs"] = {"content": [token | {"top_logprobs": []} for token in TOKENS]}
    return Raw(200, body)


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_log_probabilities_become_signals_and_are_asked_for_only_under_a_bound(provider, serve):
    server = serve(provider, with_odds(provider))
    signals = asked(bounded(server.chat)).as_answer().signals
    by_hand = {"odds": -math.log(0.2), "mean_odds": -math.log(0.1), "least_odds": -math.log(0.1)}
    assert signals == pytest.approx(by_hand, abs=1e-4)
    bounded(server.chat).run("Task")
    Agent(server.chat, output=Sum).run("Task")
    assert [bool(request.get("logprobs")) for request in server.requests] == [True, True, False]


@pytest.mark.parametrize("provider", ["openai", "ollama"])
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Unsupported parameter: 'logprobs' is not supported with this model."),
        (403, "You are not allowed to request logprobs from this model"),
        (400, "Bad request"),
        (403, "Forbidden"),
        (400, None),  # It quotes the whole request, and so names every option.
    ],
)
def test_a_refusal_costs_one_request_and_no_other_feature(provider, status, message, serve):
    wire = WIRES[provider]

    def reply(request):
        return wire.error(status, message or json.dumps(request)) if request.get("logprobs") else ANSWER

    server = serve(provider, reply)
    agent = bounded(server.chat)
    result = agent.run("Task")
    assert (result.output, len(result.attempts), result.usage.calls, result.errors) == (Sum(total=4), 1, 1, [])
    assert len(server.requests) == 2
    asked(agent, schema=Sum.model_json_schema())
    assert [bool(request.get("logprobs")) for request in server.requests] == [True, False, False]
    assert all(schema and cap for schema, _, cap in map(wire.options, server.requests))


def test_a_refused_schema_does_not_cost_the_log_probabilities_for_good(serve):
    refusal = WIRES["openai"].error(400, "Bad request")
    server = serve("openai", lambda request: refusal if "response_format" in request else ANSWER)
    agent = bounded(server.chat)
    for _ in range(2):
        asked(agent, schema=Sum.model_json_schema())
    assert [bool(request.get("logprobs")) for request in server.requests] == [True, False, False, True]


@pytest.mark.parametrize(
    ("provider", "server", "options"),
    [
        ("responses", "responses", {}),
        ("openai", "responses", {"output_version": "responses/v1"}),
        ("openai", "responses", {"reasoning": {"effort": "low"}}),
        ("openai", "openai", {"reasoning_effort": "low"}),
        ("openai", "openai", {"model": "o3"}),
        ("openai", "openai", {"model": "gpt-5.1"}),
        ("ollama", "ollama", {"reasoning": True}),
    ],
)
def test_the_responses_api_and_a_reasoning_model_are_not_asked(provider, server, options, serve):
    server = serve(server, ANSWER)
    assert bounded(WIRES[provider].model(server.url, **options)).run("Task").output == Sum(total=4)
    (request,) = server.requests
    assert not request.get("logprobs") and server.wire.options(request)[0]


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_second_sample_gets_past_the_cache_and_leaves_the_first_there(provider, serve):
    agent = bounded(serve(provider, "One", "Two", "Three").model(cache=InMemoryCache()))
    texts = [asked(agent, second_sample=second).text for second in (False, True, True, False)]
    assert texts == ["One", "Two", "Three", "One"]


def test_a_streamed_answer_has_its_signals_too(serve):
    reply = asked(bounded(serve("ollama", with_odds("ollama")).chat), on_token=lambda text: None)
    assert reply.as_answer().signals["odds"] == pytest.approx(-math.log(0.2), abs=1e-4)


def test_a_second_sample_is_not_greedy(serve):
    server = serve("openai", "One")
    asked(bounded(server.model(temperature=0)), second_sample=True)
    assert server.requests[0]["temperature"] == 0.7
