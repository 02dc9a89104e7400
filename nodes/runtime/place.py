"""Where in a graph a run stands."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver


def saver_in(config: RunnableConfig) -> "BaseCheckpointSaver[Any] | None":
    """The checkpointer that the running graph uses, be it the agent's or a parent's."""
    values = config.get("configurable", {})
    found = next((value for value in values.values() if isinstance(value, BaseCheckpointSaver)), None)
    return found if values.get("thread_id") is not None else None
