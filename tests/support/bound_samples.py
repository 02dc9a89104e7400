"""Messages of a few kinds that the ledger can tell apart by their spelling alone."""

import random
from typing import Literal

from reflectory import Agent
from reflectory.testing import ScriptedModel

WORDS = {
    "billing": ["invoice", "charged", "payment", "receipt", "card", "price", "overcharged", "statement"],
    "delivery": ["parcel", "courier", "tracking", "shipped", "doorstep", "package", "arrive", "depot"],
    "account": ["password", "login", "username", "profile", "locked", "signin", "email", "settings"],
    "returns": ["exchange", "broken", "faulty", "refund", "warranty", "damaged", "unwanted", "swap"],
}
KNOWN = ("billing", "delivery", "account")
Label = Literal["billing", "delivery", "account", "returns"]
CLEAR = "invoice charged payment receipt card"
STRANGE = "Wie wird das Wetter morgen?"


def messages(count, seed=0, labels=KNOWN):
    """No two are the same, nor is any the same as CLEAR."""
    chance, made = random.Random(seed), {}
    while len(made) < count:
        label = labels[len(made) % len(labels)]
        made[" ".join(chance.sample(WORDS[label], 5))] = label
        made.pop(CLEAR, None)
    return [{"task": task, "expected": label} for task, label in made.items()]


def always(reply, **options):
    return ScriptedModel([reply] * 2000, **options)


def taught(model=None, *, scope=None, count=60, **options):
    defaults = {"max_error": 0.1, "audit": 0, "seed": 0} | ({} if "checks" in options else {"output": Label})
    agent = Agent(model or always('"returns"'), judge=False, **defaults | options)
    agent.teach(messages(count), scope=scope)
    return agent


def stream(agent, cases, *, reviews=True):
    """The results, with a verdict on each that asks for one."""
    results = []
    for case in cases:
        results.append(result := agent.run(case["task"]))
        if reviews and result.needs_review:
            agent.feedback(result.entry.id, answer=case["expected"])
    return results
