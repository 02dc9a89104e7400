import asyncio
import os

import pytest


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("REFLECTORY_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)


@pytest.fixture(params=["sync", "async"])
def run(request):
    """`run(agent, task, ...)`, once through `run` and once through `arun`."""
    if request.param == "sync":
        return lambda agent, *args, **options: agent.run(*args, **options)
    return lambda agent, *args, **options: asyncio.run(agent.arun(*args, **options))
