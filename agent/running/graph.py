"""The graph: which node follows which."""

from collections.abc import Mapping
from typing import Any

from langgraph.constants import END, START
from langgraph.graph import StateGraph

from reflectory.nodes import routing
from reflectory.nodes.ask import ask
from reflectory.nodes.data.limits import MAX_PLAN_ROUNDS, Limits
from reflectory.nodes.execute import execute
from reflectory.nodes.plan import plan
from reflectory.nodes.recall import recall
from reflectory.nodes.record import record
from reflectory.nodes.reflection.phases import PHASES
from reflectory.nodes.runtime.node import STAGES, JobNode, LiveOf, Node
from reflectory.nodes.runtime.setup import Setup

_BODIES = {"recall": recall, "plan": plan, "execute": execute, **PHASES, "record": record, "ask": ask}
_ROUTES = {
    "execute": (routing.after_execute, ("evaluate", "plan")),
    "decide": (routing.after_decide, ("summarize", "plan", "execute")),
    "record": (routing.after_record, ("ask", END)),
    "ask": (routing.after_ask, ("plan", "execute", "summarize")),
}


def nodes_of(setup: Setup, live: LiveOf) -> dict[str, JobNode]:
    return {
        name: Node(name, body, setup, live, _ROUTES[name][0] if name in _ROUTES else None)
        for name, body in _BODIES.items()
    }


def wire(builder: "StateGraph[Any, Any, Any, Any]", nodes: Mapping[str, JobNode]) -> "StateGraph[Any, Any, Any, Any]":
    builder.add_edge(START, STAGES[0])
    for name, node in nodes.items():
        builder.add_node(name, node, destinations=_ROUTES[name][1] if name in _ROUTES else None)
        if name not in _ROUTES:
            builder.add_edge(name, STAGES[STAGES.index(name) + 1])
    return builder


def most_steps(limits: Limits) -> int:
    """A recursion limit that a run within its limits cannot reach. The budget bounds the run, not LangGraph."""
    return (limits.attempts + 2) * (len(_BODIES) + 2 * MAX_PLAN_ROUNDS)
