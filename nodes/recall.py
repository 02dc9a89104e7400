"""The recall node: the examples and lessons nearest to the task."""

from typing import Any

from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import Recalled

RECALL_TOKENS = 400


def recall(run: Run) -> Job[Update]:
    setup, request = run.setup, run.state.request
    update: Update = {} if request.run_id else {"request": run.named_request}
    if not (setup.learn and request.recall):
        return update
    cap = min(RECALL_TOKENS, run.limits.tokens // 10)
    about: dict[str, Any] = {"name": setup.name, "scope": request.scope, "context": run.glimpse, "max_tokens": cap}
    about["held_out"] = setup.evaluating
    try:
        found = yield run.on_ledger(setup.ledger.recall, run.state.task, seconds=run.time_for("recall"), **about)
    except Exception as error:
        run.error(f"Recall failed, so the run went on without it: {describe(error)}")
        return update
    fields = Recalled.model_fields
    return update | {"recalled": [Recalled(**{name: getattr(memory, name) for name in fields}) for memory in found]}
