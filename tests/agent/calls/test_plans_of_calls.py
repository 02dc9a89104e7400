"""A plan's calls are weighed with their references filled in, in whatever order its steps get their inputs."""

import itertools
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from reflectory import Agent, read_only
from reflectory.testing import ScriptedModel

REPEATED = "The run has asked for this call before"


class Pairs:
    """Each task refunds the orders of two customers. The look-up of the `slow` one ends after the other's refund."""

    def __init__(self):
        self.refunded, self.orders, self.slow, self.model = [], {}, None, ScriptedModel()
        self._numbers, self._has_refunded = itertools.count(1000), threading.Event()
        options = {"max_error": {"*": 0.2}, "seed": 1, "judge": False, "learn": False, "checkpointer": InMemorySaver()}
        self.agent = Agent(self.model, tools=[read_only(self.order), self.refund], plan=True, **options)

    def order(self, customer: str) -> dict:
        """A customer's order."""
        if customer == self.slow:
            self._has_refunded.wait(1)
        return {"id": self.orders[customer]}

    def refund(self, order_id: str) -> str:
        """Refund an order."""
        self.refunded.append(order_id)
        self._has_refunded.set()
        return "Refunded."

    def ask(self, *, is_shared=False):
        first, second = (f"A-{next(self._numbers)}" for _ in range(2))
        self.orders, self.refunded = {"Ann": first, "Bob": first if is_shared else second}, []
        self._has_refunded.clear()
        steps = [
            {"id": "s1", "tool": "order", "args": {"customer": "Ann"}},
            {"id": "s2", "tool": "order", "args": {"customer": "Bob"}},
            {"id": "s3", "tool": "refund", "args": {"order_id": "$s1.id"}},
            {"id": "s4", "tool": "refund", "args": {"order_id": "$s2.id"}},
        ]
        self.model.requests, self.model.replies = [], [{"steps": steps}, "Done."]
        return self.agent.run("Refund the orders of Ann and Bob.")


@pytest.mark.parametrize("slow", [None, "Ann", "Bob"])
def test_of_two_steps_whose_references_come_to_the_same_call_one_waits(slow):
    desk = Pairs()
    for _ in range(16):
        if (result := desk.ask()).waiting:
            desk.agent.resume(result.thread_id, approve=result.waiting)
        assert sorted(desk.refunded) == sorted(desk.orders.values())
    desk.slow = slow
    result = desk.ask(is_shared=True)
    assert sum(REPEATED in call.doubt for call in result.waiting) == 1
    assert len(desk.refunded) == 2 - len(result.waiting)
