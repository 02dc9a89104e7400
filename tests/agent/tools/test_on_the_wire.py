"""Tools' names and results as each provider's real client sends them."""

import json
import os
import re

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from provider_server import ProviderServer
from provider_wires import WIRES, Raw, Say
from shop import anything

from reflectory import Agent, checks
from reflectory.middleware import ReflectionMiddleware

PICTURE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


@pytest.fixture(autouse=True)
def only_mock_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_")):
            monkeypatch.delenv(name)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "mock")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(f"AWS_{name}", os.devnull)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def calling(provider, *names):
    """A reply that calls these tools, without arguments."""
    wire, calls = WIRES[provider], [(f"call_{number}", name) for number, name in enumerate(names)]
    if provider == "ollama":
        made = [{"function": {"name": name, "arguments": {}}} for name in names]
        said = {"role": "assistant", "content": "", "tool_calls": made}
        return Raw(200, {"model": "mock", "message": said, "done": True, "done_reason": "stop"})
    body = wire.whole(Say("", wire.good))
    if provider == "openai":
        body["choices"][0]["message"]["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id, name in calls
        ]
    elif provider == "responses":
        body["output"] = [
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": "{}"}
            for id, name in calls
        ]
    elif provider == "anthropic":
        body["content"] = [{"type": "tool_use", "id": id, "name": name, "input": {}} for id, name in calls]
    elif provider == "gemini":
        body["candidates"][0]["content"]["parts"] = [{"functionCall": {"name": name, "args": {}}} for name in names]
    else:
        uses = [{"toolUse": {"toolUseId": id, "name": name, "input": {}}} for id, name in calls]
        body["output"]["message"]["content"] = uses
    return Raw(200, body)


def named(name, returns=None):
    return StructuredTool.from_function(lambda: returns or f"{name} ran", name=name, description="A tool.")


def names_in(request):
    return set(re.findall(r'"name": "([^"]*)"', json.dumps(request)))


@pytest.mark.parametrize("provider", WIRES)
def test_a_tool_with_a_dot_in_its_name_is_sent_without_it_and_keeps_it_everywhere_else(provider):
    guarded = []
    with ProviderServer(WIRES[provider]).play(calling(provider, "files_delete"), "Done.") as server:
        agent = Agent(
            server.model(),
            tools=[named("files.delete")],
            guards=[lambda call: guarded.append(call.tool) is None],
            approve=["files.delete"],
            checks=[checks.called("files.delete")],
            checkpointer=":memory:",
        )
        paused = agent.run("Tidy up")
        result = agent.resume(paused.thread_id, approve=paused.waiting)
        assert result.verified and {paused.waiting[0].tool, result.steps[0].tool, *guarded} == {"files.delete"}
        agent.run("Thanks", history=result.messages)
    assert "files.delete ran" in json.dumps(server.requests[2])
    assert set().union(*map(names_in, server.requests)) == {"files_delete"}


def test_each_tool_gets_a_name_of_its_own_that_providers_take():
    names = ["a_b", "a.b", "a/b", "2fa", "x" * 70, "x" * 71, "注文", "返金"]

    def call_all(request):
        return calling("openai", *(tool["function"]["name"] for tool in request["tools"]))

    with ProviderServer(WIRES["openai"]).play(call_all, "Done.") as server:
        result = Agent(server.model(), tools=map(named, names), checks=[anything]).run("Go")
    assert [step.output for step in result.steps] == [f"{name} ran" for name in names]
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names_in(server.requests[1]))


def test_on_openais_chat_api_an_image_follows_the_results_in_a_message_of_the_user():
    tools = [named("photo", ["The parcel", PICTURE]), named("weigh")]
    with ProviderServer(WIRES["openai"]).play(calling("openai", "photo", "weigh"), "No.", "Done.") as server:
        agent = Agent(server.model(), tools=tools, checks=[checks.contains("Done")])
        agent.run("And now?", history=agent.run("Is it damaged?").messages)
    assert len(server.requests) == 4
    for request in server.requests[1:]:
        said = request["messages"]
        first = [message["role"] for message in said].index("tool")
        photo, weight, shown = said[first : first + 3]
        assert (photo["content"], weight["content"], shown["role"]) == ("The parcel\n[image]", "weigh ran", "user")
        assert shown["content"][1]["image_url"]["url"] == "data:image/png;base64," + PICTURE["base64"]
        assert json.dumps(request).count(PICTURE["base64"]) == 1


@pytest.mark.parametrize("provider", sorted(WIRES.keys() - {"openai"}))
def test_elsewhere_the_image_stays_with_its_result(provider):
    with ProviderServer(WIRES[provider]).play(calling(provider, "photo"), "Done.") as server:
        assert Agent(server.model(), tools=[named("photo", PICTURE)], checks=[anything]).run("Look").verified
    sent = json.dumps(server.requests[1])
    assert PICTURE["base64"] in sent and "of photo returned" not in sent


def test_on_openais_chat_api_a_file_at_an_address_is_told_as_that_address():
    link = {"type": "file", "url": "shop://invoices/7"}
    with ProviderServer(WIRES["openai"]).play(calling("openai", "invoice"), "Done.") as server:
        assert Agent(server.model(), tools=[named("invoice", link)], checks=[anything]).run("Find it").verified
    assert server.requests[1]["messages"][-1]["content"] == "[file]\nshop://invoices/7"


def test_under_the_middleware_the_image_follows_too_but_only_in_the_request():
    with ProviderServer(WIRES["openai"]).play(calling("openai", "photo"), "Done.") as server:
        middleware = [ReflectionMiddleware(checks=[anything])]
        host = create_agent(server.model(), [named("photo", [PICTURE])], middleware=middleware)
        history = host.invoke({"messages": [("user", "Look")]})["messages"]
    result, shown = server.requests[1]["messages"][-2:]
    assert isinstance(result["content"], str) and shown["role"] == "user" and PICTURE["base64"] in str(shown)
    assert [message.type for message in history] == ["human", "ai", "tool", "ai"]
