"""A model named as "PROVIDER:NAME": where its requests go, and with whose key."""

import pytest
from provider_wires import WIRES, BedrockInvoke

from reflectory import Agent, Limits, UsageError

SPECS = {name: wire.spec for name, wire in {**WIRES, "invoke": BedrockInvoke}.items() if wire.spec}
GRADES = '{"criteria": [{"reason": "Fine.", "score": 1}], "issues": [], "suggestions": []}'


def named(spec, **options):
    return Agent(spec, **{"checks": [lambda output: True], "limits": Limits(attempts=1), **options})


@pytest.mark.parametrize("provider", SPECS)
def test_a_named_model_gets_the_address_and_the_key_and_does_not_retry(provider, serve):
    server = serve(provider)
    server.play("Hello", server.wire.error(500, "Down"))
    key = None if "bedrock" in SPECS[provider] else "given-key"  # boto3 sends such a key only over HTTPS.
    agent = named(SPECS[provider], base_url=server.url, api_key=key)
    assert (agent.run("Task").output, agent.run("Task").ok, len(server.requests)) == ("Hello", False, 2)
    assert (key or "Credential=mock") in server.headers[0]


def test_settings_that_name_a_model_and_an_address_mean_them_for_each_other(serve, monkeypatch):
    server = serve("ollama", "Hello")
    monkeypatch.setenv("OLLAMA_HOST", serve("anthropic").url)
    monkeypatch.setenv("REFLECTORY_MODEL", "ollama:mock")
    monkeypatch.setenv("REFLECTORY_BASE_URL", server.url)
    assert named(None).run("Task").output == "Hello"


def test_a_name_may_hold_colons(serve):
    server = serve("ollama", "Hello")
    named("ollama:llama3:8b", base_url=server.url).run("Task")
    assert server.requests[0]["model"] == "llama3:8b"


@pytest.mark.parametrize("source", ["argument", "REFLECTORY", "OPENAI", "file"])
def test_openais_address_and_key_reach_no_other_provider(source, serve, monkeypatch, tmp_path):
    openai, anthropic = serve("openai", "Hello"), serve("anthropic", GRADES)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-anthropic")
    address = {"base_url": openai.url, "api_key": "key-of-openai"}
    if source == "file":
        (file := tmp_path / "settings.yaml").write_text("\n".join(f"{name}: {address[name]}" for name in address))
        address = {"settings": file}
    elif source != "argument":
        for name in list(address):
            monkeypatch.setenv(f"{source}_{name.upper()}", address.pop(name))
    named("openai:mock", judge="anthropic:mock", **address).run("Task")
    if source != "argument":
        named("anthropic:mock", **address).run("Task")
    assert ["key-of-openai" in headers for headers in openai.headers] == [True]
    assert {("key-of-openai" in headers, "key-of-anthropic" in headers) for headers in anthropic.headers} == {
        (False, True)
    }


def test_another_providers_address_and_key_do_not_reach_openai(serve, monkeypatch):
    anthropic, openai = serve("anthropic", "Hello"), serve("openai", GRADES)
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
    named("anthropic:mock", judge="openai:mock", base_url=anthropic.url, api_key="key-of-anthropic").run("Task")
    assert len(anthropic.requests) == 1
    assert {"key-of-anthropic" in headers for headers in openai.headers} == {False}


def test_a_key_that_two_providers_could_own_is_refused():
    with pytest.raises(UsageError, match="anthropic or ollama"):
        Agent(executor=str.upper, judge="anthropic:mock", fallbacks=["ollama:mock"], api_key="key")


def test_a_client_that_would_borrow_openais_key_is_refused(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    with pytest.raises(UsageError, match="would be sent OPENAI_API_KEY"):
        Agent("azure_openai:mock", base_url=serve("openai").url)


def test_a_client_that_lacks_its_key_names_the_variable(serve):
    with pytest.raises(UsageError, match="GOOGLE_API_KEY"):
        Agent("google_genai:mock", base_url=serve("gemini").url)
