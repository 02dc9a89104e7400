"""The recall node: the examples and lessons nearest to the task."""

import functools
import uuid

from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.place import saver_in
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Recalled

RECALL_TOKENS = 400
_CONTEXT_CHARS = 300


def recall(run: Run) -> Job[Update]:
    setup, request = run.setup, run.state.request
    update: Update = {} if request.run_id else {"request": request.model_copy(update={"run_id": run_id(run)})}
    if not (setup.learn and request.recall):
        return update
    cap = min(RECALL_TOKENS, run.limits.tokens // 10)
    find = functools.partial(
        setup.ledger.recall, run.state.task, name=setup.name, scope=request.scope, context=glimpse(run), max_tokens=cap
    )
    try:
        found = yield Call(find, seconds=run.time_for("recall"), inline=is_quick(run))
    except Exception as error:
        run.error(f"Recall failed, so the run went on without it: {describe(error)}")
        return update
    fields = Recalled.model_fields
    return update | {"recalled": [Recalled(**{name: getattr(memory, name) for name in fields}) for memory in found]}


def glimpse(run: Run) -> str:
    """Enough of the context to tell this run's example from those of the same task on other data."""
    return run.setup.policy.excerpt("\n".join(run.state.context), _CONTEXT_CHARS) if run.setup.learn else ""


def is_quick(run: Run) -> bool:
    """Whether the ledger does no I/O, so that a call needs no thread."""
    return run.setup.ledger.in_memory and run.setup.ledger._embedder is None


def run_id(run: Run) -> str:
    """Inside a checkpointed parent, the id follows from the place, so a replay of that step is the same run."""
    place = run.config.get("configurable", {})
    parent = str(place.get("checkpoint_ns", "")).rpartition("|")[0]
    if parent and saver_in(run.config):
        return uuid.uuid5(uuid.NAMESPACE_URL, f"{place['thread_id']}|{parent}|{run.state.task[:1000]}").hex
    return uuid.uuid4().hex
