"""A small shop whose tools note their calls, and a model's replies that ask for them."""

import itertools

from langchain_core.messages import AIMessage

_IDS = itertools.count(1)


def anything(output):
    return True


def call(name, /, **args):
    return {"name": name, "args": args, "id": f"id-{next(_IDS)}"}


def turn(*calls, text="", **metadata):
    return AIMessage(text, tool_calls=list(calls), response_metadata=metadata)


def asks(name, /, **args):
    return turn(call(name, **args))


def heard(model, request=-1):
    """The tool messages of a request."""
    return [message.text for message in model.requests[request] if message.type == "tool"]


class Shop:
    def __init__(self):
        self.made, self.refunded = [], []
        self.tools = [self.orders, self.refund, self.note]

    def orders(self, customer: str) -> list:
        """A customer's orders."""
        self.made.append("orders")
        known = {
            "Ann": [{"id": "A-1", "late": True}, {"id": "A-2", "late": False}],
            "Bob": [{"id": "B-7", "late": True}],
        }
        return known.get(customer, [])

    def refund(self, order: str, cents: int = 100) -> str:
        """Refund an order."""
        self.made.append("refund")
        self.refunded.append((order, cents))
        return f"refunded {order}"

    def note(self, text: str = "") -> str:
        """Take a note."""
        self.made.append("note")
        return "noted"
