"""Each provider's real client carries a tool call and its result, an example and an earlier turn."""

import json

import pytest
from provider_wires import WIRES, Raw, Say
from shop import Shop

from reflectory import Agent, checks

ARGS = {"order": "A-1"}


def calling(provider):
    wire, function = WIRES[provider], {"name": "refund", "arguments": json.dumps(ARGS)}
    if provider == "ollama":
        said = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "refund", "arguments": ARGS}}]}
        return Raw(200, {"model": "mock", "message": said, "done": True, "done_reason": "stop"})
    body = wire.whole(Say("", wire.good))
    if provider == "openai":
        body["choices"][0]["message"]["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    elif provider == "responses":
        body["output"] = [
            {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed", **function}
        ]
    elif provider == "anthropic":
        body |= {"content": [{"type": "tool_use", "id": "toolu_1", "name": "refund", "input": ARGS}]}
    elif provider == "gemini":
        part = {"functionCall": {"name": "refund", "args": ARGS}, "thoughtSignature": "c2lnbmVk"}
        body["candidates"][0]["content"]["parts"] = [part]
    else:
        body["output"]["message"]["content"] = [{"toolUse": {"toolUseId": "use_1", "name": "refund", "input": ARGS}}]
    return Raw(200, body)


@pytest.mark.parametrize("provider", WIRES)
@pytest.mark.parametrize("wrap", [lambda chat: chat, lambda chat: chat.with_retry().with_fallbacks([chat])])
def test_a_call_is_made_and_its_result_goes_back(serve, provider, wrap):
    shop, server = Shop(), serve(provider, calling(provider), "Done.")
    agent = Agent(wrap(server.chat), tools=shop.tools, checks=[checks.called("refund")], checkpointer=":memory:")
    agent.teach([{"task": "Refund order Z-9", "calls": [{"tool": "refund", "args": {"order": "Z-9"}, "result": "ok"}]}])
    result = agent.run("Refund order A-1", history=[("user", "Hi"), ("assistant", "Hello.")])  # So no routine runs.
    assert (result.errors, result.verified, shop.refunded) == ([], True, [("A-1", 100)])
    first, second = map(json.dumps, server.requests)
    assert "Take a note." in first and "Z-9" in first and "refunded A-1" in second
    assert provider != "gemini" or "c2lnbmVk" in second
    agent.run("Thanks", history=result.messages)
    assert "refunded A-1" in json.dumps(server.requests[2])


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_tools_that_the_user_has_bound_too_are_sent_once(serve, provider):
    tools, server = Shop().tools, serve(provider, "Done.")
    Agent(server.chat.bind_tools(tools), tools=tools[1:], judge=False).run("Go")
    assert len(server.requests[0]["tools"]) == 3
