"""What each provider's real client makes of a reply, and the verdict that follows."""

import pytest
from provider_wires import WIRES, Raw, Say

from reflectory import Limits

ONCE = Limits(attempts=1)
HALF = "The answer is"
LONG = "Order 17 went to Lyon late in the week. " * 2700
BAD_ENDINGS = [
    *((name, wire.cut, "truncated") for name, wire in WIRES.items()),
    *((name, wire.blocked, "refused") for name, wire in WIRES.items() if wire.blocked),
    ("openai", "error", "'error'"),
    ("responses", "failed", "failed"),
    ("anthropic", "pause_turn", "truncated"),
    ("gemini", "RECITATION", "recitation"),
    ("gemini", "PROHIBITED_CONTENT", "prohibited_content"),
    ("gemini", "MALFORMED_FUNCTION_CALL", "tool call"),
    ("gemini", "OTHER", "good_endings=['other']"),
    ("bedrock", "content_filtered", "content_filtered"),
    ("invoke", "max_tokens", "truncated"),
    ("ollama", "unload", "good_endings=['unload']"),
]

own_ways = pytest.mark.parametrize("way", ["run", "arun", "stream"])
every_way = pytest.mark.parametrize("way", ["run", "arun", "stream", "executor", "middleware"])


@every_way
@pytest.mark.parametrize("provider", [*WIRES, "invoke"])
def test_a_cut_reply_is_retried_and_a_whole_one_is_verified(provider, way, serve, through):
    server = serve(provider)
    result = through(way, server.play(Say(HALF, server.wire.cut), "It is 4.").chat)
    assert (result.verified, result.output, result.usage.calls, len(server.requests)) == (True, "It is 4.", 2, 2)


@pytest.mark.parametrize(("provider", "ending", "cause"), BAD_ENDINGS)
def test_half_a_sentence_with_a_bad_ending_is_not_ok_by_any_way(provider, ending, cause, serve, through):
    for way in ("run", "arun", "stream", "executor", "middleware"):
        server = serve(provider, Say(HALF, ending))
        result = through(way, server.chat, limits=ONCE)
        assert (result.ok, cause in result.why, len(server.requests)) == (False, True, 1), (way, result.why)


@pytest.mark.parametrize("provider", [*WIRES, "invoke"])
def test_a_stream_that_just_ends_is_waited_out(provider, serve, through):
    result = through("stream", serve(provider, Say(HALF, None), "It is 4.").chat)
    assert (result.output, [attempt.strategy for attempt in result.attempts]) == ("It is 4.", ["first", "wait"])


@every_way
def test_ollamas_stream_that_just_ends_is_seen_under_invoke_too(way, serve, through):
    result = through(way, serve("ollama", Say(HALF, None)).chat, limits=ONCE)
    assert (result.ok, "truncated" in result.why) == (False, True)


@pytest.mark.parametrize("way", ["executor", "middleware"])
@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "gemini"])
def test_a_stream_that_just_ends_is_seen_in_the_users_own_agent(provider, way, serve, through):
    model = serve(provider, Say(HALF, None)).model(streaming=True)
    result = through(way, model, limits=ONCE)
    assert (result.ok, "truncated" in result.why) == (False, True)


def test_a_server_that_never_reports_an_ending_can_be_used(serve, through):
    server = serve("openai", Say("It is 4.", None))
    assert through("run", server.chat).verified
    assert through("stream", server.model(require_finish_signal=False)).verified
    for way in ("run", "executor", "middleware"):
        assert through(way, server.model(streaming=True, require_finish_signal=False)).verified, way
    assert through("stream", serve("gemini", Say("It is 4.", None)).chat, good_endings=["missing"]).verified


@own_ways
def test_a_blocked_prompt_is_named(way, serve, through):
    server = serve("gemini", Raw(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    assert "blocked (prohibited_content)" in through(way, server.chat, limits=ONCE).why


@pytest.mark.parametrize("way", ["run", "stream"])
@pytest.mark.parametrize(("ending", "declared"), [("eos_token", []), ("eos", []), ("fin", ["fin"])])
def test_a_compatible_servers_own_ending_passes(ending, declared, way, serve, through):
    assert through(way, serve("openai", Say("It is 4.", ending)).chat, good_endings=declared).verified


@every_way
@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_a_prompt_that_ollama_cut_is_reported_with_its_remedy(provider, way, serve, through):
    server = serve(provider, Say("It is 4.", read=4096, more={"system_fingerprint": "fp_ollama"}))
    result = through(way, server.chat, LONG, limits=Limits(tokens=200_000))
    assert (result.ok, result.verified, len(server.requests)) == (False, False, 1)
    assert "num_ctx" in result.why and "OLLAMA_CONTEXT_LENGTH" in result.why


@pytest.mark.parametrize(
    ("provider", "task", "read", "cut"),
    [
        ("ollama", LONG, 2050, True),  # Half of the window.
        ("ollama", LONG, 10_000, True),
        ("ollama", LONG[:18_000], 4096, True),
        ("openai", LONG, 4096, True),  # Behind a proxy.
        ("ollama", LONG, 25_011, False),
        ("ollama", LONG, 12, False),  # Old versions count only what was not cached.
        ("ollama", LONG, 1317, False),
        ("ollama", "Fill in:" + " " * 100_000 + "the gap", 1024, False),
        ("openai", LONG, 1000, False),
        ("openai", "Заказ номер семнадцать отправлен поздно. " * 500, 4096, False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_only_a_count_that_shows_a_cut_is_taken_for_one(provider, task, read, cut, serve, through):
    result = through("run", serve(provider, Say("It is 4.", read=read)).chat, task, limits=Limits(tokens=200_000))
    assert result.verified is not cut


def test_tokens_that_were_cached_are_no_cut(serve, through):
    usage = {"prompt_tokens": 4096, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 23_000}}
    server = serve("openai", Say("It is 4.", more={"usage": usage}))
    assert through("run", server.chat, LONG, limits=Limits(tokens=200_000)).verified
