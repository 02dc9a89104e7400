"""A desk that refunds late orders under `max_error`, with a scripted model and a person who knows the truth."""

import itertools
import random

from langgraph.checkpoint.memory import InMemorySaver
from shop import asks

from reflectory import Agent, read_only
from reflectory.testing import ScriptedModel

BOUND = 0.2
"""It is loose, so that trust is earned in a few dozen calls."""
NAMES = ("Ann", "Bob", "Chen", "Dara", "Emil", "Fatima", "Gus")


def as_lines(orders):
    return "\n".join(f"{each['id']}: {each['total']} cents, {'late' if each['late'] else 'on time'}" for each in orders)


def lack_of_precedent(result):
    """What the waiting call lacks, or None if only the number of verdicts holds it back. That takes few runs to see."""
    [waiting] = result.waiting
    return None if waiting.doubt.startswith("The agent's calls have") else waiting.doubt


class LateOrders:
    """`shown` turns the orders into the look-up's result."""

    def __init__(self, *, shown=list, refund=None, **options):
        self.refunded, self.found, self.model = [], [], ScriptedModel()
        self._random, self._numbers = random.Random(1), itertools.count(1000)

        def orders(customer: str):
            """A customer's orders."""
            return shown(self.found)

        self.tools = [read_only(orders), refund or self.refund]
        self.options = {"max_error": {"*": BOUND}, "seed": 1, "judge": False, "checkpointer": InMemorySaver()} | options
        self.agent = self.made()

    def made(self, **changes):
        return Agent(self.model, **{"tools": self.tools} | self.options | changes)

    def refund(self, order_id: str, cents: int) -> str:
        """Refund an order."""
        self.refunded.append((order_id, cents))
        return "Refunded."

    def customer(self, total=None):
        """A new customer's name, their late order, and another."""
        self.found = [
            {"id": f"A-{next(self._numbers)}", "total": self._random.randint(3000, 9000), "late": place == 0}
            for place in range(3)
        ]
        late, other, _ = self.found
        late["total"] = total or late["total"]
        self._random.shuffle(self.found)
        return self._random.choice(NAMES), late, other

    def script(self, *replies):
        self.model.requests, self.model.replies = [], list(replies)

    def ask(self, call=None, *, total=None, task="Refund {}'s late order.", **options):
        """`call` gives the refund's arguments from the late order and another. By default they are right."""
        name, late, other = self.customer(total)
        args = call(late, other) if call else {"order_id": late["id"], "cents": late["total"]}
        self.script(asks("orders", customer=name), asks("refund", **args), "Done.")
        return self.agent.run(task.format(name), **options)

    def approve(self, result, **options):
        return self.agent.resume(result.thread_id, approve=result.waiting, **options) if result.waiting else result

    def earn(self, runs=26, call=None, **options):
        """Right calls, of which a person approves those that wait. Gives whether each did."""
        scope = {"scope": options["scope"]} if "scope" in options else {}
        results = (self.ask(call, **options) for _ in range(runs))
        return [bool(result.waiting) and bool(self.approve(result, **scope)) for result in results]

    def doubt_on(self, *args, **options):
        """Why the next call is in doubt, or None if the agent vouches for it. Nobody decides on it."""
        result = self.ask(*args, **options)
        return None if result.claims[-1].chance else result.waiting[0].doubt
