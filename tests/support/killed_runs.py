"""Kills a three-step run with SIGKILL at one point after another, and resumes it in another process.

Run as a program, with a folder and a way in. It prints a line of JSON for each point. Every life of a run is a fork
of this one process, which has imported everything and holds no run, so that a case costs no start-up.
"""

import gc
import itertools
import json
import os
import signal
import sqlite3
import sys
import traceback
from pathlib import Path

from embedding_samples import THREAD, in_a_row, parent_of, said
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, once, outcome
from reflectory.ledger.errors import NotFoundError
from reflectory.testing import ScriptedModel

NODES = ["recall", "plan", "execute", "evaluate", "analyze", "improve", "decide", "summarize", "record", "ask"]
STEPS = ["reserve", "before the charge", "after the charge", "ship", "answer"]
HINT = "It is even."


class Sum(BaseModel):
    total: int


def life(folder, way, fatal):
    """Start the run or go on with it, to its end. Its first answer is wrong, so it also pauses for a hint."""
    writes = itertools.count(1)

    def reach(point):
        if point == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def note(line):
        with open(folder / "effects", "a") as file:
            print(line, file=file)

    def reserve() -> None:
        reach("reserve")
        note("reserve")

    def charge() -> None:
        reach("before the charge")
        note("charge")
        reach("after the charge")

    def ship() -> None:
        reach("ship")
        note("ship")

    def answer(messages):
        reach("answer")
        return {"total": 4 if any(HINT in message.text for message in messages) else 5}

    class Nodes(BaseCallbackHandler):
        def on_chain_start(self, *args, name=None, **more):
            reach(name or "")

    class Saver(SqliteSaver):
        def put(self, *args):
            reach(f"write {next(writes)}")
            return super().put(*args)

        def put_writes(self, *args, **more):
            reach(f"write {next(writes)}")
            return super().put_writes(*args, **more)

    saver, config = Saver(sqlite3.connect(folder / "threads.db", check_same_thread=False)), {"callbacks": [Nodes()]}
    agent = Agent(
        ScriptedModel([answer] * 2),
        tools=[reserve, once(charge), ship],
        plan=in_a_row("reserve", "charge", "ship"),
        output=Sum,
        checks=[lambda output: output.total == 4],
        limits=Limits(attempts=1),
        on_give_up="ask",
        ledger=folder / "runs.db",
        checkpointer=saver if way == "run" else None,
    )
    result = alone(agent, config) if way == "run" else embedded(parent_of(agent.graph, checkpointer=saver), config)
    ending = "needs_input" if result is None else f"{result.stop_reason} {result.output!r}"
    (folder / "ending").write_text(ending)


def alone(agent, config):
    try:
        result = agent.resume("t", config=config)
    except NotFoundError:
        result = agent.run("Pay", thread_id="t", config=config)
    if "unknown whether" in (result.question or ""):
        return None
    return agent.resume("t", hint=HINT, config=config) if result.question else result


def embedded(parent, config):
    given = None if parent.get_state(THREAD).created_at else said("Pay")
    state = parent.invoke(given, THREAD | config, durability="sync")
    if pauses := state.get("__interrupt__"):
        if "unknown whether" in pauses[0].value["question"]:
            return None
        state = parent.invoke(Command(resume=HINT), THREAD | config, durability="sync")
    (message,) = state["messages"][1:]
    return outcome(message)


def forked(*args):
    if (child := os.fork()) == 0:
        try:
            life(*args)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(root, way):
    (root / "warm").mkdir()
    life(root / "warm", way, None)
    gc.collect()
    gc.freeze()  # Or each fork's collector would walk, and so copy, all that is imported.
    for point in itertools.chain(NODES, STEPS, (f"write {n}" for n in itertools.count(1))):
        (folder := root / point).mkdir()
        first = forked(folder, way, point)
        if first == 0 and point.startswith("write"):  # The run makes fewer writes than that.
            return
        second = forked(folder, way, None)
        report = {
            "point": point,
            "exits": [first, second],
            "ending": second == 0 and (folder / "ending").read_text(),
            "effects": (folder / "effects").read_text().split(),
            "entries": [entry.outcome for entry in Ledger(folder / "runs.db").entries(kind="reflection")],
        }
        print(json.dumps(report), flush=True)
        if first != -signal.SIGKILL:
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
