import asyncio
import gc
import os

import pytest

from reflectory import UsageError, checks


def pytest_configure():
    gc.set_threshold(10_000)  # At the usual 700, the collector takes a tenth of the suite's time.


def pytest_collection_finish():
    """A walk through all that is imported can take a second, which may fall within a test's time limit."""
    gc.freeze()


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
