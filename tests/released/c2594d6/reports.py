"""A saved evaluation, to which later ones are compared. Only the public API is used."""

from pydantic import BaseModel

from reflectory import Agent, Limits
from reflectory.testing import ScriptedModel
from tests.released.dumps import FIXTURES

BASELINE = FIXTURES / "c2594d6/report.json"


class Ticket(BaseModel):
    team: str
    urgent: bool = False


# Reports know a case by its task, context, history and expected answer.
CASES = [
    {"task": "I was charged twice", "expected": {"team": "billing", "urgent": True}},
    {"task": "包裹没有到", "expected": Ticket(team="delivery")},
    {"task": "Sort it", "context": ["These shoes are too small"], "expected": {"team": "returns"}},
    {"task": "And this one?", "history": [("user", "Hi"), ("assistant", "Hello")], "expected": {"team": "account"}},
]


def evaluated(replies):
    agent = Agent(ScriptedModel(replies), output=Ticket, limits=Limits(attempts=2), name="triage")
    return agent.evaluate(CASES, concurrency=1)


def make():
    """One case is right, one right on a retry, one has a wrong field, and one has no readable answer."""
    BASELINE.parent.mkdir(exist_ok=True)
    replies = [{"team": "billing", "urgent": True}, "Delivery", {"team": "delivery"}, {"team": "billing"}, "Hm", "No"]
    evaluated(replies).save(BASELINE)
