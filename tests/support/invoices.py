"""Invoices that a stand-in reads, and a person who knows their right values."""

import json
import math
import random
import re
from datetime import date
from decimal import Decimal

from langchain_core.messages import AIMessage
from pydantic import BaseModel

from reflectory import Agent, Ledger
from reflectory.testing import ScriptedModel

TASK = "Read this invoice."


class Line(BaseModel):
    item: str
    count: int


class Invoice(BaseModel):
    shop: str
    day: date
    total: Decimal
    paid: bool = False
    note: str | None = None
    lines: list[Line]


def invoice(number, shop="Corner Café"):
    """Its text, and its right record."""
    chance = random.Random(number)
    lines = [
        {"item": item, "count": chance.randint(1, 9)} for item in chance.sample(["Tea", "Scone", "Soup", "Pie"], 2)
    ]
    day, total = date(2027, 1 + number % 12, 13 + number % 15), f"{chance.randint(10, 99)}.50"
    text = f"{shop.upper()}\nNo. A-{number}\nDate: {day:%d/%m/%Y}\n"
    text += "".join(f"{each['count']} x {each['item']}\n" for each in lines) + f"Total: EUR{total}\nCash: 100.00"
    return text, {"shop": shop, "day": day.isoformat(), "total": total, "paid": False, "note": None, "lines": lines}


def with_odds(record, unsure=()):
    """A reply with log-probabilities, which are low for the values in `unsure`."""
    text = json.dumps(record)
    tokens = [
        {"token": each, "logprob": math.log(0.4 if each in unsure else 0.999)} for each in re.findall(r"\w+|.", text)
    ]
    return AIMessage(text, response_metadata={"logprobs": {"content": tokens}})


def rights(entry):
    return {key: each["right"] for key, each in entry.feedback["fields"].items()}


class Office:
    def __init__(self, **options):
        self.model, self.count = ScriptedModel(), 0
        self.options = {"output": Invoice, "max_error": {"*": 0.05}, "ledger": Ledger(), "seed": 0} | options
        self.agent = Agent(self.model, **self.options)

    def read(self, *, shop_name="Corner Café", unsure=(), **mistakes):
        self.count += 1
        self.text, self.right = invoice(self.count, shop_name)
        self.model.replies.append(with_odds(self.right | mistakes, unsure))
        return self.agent.run(TASK, context=self.text)

    def trusted(self, count=40):
        """After so many right invoices, of which the person confirmed the fields that waited."""
        for _ in range(count):
            if (result := self.read()).needs_review:
                self.confirm(result)
        return self

    def confirm(self, result, **more):
        fields = {key: "no" if key == "paid" else True for key in result.entry.open_fields}
        return self.agent.feedback(result.entry.id, fields=fields | more)

    def balance(self, field="total"):
        return next(each.balance for each in self.agent.ledger.stats().fields if each.field == field)
