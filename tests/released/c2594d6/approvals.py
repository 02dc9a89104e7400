"""Runs that wait for a person, each with its checkpointer and its ledger. Only the public API is used."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from reflectory import Agent, Ledger, once
from reflectory.testing import ScriptedModel
from tests.released.dumps import dump, keep_latest_checkpoints, read_json, restore, write_json, write_text

HOME = "c2594d6/approvals"
THREAD, SCOPE = "t", "acme"
CONFIG = {"configurable": {"thread_id": THREAD, "scope": SCOPE}}

REFUND = ("refund", {"order_id": "A-1042", "cents": 9500, "method": "card"})
OTHER_REFUND = ("refund", {"order_id": "B-7", "cents": 400, "method": "card"})
CHARGE = ("charge", {"order_id": "A-1042"})
# For each task, the calls that the model asks for in each turn.
TURNS = {
    "Refund one order.": [[REFUND]],
    "Refund another order.": [[OTHER_REFUND]],
    "Refund it the usual way.": [[("refund", {"order_id": "A-1042", "cents": 9500})]],
    "Refund both at once.": [[REFUND, OTHER_REFUND]],
    "Refund one, then the other.": [[REFUND], [OTHER_REFUND]],
    "Charge, refund and charge again.": [[CHARGE], [OTHER_REFUND], [CHARGE]],
    "Charge the card.": [[CHARGE]],
}


class Shop:
    """An agent on the files in `folder`. `made` has the tool calls of every process, `asked` this one's model calls."""

    def __init__(self, folder, made=(), *, checkpointer=True):
        self.folder, self.made, self.asked, self.times_out = folder, list(made), [], False
        self.ledger = Ledger(folder / "runs.db")
        self.options = {"ledger": self.ledger, "judge": False, "tools": self._tools()}
        pausing = {"approve": ["refund"], "checkpointer": folder / "threads.db"} if checkpointer else {}
        self.agent = Agent(self._model(), **self.options, **pausing)

    def _tools(self):
        def refund(order_id: str, cents: int, method: str = "voucher") -> str:
            """Refund an order."""
            self.made.append(f"refund {order_id} {cents} {method}")
            return f"Refunded {cents} on {order_id}."

        def charge(order_id: str) -> str:
            """Charge the card for an order."""
            self.made.append(f"charge {order_id}")
            if self.times_out:
                raise TimeoutError("The bank did not reply.")
            return f"Receipt {len(self.made)}."

        return [refund, once(charge, key="order_id")]

    def _model(self):
        return ScriptedModel([self.reply] * 20)

    def reply(self, messages):
        """The task's next calls, and then an answer that repeats all that the tools said."""
        request = next(message.text for message in messages if message.type == "human")
        task = next((task for task in TURNS if task in request), request)
        self.asked.append(task)
        turns, turn = TURNS.get(task, []), sum(bool(getattr(message, "tool_calls", ())) for message in messages)
        if turn >= len(turns):
            return " ".join(["Done.", *(message.text for message in messages if message.type == "tool")])
        calls = [{"name": tool, "args": args, "id": f"call-{turn}-{n}"} for n, (tool, args) in enumerate(turns[turn])]
        return AIMessage("", tool_calls=calls)

    def run(self, task):
        return self.agent.run(task, thread_id=THREAD, scope=SCOPE)

    def resume(self, **reply):
        return self.agent.resume(THREAD, scope=SCOPE, **reply)

    def parent(self, connection):
        """A graph of the user's, with their own saver, and the agent as its node."""
        node = Agent(self._model(), **self.options, approve=["refund"]).graph
        builder = StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner")
        return builder.compile(checkpointer=SqliteSaver(connection))

    def connect(self):
        return closing(sqlite3.connect(self.folder / "threads.db", check_same_thread=False))

    def keep(self, name, *, whole):
        """Writes the fixture. Unless it is `whole`, each thread has only its latest checkpoint."""
        write_text(f"{name}.runs.sql", dump(self.folder / "runs.db"))
        if (threads := self.folder / "threads.db").exists():
            if not whole:
                keep_latest_checkpoints(threads)
            write_text(f"{name}.threads.sql", dump(threads))


def restored(case, folder, *, home=HOME, checkpointer=True):
    """The shop of a later process, on a copy of the fixture."""
    restore(f"{home}/{case}.runs.sql", folder / "runs.db")
    if checkpointer:
        restore(f"{home}/{case}.threads.sql", folder / "threads.db")
    return Shop(folder, read_json(f"{home}/made.json")[case], checkpointer=checkpointer)


def _one_of_two_decided(shop):
    first, _ = shop.run("Refund both at once.").waiting
    assert len(shop.resume(approve={first.id: True}).waiting) == 1


def _second_pause(shop):
    shop.run("Refund one, then the other.")
    assert shop.resume(approve=True).waiting


def _second_run(shop):
    shop.run("Refund one order.")
    assert shop.resume(approve=True).ok
    assert shop.run("Refund another order.").waiting


def _in_graph(graph):
    assert graph.invoke({"messages": [("user", "Refund one order.")]}, CONFIG, durability="sync")["__interrupt__"]


def _in_parent(shop):
    with shop.connect() as connection:
        _in_graph(shop.parent(connection))


def _unknown_outcome(shop):
    shop.times_out = True
    assert shop.run("Charge the card.").question


CASES = {
    "first": lambda shop: shop.run("Refund one order."),
    "default": lambda shop: shop.run("Refund it the usual way."),
    "one-of-two": _one_of_two_decided,
    "second-pause": _second_pause,
    "second-run": _second_run,
    "graph": lambda shop: _in_graph(shop.agent.graph),
    "parent": _in_parent,
    "once-finished": lambda shop: shop.run("Charge, refund and charge again."),
    "once-unknown": _unknown_outcome,
}
# Whether a thread has paused before may show only in its earlier checkpoints, so these keep them all.
WHOLE = {"first", "default", "one-of-two", "second-pause", "second-run", "graph", "once-finished"}


def make():
    made = {}
    for case, pause in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            pause(shop := Shop(Path(folder)))
            shop.keep(f"{HOME}/{case}", whole=case in WHOLE)
            made[case] = shop.made
    write_json(f"{HOME}/made.json", made)
