"""A job that Ctrl-C cut short, with and without a checkpointer. Only the public API is used."""

import tempfile
from contextlib import suppress
from pathlib import Path

from tests.released.c2594d6.approvals import SCOPE, Shop
from tests.released.dumps import write_json

HOME = "c2594d6/jobs"
KINDS = {"checkpointer": True, "ledger-only": False}
# A job knows a task by all that is given here, so each is one more way to lose it.
FINISHED = [
    "Say hello.",
    "Say hello.",
    {"task": "Summarize it.", "context": ["My bike is late."], "scope": "birch"},
    {"task": "And then?", "history": [("user", "Hello"), ("assistant", "Hello to you")]},
    {"task": "Say thanks.", "run_id": "ticket-7"},
]
REST = ["Say sorry.", "Say goodbye."]


def paused_task(kind):
    """Nothing can wait for approval without a checkpointer. There, a call of unknown outcome needs the person."""
    return "Refund one order." if KINDS[kind] else "Charge the card."


def run_job(shop, kind):
    return shop.agent.batch([*FINISHED, paused_task(kind), *REST], job="march", scope=SCOPE, concurrency=1)


class Interrupted(Shop):
    def reply(self, messages):
        if REST[0] in messages[-1].text:
            raise KeyboardInterrupt
        return super().reply(messages)


def make():
    made = {}
    for kind, checkpointer in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            shop = Interrupted(Path(folder), checkpointer=checkpointer)
            shop.times_out = True
            with suppress(KeyboardInterrupt):
                run_job(shop, kind)
            assert len(list(shop.ledger.entries("reflection"))) == len(FINISHED) + 1
            shop.keep(f"{HOME}/{kind}", whole=False)
            made[kind] = shop.made
    write_json(f"{HOME}/made.json", made)
