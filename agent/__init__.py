"""An agent that checks its own work, retries the cheapest way that helps, and learns from a ledger."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflectory import checks, events
    from reflectory.agent import Agent
    from reflectory.evaluation.report import Report
    from reflectory.ledger import Ledger, ReflectoryError, UsageError
    from reflectory.ledger.decisions import AlreadyDecidedError
    from reflectory.nodes.attempts.records import Status, StopReason, Strategy
    from reflectory.nodes.checks.protocol import Verdict
    from reflectory.nodes.options.limits import Limits
    from reflectory.nodes.options.policy import Policy
    from reflectory.nodes.plans.plan import Plan, Step
    from reflectory.nodes.runtime.errors import NoEffectError
    from reflectory.nodes.state import WorkflowState
    from reflectory.nodes.tools.once import once
    from reflectory.nodes.tools.read_only import read_only
    from reflectory.parts import ReflectionNode
    from reflectory.result import Result, RunFailedError, outcome

__all__ = [
    "Agent",
    "AlreadyDecidedError",
    "Ledger",
    "Limits",
    "NoEffectError",
    "Plan",
    "Policy",
    "ReflectionNode",
    "ReflectoryError",
    "Report",
    "Result",
    "RunFailedError",
    "Status",
    "Step",
    "StopReason",
    "Strategy",
    "UsageError",
    "Verdict",
    "WorkflowState",
    "checks",
    "events",
    "once",
    "outcome",
    "read_only",
]

# Names load on first use, so that the ledger and the command start without LangGraph.
_HOMES = {
    "agent": ("Agent",),
    "evaluation.report": ("Report",),
    "ledger": ("Ledger", "ReflectoryError", "UsageError"),
    "ledger.decisions": ("AlreadyDecidedError",),
    "nodes.checks.protocol": ("Verdict",),
    "nodes.runtime.errors": ("NoEffectError",),
    "nodes.options.limits": ("Limits",),
    "nodes.tools.once": ("once",),
    "nodes.tools.read_only": ("read_only",),
    "nodes.plans.plan": ("Plan", "Step"),
    "nodes.options.policy": ("Policy",),
    "nodes.attempts.records": ("Status", "StopReason", "Strategy"),
    "nodes.state": ("WorkflowState",),
    "parts": ("ReflectionNode",),
    "result": ("Result", "RunFailedError", "outcome"),
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), None)
        globals()[name] = (
            getattr(import_module(f"{__name__}.{home}"), name) if home else import_module(f"{__name__}.{name}")
        )
        return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
