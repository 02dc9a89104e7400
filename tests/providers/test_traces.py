"""A model's span names its provider as OpenTelemetry's convention does."""

import pytest
from langchain_openai import AzureChatOpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from reasoning_wires import REASONING

from reflectory.testing import ScriptedModel

NAMES = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "gcp.gemini",
    "bedrock": "aws.bedrock",
    "deepseek": "deepseek",
}


@pytest.fixture
def named(monkeypatch, through):
    """The providers that a model's spans name, when we call it and when the user's own code does."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)

    def names(chat, ways=("run", "executor")):
        assert all(through(way, chat).ok for way in ways)
        spans = [span for span in exporter.get_finished_spans() if span.name.startswith("chat")]
        return [span.attributes["gen_ai.provider.name"] for span in spans]

    return names


@pytest.mark.parametrize("provider", NAMES)
def test_each_provider_has_the_conventions_name(provider, serve, named):
    assert named(serve(REASONING[provider], "It is 4.").chat) == [NAMES[provider]] * 2


def test_azure_is_not_openai(serve, named):
    url = serve("openai", "It is 4.").url
    chat = AzureChatOpenAI(azure_endpoint=url, azure_deployment="ours", api_key="k", api_version="2024-10-21")
    assert named(chat) == ["azure.ai.openai"] * 2


@pytest.mark.parametrize(("package", "name"), [("langchain_mistralai", "mistral_ai"), ("langchain_xai", "x_ai")])
def test_another_client_is_named_after_its_package(package, name, named):
    kind = type("Chat", (ScriptedModel,), {"__module__": f"{package}.chat_models"})
    assert named(kind(["It is 4."]), ways=["run"]) == [name]
