"""What each provider's real client raises, and whether the run then waits, stops or shortens its prompt."""

import dataclasses
import json

import pytest
from langchain_core.runnables import RunnableLambda
from provider_wires import WIRES, Raw, Say

from reflectory import Agent, Limits

ANTHROPIC, GEMINI, BEDROCK = (WIRES[name] for name in ("anthropic", "gemini", "bedrock"))
CONTEXT = [f"Part {number} has some words in it. " * 30 for number in range(60)]
INSIDE_200 = [
    ("openai", "run", {"error": {"code": 502, "message": "Provider returned error"}}),
    ("openai", "stream", {"error": {"code": 502, "message": "Provider returned error"}}),
    ("responses", "run", {"status": "failed", "output": [], "error": {"code": "server_error", "message": "Sorry"}}),
    ("responses", "stream", {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}),
    ("anthropic", "stream", ANTHROPIC.error(529, "Overloaded").body),
    ("anthropic", "stream", ANTHROPIC.error(500, "Internal").body),
    ("gemini", "stream", GEMINI.error(503, "Busy").body),
    ("bedrock", "stream", {"throttlingException": {"message": "Too many tokens, please wait."}}),
    ("bedrock", "stream", {"modelStreamErrorException": {"message": "Invalid state"}}),
    ("ollama", "run", {"error": "an error was encountered while running the model"}),
]
OVERFLOWS = [
    ("anthropic", 400, "prompt is too long: {count} tokens > {limit} maximum"),
    ("anthropic", 400, "input length and `max_tokens` exceed context limit: {count} + 64 > {limit}, decrease either"),
    ("openai", 429, "Request too large for gpt-4o in org-1 on tokens per min (TPM): Limit {limit}, Requested {count}."),
    ("openai", 400, "This model's maximum context length is {limit} tokens. Your messages resulted in {count} tokens."),
    ("openai", 400, "This model's maximum context length is {limit:,} tokens. However, you requested {count:,} tokens"),
    ("openai", 400, "The decoder prompt (length {count}) is longer than the maximum model length of {limit}."),
    ("openai", 400, "request ({count} tokens) exceeds the available context size ({limit} tokens), try increasing it"),
    ("openai", 400, "Prompt contains {count} tokens, too large for model with {limit} maximum context length"),
    ("openai", 422, "`inputs` tokens + `max_new_tokens` must be <= {limit}. Given: {count} `inputs` tokens and 20"),
    ("gemini", 400, "The input token count ({count}) exceeds the maximum number of tokens allowed ({limit})."),
    ("bedrock", 400, "The model returned the following errors: prompt is too long: {count} tokens > {limit} maximum"),
    ("bedrock", 400, "Too many input tokens. Max input tokens: {limit}, request input token count: {count}"),
]


def strategies(result):
    return [attempt.strategy for attempt in result.attempts]


def quota(period):
    violation = {"quotaId": f"GenerateRequests{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation] * 40},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s"},
    ]
    return GEMINI.error(429, "You exceeded your current quota, please check your plan and billing.", details=details)


def tokens_in(request, characters):
    return len(json.dumps(request)) // characters


@pytest.mark.parametrize("way", ["run", "arun", "stream", "middleware"])
@pytest.mark.parametrize("provider", [*WIRES, "invoke"])
def test_a_busy_server_is_waited_for_and_a_refusal_stops_with_one_request_an_attempt(provider, way, serve, through):
    server = serve(provider)
    result = through(way, server.play(*(server.wire.error(status, "No") for status in (429, 500, 403))).chat)
    assert (strategies(result), len(server.requests)) == (["first", "wait", "wait"], 3)
    for status in (403, 404):
        result = through(way, server.play(server.wire.error(status, "No")).chat)
        assert (result.stop_reason, len(server.requests)) == ("error", 1)


@pytest.mark.parametrize("provider", WIRES)
def test_an_executors_errors_are_read_alike(provider, serve, through):
    server = serve(provider)
    server.play(server.wire.error(429, "No"), server.wire.error(403, "No"))
    result = through("executor", server.model(max_retries=0))
    assert (strategies(result), result.stop_reason, len(server.requests)) == (["first", "wait"], "error", 2)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock"])
