"""One table of what a model may do, through every way in: the same verdict, calls and R-entry. Add a row to extend it.

The check passes every text but "5", so only the reading of a reply keeps a bad one from being verified.
"""

import functools
from typing import NamedTuple

import httpx
import pytest
import ways_in
from langchain_core import exceptions as lc
from langchain_core.messages import AIMessage

from reflectory import Agent, RunFailedError, UsageError
from reflectory.nodes.reflection import decide
from reflectory.nodes.runtime.jobs import Sleep
from reflectory.testing import ScriptedModel

USAGE = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25}
BROKEN_CALL = {"name": "save", "args": "path = a.txt", "id": "1", "error": "not JSON"}


def reply(text, *, fields=None, **metadata):
    return AIMessage(text, response_metadata=metadata, usage_metadata=USAGE, **fields or {})


def http_error(status):
    request = httpx.Request("POST", "http://127.0.0.1/")
    return httpx.HTTPStatusError(f"HTTP {status}", request=request, response=httpx.Response(status, request=request))


class Row(NamedTuple):
    """`retry` is the strategy that follows this reply: None if the run stops at once, "" if the reply is good."""

    reply: object
    retry: str | None
    cause: str = ""
    options: dict = {}  # noqa: RUF012


GOOD = reply("4", finish_reason="stop")
TABLE = {
    "good": Row(GOOD, ""),
    "no ending at all": Row(reply("4"), ""),
    "Anthropic's good ending": Row(reply("4", stop_reason="end_turn"), ""),
    "TGI's good ending": Row(reply("4", finish_reason="eos_token"), ""),
    "Together's good ending": Row(reply("4", finish_reason="eos"), ""),
    "Cohere's good ending": Row(reply("4", finish_reason="COMPLETE"), ""),
    "an ending declared good": Row(reply("4", finish_reason="fin"), "", options={"good_endings": ["fin"]}),
    "wrong": Row(reply("5", finish_reason="stop"), "repair", "count again"),
    "cut": Row(reply("It is", finish_reason="length"), "repair", "truncated"),
    "cut, Gemini": Row(reply("It is", finish_reason="MAX_TOKENS"), "repair", "truncated"),
    "cut, Bedrock": Row(reply("It is", stopReason="max_tokens"), "repair", "truncated"),
    "cut, Responses": Row(reply("It is", status="incomplete"), "repair", "truncated"),
    "blocked": Row(reply("It is", finish_reason="content_filter"), "replan", "content_filter"),
    "blocked, Gemini": Row(reply("It is", finish_reason="SAFETY"), "replan", "safety"),
    "blocked as recitation": Row(reply("It is", finish_reason="RECITATION"), "replan", "recitation"),
    "blocked, Bedrock": Row(reply("It is", stopReason="guardrail_intervened"), "replan", "guardrail"),
    "refused, Anthropic": Row(reply("It is", stop_reason="refusal"), "replan", "refus"),
    "refused, OpenAI": Row(reply("", fields={"additional_kwargs": {"refusal": "I cannot."}}), "replan", "I cannot."),
    "an unknown ending": Row(reply("It is", finish_reason="fin"), "replan", "good_endings=['fin']"),
    "empty": Row(reply("", finish_reason="stop"), "repair", "empty"),
    "blank": Row(reply(" \n", finish_reason="stop"), "repair", "empty"),
    "a malformed call": Row(
        reply("Saving it now.", fields={"invalid_tool_calls": [BROKEN_CALL]}), "repair", "tool call"
    ),
    "a time-out": Row(TimeoutError("no reply"), "wait", "no reply"),
    "a lost connection": Row(ConnectionResetError("reset"), "wait", "reset"),
    "a rate limit": Row(http_error(429), "wait", "429"),
    "a server's error": Row(http_error(503), "wait", "503"),
    "a cut stream": Row(lc.IncompleteStreamError("no finish signal"), "wait", "truncated"),
    "a bad request": Row(http_error(404), None, "404"),
    "an unknown error": Row(RuntimeError("boom"), "replan", "boom"),
    "a refused key": Row(http_error(401), None, "401"),
    "no permission": Row(PermissionError("bad key"), None, "bad key"),
    "an overflow": Row(lc.ContextOverflowError("too long"), None, "context window"),
}

