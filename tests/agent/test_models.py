import sys

import pytest
from mock_server import MockServer

from reflectory import Agent, ReflectoryError, UsageError
from reflectory.testing import ScriptedModel


def refusal(model):
    with pytest.raises(ReflectoryError) as raised:
        Agent(model, judge=False).run("Say hello")
    return str(raised.value)


def test_a_chat_model_is_used_as_it_is():
    assert Agent(ScriptedModel(["hello"]), judge=False).run("Say hello").output == "hello"


@pytest.mark.parametrize("variable", ["REFLECTORY_BASE_URL", "OPENAI_BASE_URL"])
def test_a_compatible_server_needs_only_a_base_url(monkeypatch, variable):
    with MockServer(["hello"]) as server:
        monkeypatch.setenv(variable, f" {server.url}\n")
        assert Agent("openai:qwen3:8b", judge=False).run("Say hello").output == "hello"
    assert server.requests[0]["model"] == "qwen3:8b"


@pytest.mark.parametrize("model", ["gpt-4o", "anthropic:", ":claude", "openai", "openai:", "local:", "LOCAL"])
def test_an_unknown_model_string_is_refused_with_the_forms_that_work(model):
    message = refusal(model)
    assert repr(model) in message
    assert '"openai:NAME"' in message


def test_an_unknown_provider_is_refused_with_those_that_exist():
    message = refusal("antropic:claude")
    assert "'antropic:claude'" in message
    assert "google_genai" in message


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    with pytest.raises(UsageError, match="pip install langchain-groq"):
        Agent("groq:llama")


def test_a_missing_key_names_its_variable():
    assert "Set OPENAI_API_KEY" in refusal("openai:gpt-4o")


def test_a_key_with_a_line_break_is_refused_without_being_shown(monkeypatch):
    with MockServer() as server:
        monkeypatch.setenv("REFLECTORY_BASE_URL", server.url)
        monkeypatch.setenv("REFLECTORY_API_KEY", "secret\nhalf")
        message = refusal("openai:small")
    assert "line break" in message
    assert "secret" not in message


@pytest.mark.parametrize("url", ["localhost:8080", "http://", "http://127.0.0.1:port", "me:secret@127.0.0.1"])
def test_a_base_url_that_is_no_address_is_refused_without_its_password(monkeypatch, url):
    monkeypatch.setenv("REFLECTORY_BASE_URL", url)
    message = refusal("openai:small")
    assert "not an http(s) address" in message
    assert "secret" not in message
