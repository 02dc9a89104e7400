"""What model servers do, played through the real ChatOpenAI."""

import json

import pytest
from mock_server import HANG, MockServer, Response, completion, error
from pydantic import BaseModel, Field
from reflection_samples import anything, critique, failing, grades, is_good, kinds, planned, strategies

from reflectory import Agent, Limits

ONCE = Limits(attempts=1)
OVERFLOWS = {
    "openai": error(400, "This model's maximum context length is 900 tokens.", code="context_length_exceeded"),
    "vllm": error(400, "The prompt (length 3000) is longer than the maximum model length of 900.", code=400),
    "llama.cpp": error(400, "request exceeds the available context size", type="exceed_context_size_error", n_ctx=900),
}


class Note(BaseModel):
    text: str = Field(max_length=100_000)


@pytest.fixture(scope="module")
def running():
    with MockServer() as server:
        yield server, server.chat_model()


@pytest.fixture
def serve(running):
    """`serve(replies, **arguments)` gives the server with this script, and an agent that uses it."""
    server, model = running

    def start(replies, wrap=lambda model: model, **arguments):
        server.replies, server.requests = list(replies), []
        return server, Agent(wrap(model), **arguments)

    return start


def streamed(agent, task):
    return list(agent.stream(task))[-1].result


@pytest.mark.parametrize("status", [400, 422])
def test_a_refused_schema_falls_back_to_text_and_is_not_sent_again(status, serve):
    server, agent = serve([error(status, "Unsupported"), {"text": "a"}, {"text": "b"}], output=Note)
    assert [agent.run("Task").unwrap().text for _ in range(2)] == ["a", "b"]
    assert ["response_format" in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("reply", "parsed"),
    [
        ('Sure: {"text": "a"} Anything else?', True),
        ('```json\n{"text": "a"}\n```', True),
        ("The text is a.", False),
        ("null", False),
        (completion(None), False),
    ],
)
def test_an_ignored_schema_is_parsed_where_it_can_be_and_else_gets_feedback(reply, parsed, serve):
    result = serve([reply], output=Note, limits=ONCE)[1].run("Task")
    assert (result.ok, result.output, bool(result.best.feedback)) == (
        parsed,
        Note(text="a") if parsed else None,
        not parsed,
    )


def test_no_schema_that_is_sent_has_a_large_bound(serve):
    replies = [planned(("fetch", {})), {"text": "a"}, grades(1), critique()]
    server, agent = serve(replies, output=Note, tools=[failing()], criteria=["kind"], critic="always", plan=True)
    assert agent.run("Task").ok
    assert ["maxLength" in json.dumps(request["response_format"]) for request in server.requests] == [False] * 4


@pytest.mark.parametrize("text", ['{"text": "hal', '{"text": "whole"}'])
def test_a_cut_reply_is_reported_and_never_repaired_into_a_pass(text, serve):
    result = serve([completion(text, finish_reason="length")], output=Note, limits=ONCE)[1].run("Task")
    assert (result.ok, result.output) == (False, None)
    assert "truncated" in result.why


def test_a_stream_that_just_ends_is_reported_as_cut(serve):
    result = streamed(serve([completion("Half of", finish_reason=None)], checks=[anything], limits=ONCE)[1], "Task")
    assert not result.ok
    assert "truncated" in result.why


@pytest.mark.parametrize(
    "reply",
    [
        completion([{"type": "text", "text": "go"}, {"type": "text", "text": "od"}]),
        completion("good", reasoning_content="Let me think."),
        "<think>Say bad?</think>\n\ngood",
        "Say bad?\n</think>\n\ngood",
    ],
)
def test_blocks_and_reasoning_leave_just_the_answer(reply, serve):
    assert serve([reply], checks=[is_good])[1].run("Task").output == "good"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Response(completion("").body | {"choices": []}), "no choices"),
        (Response(completion("").body | {"choices": None}), "choices"),
        (Response({"error": {"message": "upstream is down"}}), "upstream is down"),
        (completion(None, refusal="I cannot help."), "refused: I cannot help."),
        (completion("Some", finish_reason="content_filter"), "content_filter"),
        ("<think>I never finish", "empty"),
    ],
)
def test_a_reply_without_an_answer_has_its_cause_named(reply, cause, serve):
    result = serve([reply], checks=[anything], limits=ONCE)[1].run("Task")
    assert not result.ok
    assert cause in result.why


def test_usage_is_read_from_a_stream_and_estimated_where_there_is_none(serve):
    _, agent = serve(["good", completion("good", usage=None)], checks=[is_good])
    reported, missing = (streamed(agent, "Task").usage for _ in range(2))
    assert (reported.total_tokens, reported.estimated, missing.estimated) == (25, False, True)
    assert missing.total_tokens > 0


def test_the_server_is_told_how_little_budget_is_left(serve):
    server, agent = serve(["good"], checks=[is_good], limits=Limits(tokens=300))
    agent.run("Task")
    assert 200 < server.requests[0]["max_completion_tokens"] < 300


def test_a_rate_limit_is_waited_out_as_long_as_the_server_asks(serve, waits, run):
    result = run(serve([error(429, "Slow down", retry_after=7), "good"], checks=[is_good])[1], "Task")
    assert (result.ok, strategies(result), waits) == (True, ["first", "wait"], [7])


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(429, "Slow down", retry_after=3600), "seconds"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "error"),
        (error(401, "Incorrect API key"), "error"),
    ],
)
def test_a_wait_past_the_deadline_an_empty_quota_and_a_bad_key_stop_the_run(reply, reason, serve, waits):
    server, agent = serve([reply, "good"], checks=[is_good])
    assert (agent.run("Task").stop_reason, len(server.requests), waits) == (reason, 1, [])


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: model.bind(temperature=0)], ids=["bare", "bound"])
def test_the_clients_retries_and_the_runs_do_not_multiply(wrap, serve):
    server, agent = serve([error(503, "Busy", retry_after=0)] * 9, wrap, checks=[is_good])
    assert (agent.run("Task").ok, len(server.requests)) == (False, 3)


@pytest.mark.parametrize("overflow", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_is_compressed_and_tried_a_few_times(overflow, serve):
    context = [f"Part {n} has some words. " * 20 for n in range(20)]
    server, agent = serve([overflow, "good", *[overflow] * 4, "good"], checks=[is_good])
    result = agent.run("Task", context=context)
    assert (result.ok, kinds(result.reflection)) == (True, ["context_cut"])
    assert len(server.prompts[1]) < 900 * 4 < len(server.prompts[0])
    result = agent.run("Task", context=context)
    assert (result.stop_reason, len(server.requests)) == ("error", 6)
    assert "context window" in result.why


def test_a_server_that_never_answers_leaves_the_best_attempt(serve, run):
    _, agent = serve(["good", "bad", HANG], checks=[is_good])
    assert run(agent, "Task").ok  # A client's first call loads its modules.
    result = run(agent, "Task", limits=Limits(attempts=2, call_seconds=3))
    assert (result.ok, result.output) == (False, "bad")
    assert "time limit" in result.errors[0]


def test_a_resample_varies_the_sampling_unless_the_server_refuses_that(serve):
    refusal = error(400, "Unsupported value: 'temperature'")
    server, agent = serve(["bad", refusal, "good"], checks=[is_good], strategy="resample")
    assert agent.run("Task").ok
    assert ["temperature" in request for request in server.requests][1:] == [True, False]
