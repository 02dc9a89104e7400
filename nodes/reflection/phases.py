"""The five phases as one job, for a graph or a middleware that has its own executor."""

from langchain_core.runnables import RunnableConfig

from reflectory.nodes.reflection.analyze import analyze
from reflectory.nodes.reflection.decide import decide
from reflectory.nodes.reflection.evaluate import evaluate
from reflectory.nodes.reflection.improve import improve
from reflectory.nodes.reflection.summarize import summarize
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.node import Body, stage
from reflectory.nodes.runtime.run import Live, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState

PHASES: dict[str, Body] = {
    "evaluate": evaluate,
    "analyze": analyze,
    "improve": improve,
    "decide": decide,
    "summarize": summarize,
}


def reflect(setup: Setup, state: WorkflowState, config: RunnableConfig, live: Live) -> Job[Update]:
    """Reflect on `state.execution`. Only a run that stops is summarized."""
    update: Update = {}
    for name, body in PHASES.items():
        if name == "summarize" and state.reflection and state.reflection.should_retry:
            break
        update |= yield from stage(name, body, setup, state, config, live)
        state = state.model_copy(update=update)
    return update
