"""What `Agent.reflect` gives at each of its four levels."""

from reflectory.levels.results import (
    ActionDecision,
    ActionReview,
    Refinement,
    ResultDecision,
    ResultReview,
    WorkflowReview,
    WorkflowStatus,
)

__all__ = [
    "ActionDecision",
    "ActionReview",
    "Refinement",
    "ResultDecision",
    "ResultReview",
    "WorkflowReview",
    "WorkflowStatus",
]
