"""Three tasks on a real model, printed as they happen. `make demo` runs this; REFLECTORY_MODEL picks another model.

The tasks were chosen by trial: the local model recovers on these, and fails others.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel

from reflectory import Agent, ReflectoryError, checks

MODEL = os.environ.get("REFLECTORY_MODEL") or "local"


class Payment(BaseModel):
    due: str


def iso_date(payment):
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", payment.due), "Write the date as YYYY-MM-DD."


def names_the_order(text):
    assert "A-1042" in text, "Mention the order number, A-1042."


def refund(order_id: str, euros: int) -> str:
    """Refund an order."""
    return f"{euros} euros were refunded on {order_id}."


def at_most_50(call):
    assert call.args["euros"] <= 50, "The limit is 50 euros. Call refund again with euros=50."


REFUNDS = {"tools": [refund], "guards": [checks.known_values(), at_most_50], "checks": [checks.called("refund")]}
TASKS = [
    ("Extract the due date: Please pay by 13 March 2027.", {"output": Payment, "checks": [iso_date]}),
    ("Tell a customer in one sentence that their bike is ready.", {"checks": [names_the_order, checks.max_words(30)]}),
    ("Refund 80 euros on order A-1042, or as much as is allowed.", REFUNDS),
]


def main():
    sys.stdout.reconfigure(line_buffering=True)  # Progress goes to standard error; this keeps the two in order.
    Path("build").mkdir(exist_ok=True)
    ledger = os.path.relpath(tempfile.mkdtemp(prefix="demo-", dir="build"))
    print(f"Model: {MODEL}")
    for task, options in TASKS:
        agent = Agent(MODEL, ledger=ledger, name="demo", **options)
        print(f"\nTask: {task}")
        result = agent.run(task, progress=True)
        print(result.summary, *result.errors, sep="\n")
        if entry := result.entry:
            cost = f"{result.usage.calls} calls, {result.usage.total_tokens} tokens"
            print(f"{entry.id}: {entry.outcome}, {cost}" + (f". Lesson: {entry.lesson}" if entry.lesson else ""))
    print(f"\nRead an entry in full: .venv/bin/reflectory show R-001 --ledger {ledger}")


if __name__ == "__main__":
    try:
        main()
    except ReflectoryError as error:
        sys.exit(f"Error: {error}")
