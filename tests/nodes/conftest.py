import threading

import pytest

from reflectory.nodes import model
from reflectory.nodes.effects import Sleep
from reflectory.nodes.reflection import decide


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that runs asked for. None is taken."""
    asked = []
    for module in (decide, model):
        monkeypatch.setattr(module, "Sleep", lambda seconds: asked.append(seconds) or Sleep(0))
    return asked


@pytest.fixture
def hang():
    """A function that returns only once the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait()
    over.set()