every_way = pytest.mark.parametrize("way", ways_in.WAYS, ids=lambda way: way.__name__)


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(decide, "Sleep", lambda seconds: Sleep(0))


def not_five(output):
    assert output != "5", "5 is not 2 + 2; count again"


def seen(way, mode, replies, **options):
    """The verdict, the number of calls, and all of the R-entry but what names this one run or its way in."""
    model = ScriptedModel(replies)
    result = way(model, mode, checks=[not_five], **options)
    entry = result.entry.to_dict()
    for name in ("run_id", "thread_id", "created_at", "updated_at", "seconds", "notes"):
        entry.pop(name, None)
    entry["usage"] = {name: entry["usage"][name] for name in ("calls", "output_tokens")}
    entry["attempts"] = [attempt | {"seconds": None, "tokens": None} for attempt in entry["attempts"]]
    entry["guesses"] = [guess | {"source": None} for guess in entry.get("guesses", [])]
    verdict = {name: getattr(result, name) for name in ("ok", "verified", "status", "stop_reason", "text", "why")}
    return verdict | {"calls": len(model.requests), "entry": entry}


def script(name, recovers):
    return [TABLE[name].reply, GOOD] if recovers else [TABLE[name].reply] * 9


@functools.cache
def by_the_agent(name, recovers):
    return seen(ways_in.agent, "sync", script(name, recovers), **TABLE[name].options)


@pytest.mark.parametrize("name", TABLE)
def test_each_behaviour_gets_its_verdict(name):
    row, always, once = TABLE[name], by_the_agent(name, False), by_the_agent(name, True)
    strategies = [attempt["strategy"] for attempt in once["entry"]["attempts"]]
    assert (strategies, once["verified"]) == (["first", *[row.retry] * bool(row.retry)], row.retry is not None)
    assert (always["ok"], always["verified"], always["entry"]["verified"]) == (row.retry == "",) * 3
    assert always["calls"] == always["entry"]["usage"]["calls"] == (3 if row.retry else 1)
    assert row.cause.lower() in always["why"].lower()
    assert always["entry"]["models"] == {"worker": "ScriptedModel"}


@every_way
@pytest.mark.parametrize("name", TABLE)
def test_it_gets_the_same_through_every_way_in(name, way):
    for mode in ways_in.MODES:
        # A reply that keeps coming runs sync and streamed; one that a good reply follows runs in their async forms.
        recovers = mode.startswith("async")
        assert seen(way, mode, script(name, recovers), **TABLE[name].options) == by_the_agent(name, recovers), mode


@pytest.mark.parametrize("way", [way for way in ways_in.WAYS if way is not ways_in.as_tool], ids=lambda w: w.__name__)
@pytest.mark.parametrize("mode", ways_in.MODES)
def test_every_way_in_raises_when_asked_to_with_the_run_recorded(way, mode):
    with pytest.raises(RunFailedError) as raised:
        seen(way, mode, script("cut", False), on_give_up="raise")
    assert (raised.value.result.entry.outcome, len(raised.value.result.attempts)) == ("failure", 3)


@pytest.mark.parametrize("name", [name for name, row in TABLE.items() if isinstance(row.reply, AIMessage)])
def test_a_reply_that_is_handed_to_reflect_is_read_by_the_same_rules(name):
    row = TABLE[name]
    agent = Agent(ScriptedModel([GOOD]), checks=[not_five], **row.options)
    assert agent.reflect(row.reply, level="orchestration", task="Add").ok == (row.retry == "")
    if row.retry == "replan":
        with pytest.raises(UsageError, match="no answer to refine"):
            agent.reflect(row.reply, task="Add")
    else:
        assert agent.reflect(row.reply, task="Add").cycles == 1 + bool(row.retry)
