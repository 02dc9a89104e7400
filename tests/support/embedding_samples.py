"""What the tests of embedding, streams and resuming share."""

import asyncio
import itertools

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from reflectory import Plan, Step

THREAD = {"configurable": {"thread_id": "t"}}
_CALL_IDS = itertools.count()


def is_four(output):
    assert output == "4", f"{output} is not 2 + 2; count again"


def asks(tool, *calls):
    """A model's reply that calls `tool` once for each dict of arguments."""
    made = [{"name": tool, "args": args, "id": f"call-{next(_CALL_IDS)}"} for args in calls or [{}]]
    return AIMessage("", tool_calls=made, usage_metadata={"input_tokens": 10, "output_tokens": 5, "total_tokens": 15})


def approval(reason="MARKER"):
    """A judge's reply that passes one criterion."""
    return {"grades": {"c1": {"reason": reason, "score": 1}}, "contradictions": [], "suggestions": []}


def in_a_row(*tools):
    """A plan that calls tools without arguments, one after the other."""
    return Plan([Step(id=f"s{n}", tool=tool, depends_on=[f"s{n - 1}"] * (n > 1)) for n, tool in enumerate(tools, 1)])


def parent_of(node, state=MessagesState, **options):
    return StateGraph(state).add_node("inner", node).add_edge(START, "inner").compile(**options)


def said(text):
    return {"messages": [("user", text)]}


def texts(state):
    return [message.text for message in state["messages"]]


def entries(owner):
    return [entry.outcome for entry in owner.ledger.entries(kind="reflection")]


async def collected(chunks):
    return [chunk async for chunk in chunks]


class Mode:
    """Calls a method or its async twin: `mode.invoke(graph, ...)`, `mode.stream(agent, ...)`, `mode.resume(...)`."""

    def __init__(self, asynchronous):
        self.asynchronous = asynchronous

    def __getattr__(self, name):
        def call(subject, *args, **options):
            value = getattr(subject, "a" * self.asynchronous + name)(*args, **options)
            if self.asynchronous:
                return asyncio.run(collected(value) if name == "stream" else value)
            return list(value) if name == "stream" else value

        return call


both = pytest.mark.parametrize("mode", [Mode(False), Mode(True)], ids=["sync", "async"])


class Listener(BaseCallbackHandler):
    """Keeps the tags and metadata of each model and tool call."""

    def __init__(self):
        self.calls = []

    def on_chat_model_start(self, *args, tags, metadata, parent_run_id, **more):
        self.calls.append((set(tags), metadata, parent_run_id))

    on_tool_start = on_chat_model_start
