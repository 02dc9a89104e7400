"""A desk that has been taught to refund late orders, for the tests of routines."""

from shop import anything

from reflectory import Agent, Ledger, read_only
from reflectory.testing import ScriptedModel

NEWEST = "Refund {}'s newest order."
TODAY = "Today is 2027-03-10."
TASK = "Refund Ann's late orders."
ANN = {"customer": "Ann"}


def order(id, total=500, *, late=False, placed="2027-03-01", **more):
    return {"id": id, "total": total, "late": late, "placed": placed, **more}


def example(name, found, *picked, task="Refund {}'s late orders.", result="Refunded.", **more):
    refunds = [{"order_id": found[place]["id"], "cents": found[place]["total"]} for place in picked]
    calls = [{"tool": "orders", "args": {"customer": name}, "result": found}]
    calls += [{"tool": "refund", "args": args, "result": result} for args in refunds]
    return {"task": task.format(name), "calls": calls, **more}


ZOE = example("Zoe", [order("Z-1", 100), order("Z-2", 300, late=True), order("Z-3", 200, late=True)], 1, 2)


class Desk:
    def __init__(self, *replies, found=None, examples=(ZOE,), **options):
        self.found = (
            [order("A-1", 950, late=True), order("A-2"), order("A-3", 70, late=True)] if found is None else found
        )
        self.refunded, self.looked_up, self.says, self.model = [], [], "Refunded.", ScriptedModel(replies)
        self.tools = [read_only(self.orders), self.refund, self.cancel]
        self.options = {"tools": self.tools, "instructions": TODAY, "checks": [anything], "ledger": Ledger()} | options
        self.agent = Agent(self.model, **self.options)
        if examples:
            self.agent.teach(examples)

    def orders(self, customer: str, since: str = "") -> list:
        """A customer's orders."""
        self.looked_up.append((customer, since))
        return self.found

    def refund(self, order_id: str, cents: int) -> str:
        """Refund an order."""
        self.refunded.append((order_id, cents))
        return self.says

    def cancel(self, order_id: str) -> str:
        """Cancel an order."""
        return "Cancelled."
