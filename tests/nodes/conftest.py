import threading

import pytest

from reflectory.nodes.llm import call
from reflectory.nodes.reflection import decide
from reflectory.nodes.runtime.jobs import Sleep


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that runs asked for. None is taken."""
    asked = []
    for module in (decide, call):
        monkeypatch.setattr(module, "Sleep", lambda seconds: asked.append(seconds) or Sleep(0))
    return asked


@pytest.fixture
def hang():
    """A function that returns only once the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait()
    over.set()
