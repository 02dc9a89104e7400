"""Pauses that their graph has left behind, as LangGraph does without a word when it gets new input.

A graph stays at one checkpoint for as long as any of its nodes is paused. So the thread notes the checkpoint of each
pause, and a run that starts at another one knows that nobody can reply to it. Runs side by side share a checkpoint.
"""

from reflectory.ledger.errors import LedgerError
from reflectory.ledger.queue.settling import abandon
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.queue.pauses import Pause
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.place import outermost_checkpoint
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.journal import Journal

_PAUSES = "pauses"


def note_pause(run: Run, pause: Pause) -> Job[None]:
    """Note where the graph stands as the run pauses."""
    if checkpoint := outermost_checkpoint(run.config):
        pauses = yield from Journal(_PAUSES, run.config).open()
        place = {"run_id": run.named_request.run_id, "checkpoint": checkpoint}
        if pause.stamp not in pauses.unknown or pauses.effects[pause.stamp].args != place:
            yield from pauses.write(pause.stamp, Effect(tool="", args=place, state="begun"))


def drop_abandoned(run: Run) -> Job[None]:
    """For a run that starts: take the pauses that its thread has left behind out of the queue."""
    pauses, checkpoint = Journal(_PAUSES, run.config), outermost_checkpoint(run.config)
    if not (checkpoint and (yield from pauses.read())):
        return
    for stamp, noted in pauses.unknown.items():
        if noted.args["checkpoint"] == checkpoint:
            continue
        try:
            is_ours = yield run.on_ledger(abandon, run.setup.ledger.store, noted.args["run_id"], stamp)
        except LedgerError as error:  # The thread's next run tries again.
            run.error(f"An earlier pause of this thread may still be in the queue: {describe(error)}")
            return
        if is_ours:
            yield from pauses.write(stamp, Effect(tool="", state="done"))
