import asyncio
import os

import pytest

from reflectory import UsageError, checks


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("REFLECTORY_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)


@pytest.fixture
def bubblewrap():
    """Skips a test where `python_tests` has no sandbox."""
    try:
        checks.python_tests("assert True")
    except UsageError as error:
        pytest.skip(str(error).partition(", or pass sandbox=False")[0])  # The cause and its remedy.


@pytest.fixture(params=["sync", "async"])
def run(request):
    """`run(agent, task, ...)`, once through `run` and once through `arun`."""
    if request.param == "sync":
        return lambda agent, *args, **options: agent.run(*args, **options)
    return lambda agent, *args, **options: asyncio.run(agent.arun(*args, **options))
