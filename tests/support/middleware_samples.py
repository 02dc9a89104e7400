"""What the tests of the middleware share."""

from embedding_samples import is_four
from langchain.agents import create_agent
from pydantic import BaseModel

from reflectory import outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel


class Sum(BaseModel):
    total: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def made(replies, tools=(), *, beside=(), host=None, **options):
    model, middleware = ScriptedModel(replies), ReflectionMiddleware(**{"checks": [is_four]} | options)
    return create_agent(model, list(tools), middleware=[middleware, *beside], **host or {}), model, middleware


def last(state):
    return outcome(state["messages"][-1])
