"""Stops a story at one point, by a pause or with SIGKILL, and keeps what its process left behind."""

import os
import signal
import tempfile
import time
import traceback
from pathlib import Path

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.released.dumps import FIXTURES, dump, keep_latest_checkpoints, read_json, write_json
from tests.released.stories import NODES, PAUSES, WAYS, World

# before-NODE: as it starts. after-NODE: its writes are stored, and the checkpoint that follows is not.
# NODE-2 is its second start. input: only the first checkpoint. in-...: inside a tool or the model.
INPUT, INSIDE, ALIVE = ["input", "after-input"], ["in-charge", "in-ship", "in-answer"], ["interrupt", "finished"]
ASKS = ["question", *ALIVE]
AT_NODES = [f"{when}-{node}" for node in NODES[:-1] for when in ("before", "after")]
STOPS = {
    "run": [*INPUT, *INSIDE, *ASKS, *AT_NODES, "missing", "before-ask", "after-ask-2", "after-record-2"],
    "retry": ["after-decide", "before-execute-2", "after-execute-2", "after-record"],
    "graph": [*INPUT, *ASKS, "in-ship", "after-recall", "after-execute", "before-record", "after-record-2"],
    "parent": [*ASKS, "in-charge", "in-ship", "after-plan", "after-evaluate", "after-record", "after-record-2"],
    "node": ["question", "interrupt", "in-ship", "after-execute"],
    "middleware": [*ASKS, "in-ship", "in-answer", "after-tools-2", "after-model-4"],
    "parts": [*ALIVE, "in-ship", "after-planner", "after-executor", "after-reflect", "before-recorder"],
}


class Doomed(World, BaseCallbackHandler):
    def __init__(self, folder, stop):
        super().__init__(folder, stop, [])
        self.started, self.latest, self.puts = [], None, 0

    __hash__ = object.__hash__

    def reach(self, point):
        if point == self.stop:
            time.sleep(0.3)  # LangGraph stores a node's writes from another thread.
            os.kill(os.getpid(), signal.SIGKILL)

    def note(self, call):
        super().note(call)
        (self.folder / "calls").write_text(" ".join(self.calls))

    def on_chain_start(self, *args, name=None, tags=None, **more):
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self.started.append(name)
            times = self.started.count(name)
            self.latest = name if times == 1 else f"{name}-{times}"
            self.reach(f"before-{self.latest}")

    def watch_savers(self):
        put, put_writes = SqliteSaver.put, SqliteSaver.put_writes

        def watched_put(saver, config, *args):
            if not config["configurable"]["checkpoint_ns"].startswith("reflectory-"):  # Not the journal of calls.
                self.puts += 1
                self.reach("after-input" if self.puts == 2 else None)
                self.reach("input" if self.puts == 2 else f"after-{self.latest}")
            return put(saver, config, *args)

        def watched_put_writes(*args, **more):
            return None if self.stop == "input" else put_writes(*args, **more)

        SqliteSaver.put, SqliteSaver.put_writes = watched_put, watched_put_writes


def live(way, stop, folder):
    world = Doomed(folder, stop)
    world.watch_savers()
    story = WAYS[way](world)
    story.config["callbacks"] = [world]
    story.start()
    if stop not in PAUSES:
        story.finish()


def stopped(way, stop, folder):
    if (child := os.fork()) == 0:
        try:
            live(way, stop, folder)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (0 if stop in (*PAUSES, "finished") else -signal.SIGKILL), (way, stop, status)


def make_threads():
    (FIXTURES / "threads").mkdir(exist_ok=True)
    cases = read_json("threads.json") if (FIXTURES / "threads.json").exists() else {}
    for way, stop in ((way, stop) for way, stops in STOPS.items() for stop in stops if f"{way}.{stop}" not in cases):
        with tempfile.TemporaryDirectory() as name:
            folder, case = Path(name), f"{way}.{stop}"
            (folder / "calls").touch()
            stopped(way, stop, folder)
            keep_latest_checkpoints(folder / "threads.db")
            (FIXTURES / f"threads/{case}.sql").write_text(dump(folder / "threads.db"), encoding="utf-8")
            if 'INSERT INTO "reflectory_entries"' in (ledger := dump(folder / "runs.db")):
                (FIXTURES / f"threads/{case}.ledger.sql").write_text(ledger, encoding="utf-8")
            cases[case] = (folder / "calls").read_text().split()
        write_json("threads.json", cases)
