"""A desk whose refunds wait for approval, as each of several processes builds it, and what those processes do."""

import contextlib
import gc
import itertools
import os
import signal
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

from langchain_core.messages import AIMessage
from other_processes import SECONDS
from watched_stores import watch_writes

from reflectory import Agent, Ledger, Limits, UsageError, once
from reflectory.checkpoints.savers import open_saver, serializer
from reflectory.testing import ScriptedModel

HINT = "Be polite."


def reply(messages):
    """The task names the orders to refund. One that names none gets a rude answer, until there is a hint."""
    text = "\n".join(message.text for message in messages)
    orders = [word for word in dict.fromkeys(text.split()) if word.startswith("order-")]
    if orders and messages[-1].type != "tool":
        return AIMessage("", tool_calls=[{"id": each, "name": "refund", "args": {"order": each}} for each in orders])
    return "Done, thanks." if orders or HINT in text else "No."


def is_polite(output):
    return "thanks" in output


@dataclass(frozen=True)
class Desk:
    """`stock` takes LangGraph's own `PostgresSaver`. `guard` is "approval", "approval and once" or "once per scope"."""

    folder: Path
    ledger: object
    checkpointer: object
    stock: bool = False
    guard: str = "approval"

    @property
    def refunds(self):
        file = self.folder / "refunds.txt"
        return sorted(file.read_text().split()) if file.exists() else []

    @contextlib.contextmanager
    def open(self, reach=lambda point: None):
        """The agent. `reach` is called around each write and each refund."""

        def refund(order: str) -> str:
            """Refund an order."""
            reach("before refund")
            with (self.folder / "refunds.txt").open("a") as file:
                print(order, file=file)
            reach("after refund")
            return "Refunded."

        tool = {
            "approval": refund,
            "approval and once": once(refund, key="order"),
            "once per scope": once(refund, key="order", per="scope"),
        }[self.guard]
        with contextlib.ExitStack() as stack:
            saver, ledger = self._saver(stack), Ledger(self.ledger)
            stack.callback(ledger.store.close)
            watch_writes(saver, ledger, reach)
            yield Agent(
                ScriptedModel([reply] * 100),
                tools=[tool],
                approve=["refund"] if "approval" in self.guard else [],
                checks=[is_polite],
                limits=Limits(attempts=1),
                on_give_up="ask",
                ledger=ledger,
                checkpointer=saver,
            )

    def _saver(self, stack):
        if not self.stock:
            return open_saver(self.checkpointer)
        from langgraph.checkpoint.postgres import PostgresSaver

        saver = stack.enter_context(PostgresSaver.from_conn_string(self.checkpointer))
        saver.serde = serializer()
        saver.setup()
        return saver


def ending_of(agent, method, *args, **options):
    """A refusal, or whether the run is ok. Either can be sent to another process."""
    try:
        return getattr(getattr(agent, method)(*args, **options), "ok", True)
    except UsageError as error:
        return error


def at_once(desk, barrier, calls):
    """Make each call at the same instant as the other process makes its own.

    With a stock saver nothing holds either back, so they meet again when both have read the thread and neither has
    written.
    """
    meetings = []

    def meet(point):
        if point == "before put_writes" and meetings:
            meetings.pop().wait(SECONDS)

    with desk.open(meet) as agent:
        endings = []
        for method, args, options in calls:
            meetings[:] = [barrier] if desk.stock and method == "resume" else []
            barrier.wait(SECONDS)
            endings.append(ending_of(agent, method, *args, **options))
        return endings


def killed_everywhere(desk, side, during):
    """Kill one process after another, each on its own thread and one point later. It returns how many there were.

    `side` is "before" or "after" a write, and `during` is "the run" or "its approval". Each is a fork of this process,
    which has run the same code in memory, so that none spends time on a first use.
    """
    (warm := desk.folder / "warm").mkdir()
    _live(Desk(warm, None, ":memory:", guard=desk.guard), 0, side, "its approval")
    gc.freeze()
    for number in itertools.count(1):
        if (child := os.fork()) == 0:
            try:
                _live(desk, number, side, during)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            assert code == 0
            return number


def _live(desk, number, side, during):
    points, lock, now = itertools.count(1), threading.Lock(), "the run"

    def reach(point):
        with lock:
            if now == during and (point.startswith(side) or point.endswith("refund")) and next(points) == number:
                os.kill(os.getpid(), signal.SIGKILL)

    with desk.open(reach) as agent:
        waiting = agent.run(f"Refund order-{number}", thread_id=f"t-{number}").waiting
        if (now := "its approval") == during:
            assert agent.resume(f"t-{number}", approve=waiting, by="ann").ok


def refund_slowly(desk, thread, refunding, go_on):
    """Run a task, and stay inside the refund until told to go on."""

    def reach(point):
        if point == "before refund":
            refunding.set()
            go_on.wait(SECONDS)

    with desk.open(reach) as agent:
        return agent.run("Refund order-1", thread_id=thread, scope="shop").ok
