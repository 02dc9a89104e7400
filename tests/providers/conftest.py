import asyncio
import contextlib
import functools
import os

import pytest
from langchain.agents import create_agent
from provider_server import ProviderServer
from provider_wires import WIRES, BedrockInvoke
from reasoning_wires import REASONING

from reflectory import Agent, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.nodes.llm import call
from reflectory.nodes.reflection import decide
from reflectory.nodes.runtime.jobs import Sleep

_AWS = {
    "AWS_ACCESS_KEY_ID": "mock",
    "AWS_SECRET_ACCESS_KEY": "mock",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture(autouse=True)
def only_mock_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "DEEPSEEK_")):
            monkeypatch.delenv(name)
    for name, value in _AWS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that runs asked for. None is taken."""
    asked = []
    for module in (decide, call):
        monkeypatch.setattr(module, "Sleep", lambda seconds: asked.append(seconds) or Sleep(0))
    return asked


@pytest.fixture(scope="session")
def serve():
    """`serve(provider, *replies)` gives that provider's server with this script. Its `chat` is a client for it.

    The provider is a name in `WIRES`, "invoke", or one of the wires in `REASONING`.
    """
    with contextlib.ExitStack() as stack:

        @functools.cache
        def started(name):
            wire = name if name in REASONING.values() else WIRES.get(name) or BedrockInvoke()
            server = stack.enter_context(ProviderServer(wire))
            server.chat = server.model()
            return server

        yield lambda name, *replies: started(name).play(*replies)


@pytest.fixture(scope="session")
def through():
    """`through(way, model, **options)` runs a task by one of the ways in, and gives its result."""

    def result(way, model, task="Task", context=None, **options):
        options = {"checks": [lambda output: True], **options}
        if way == "middleware":
            host = create_agent(model, middleware=[ReflectionMiddleware(**options)])
            return outcome(host.invoke({"messages": [("user", task)]})["messages"][-1])
        agent = Agent(executor=create_agent(model), **options) if way == "executor" else Agent(model, **options)
        if way == "arun":
            return asyncio.run(agent.arun(task, context=context))
        if way == "stream":
            return list(agent.stream(task, context=context))[-1].result
        return agent.run(task, context=context)

    return result
