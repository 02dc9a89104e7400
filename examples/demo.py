"""Tasks on a real model, printed as they happen. `make demo` runs this; REFLECTORY_MODEL picks another model.

The tasks were chosen by trial: the local model recovers on these, and fails others. The examples in messages.csv are
model-written and model-labelled.
"""

import csv
import os
import random
import re
import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel

from reflectory import Agent, Ledger, ReflectoryError, checks

MODEL = os.environ.get("REFLECTORY_MODEL") or "local"
PART = 13


class Payment(BaseModel):
    due: str


def iso_date(payment):
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", payment.due), "Write the date as YYYY-MM-DD."


def names_the_order(text):
    assert "A-1042" in text, "Mention the order number, A-1042."


def orders(customer: str) -> list:
    """A customer's orders."""
    rows = {
        "Ann": [("A-7", 45, True), ("A-8", 20, False), ("A-9", 18, True)],
        "Bob": [("B-1", 25, False), ("B-2", 12, True), ("B-3", 30, True)],
    }
    return [{"id": id, "euros": euros, "late": late} for id, euros, late in rows.get(customer, [])]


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
    follow_a_routine(ledger)
    answer_within_a_bound(Ledger(ledger, embeddings="local"))


def follow_a_routine(ledger):
    """One example is compiled. The model then fills in a name, and code picks the orders and copies their ids."""
    agent = Agent(MODEL, tools=[orders, refund], checks=[checks.called("refund")], ledger=ledger, name="refunds")
    calls = [{"tool": "orders", "args": {"customer": "Bob"}, "result": orders("Bob")}]
    for args in ({"order_id": "B-2", "euros": 12}, {"order_id": "B-3", "euros": 30}):
        calls.append({"tool": "refund", "args": args, "result": refund(**args)})
    agent.teach([{"task": "Refund Bob's late orders.", "calls": calls}])
    task = "Please refund Ann's late orders."
    print(f"\nAn agent was taught one example.\n{agent.routines()}\n\nTask: {task}")
    result = agent.run(task, progress=True)
    print(f"By the {result.source}. Model calls: {result.usage.calls}, tokens: {result.usage.total_tokens}.")


def answer_within_a_bound(ledger):
    """Messages come one by one. The file's label stands in for the person, who sees only what the agent hands over."""
    teams = checks.one_of("billing", "delivery", "returns", "account")
    agent = Agent(MODEL, checks=[teams], max_error=0.1, ledger=ledger, name="triage", seed=0)
    with Path(__file__).with_name("messages.csv").open(encoding="utf-8", newline="") as file:
        messages = list(csv.DictReader(file))
    random.Random(0).shuffle(messages)
    print(f"\nAn agent with max_error=0.1 sorts {len(messages)} messages. Their labels stand in for a person.")
    results = []
    for message in messages:
        results.append(result := agent.run(message["task"]))
        if result.needs_review or not result.ok:
            agent.feedback(result.entry.id, answer=message["expected"])
        if len(results) == 1:
            print(f"The first is handed over. {result.why}")
        if len(results) % PART == 0:
            print_progress(results, messages)
    for task in ("Why was my card charged twice?", "Do you have any jobs in Leeds?"):
        result = agent.run(task)
        print(f"\nTask: {task}", *result.errors, sep="\n")
        if result.ok:
            print(f"{result.output}, from the {result.source}, with confidence {result.confidence:.1%}")
            print(f"{result.entry.id}: {result.usage.calls} model calls. It rests on {', '.join(result.recalled)}.")
        else:
            print(f"Handed to a person. {result.why}")


def print_progress(results, messages):
    part = list(zip(results, messages, strict=False))[-PART:]
    alone = sum(result.ok and not result.needs_review for result, _ in part)
    wrong = sum(result.ok and result.output != message["expected"] for result, message in part)
    calls = sum(result.usage.calls for result, _ in part)
    balance = next((claim.balance for result in reversed(results) for claim in result.claims if claim.balance), 0)
    told = f"{alone} with no person, {wrong} wrong but ok, model calls {calls}, balance {balance:.1f}"
    print(f"Messages {len(results) - PART + 1} to {len(results)}: {told}")


if __name__ == "__main__":
    try:
        main()
    except ReflectoryError as error:
        sys.exit(f"Error: {error}")