def test_the_users_own_model_keeps_its_retries(provider, serve, through, monkeypatch):
    monkeypatch.setattr("botocore.retryhandler.random.random", lambda: 0)
    server = serve(provider, "Hello")
    busy = server.wire.error(500, "Busy")
    busy.headers["retry-after-ms"] = "1"
    (model := server.model()).invoke("It has been used before.")
    server.play(busy, busy, "Hello")
    assert not through("run", model, limits=Limits(attempts=1)).ok
    assert (model.invoke("Task").text, len(server.requests)) == ("Hello", 3)


@pytest.mark.parametrize(("provider", "way", "event"), INSIDE_200)
def test_a_passing_error_inside_http_200_is_waited_out(provider, way, event, serve, through):
    result = through(way, serve(provider, Say("The answer", then=event), "It is 4.").chat)
    assert (result.output, strategies(result)) == ("It is 4.", ["first", "wait"])


@pytest.mark.parametrize("way", ["run", "stream"])
@pytest.mark.parametrize("provider", WIRES)
def test_a_connection_that_drops_within_a_reply_is_waited_out(provider, way, serve, through):
    result = through(way, serve(provider, Raw(200, {}, {"Content-Length": 500}), "It is 4.").chat)
    assert (result.output, strategies(result)) == ("It is 4.", ["first", "wait"])


@pytest.mark.parametrize("way", ["run", "arun", "stream", "middleware"])
def test_geminis_quota_for_a_minute_is_waited_out_and_that_for_a_day_is_not(way, serve, through, waits):
    assert (through(way, serve("gemini", quota("PerMinute"), "It is 4.").chat).ok, waits) == (True, [17])
    server = serve("gemini", quota("PerDay"), "It is 4.")
    assert (through(way, server.chat).stop_reason, len(server.requests)) == ("error", 1)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock"])
def test_retry_after_is_heeded(provider, serve, through, waits):
    slow = WIRES[provider].error(429, "Slow down")
    slow = dataclasses.replace(slow, headers=slow.headers | {"Retry-After": 7})
    assert (through("run", serve(provider, slow, "It is 4.").chat).ok, waits) == (True, [7])


@pytest.mark.parametrize("wrapped", [lambda error: ValueError("It failed"), lambda error: ExceptionGroup("", [error])])
def test_an_error_is_read_through_what_wraps_it(wrapped, serve, through, waits):
    chat = serve("gemini", quota("PerMinute"), "It is 4.").model(max_retries=1)

    def ask(messages):
        try:
            return chat.invoke(messages)
        except Exception as error:
            raise wrapped(error) from error

    agent = Agent(executor=RunnableLambda(lambda state: ask(state["messages"])), checks=[lambda output: True])
    assert (agent.run("Task").ok, waits) == (True, [17])


@pytest.mark.parametrize("case", range(len(OVERFLOWS)))
def test_an_overflow_is_fitted_to_the_size_that_it_states(case, serve, through):
    (provider, status, text), characters = OVERFLOWS[case], [2, 6][case % 2]  # Our estimate is too low, or too high.

    def reply(request):
        count = tokens_in(request, characters)
        return WIRES[provider].error(status, text.format(count=count, limit=2000)) if count > 2000 else "It is 4."

    server = serve(provider, reply)
    result = through("run", server.chat, context=CONTEXT)
    assert (result.ok, strategies(result), len(server.requests)) == (True, ["first"], 2)
    assert tokens_in(server.requests[1], characters) > 1300


@pytest.mark.parametrize("way", ["run", "arun", "stream", "executor"])
def test_an_overflow_that_states_no_size_is_halved_a_few_times(way, serve, through):
    overflow = BEDROCK.error(400, "Input is too long for requested model.")
    server = serve("bedrock", lambda request: overflow if tokens_in(request, 4) > 2500 else "It is 4.")
    assert (through(way, server.chat, context=CONTEXT).ok, len(server.requests)) == (True, 4)
    result = through(way, server.play(overflow).chat, context=CONTEXT)
    assert (result.stop_reason, "context window" in result.why, len(server.requests)) == ("error", True, 4)


def test_llama_cpps_sizes_are_read_from_the_body(serve, through):
    def reply(request):
        sizes = {"n_prompt_tokens": tokens_in(request, 2), "n_ctx": 2000}
        said = {"code": 400, "message": "the request exceeds the available context size", **sizes}
        return Raw(400, {"error": said}) if sizes["n_prompt_tokens"] > 2000 else "It is 4."

    server = serve("openai", reply)
    assert (through("run", server.chat, context=CONTEXT).ok, len(server.requests)) == (True, 2)
