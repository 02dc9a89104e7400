"""Where in a graph a run stands.

LangGraph has no public way to ask for a node's checkpointer or channels, or whether a graph runs inside another. All
are in the config, and this is the one place that knows how they are written there.
"""

import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

_SEPARATOR = "|"  # Between the levels of a checkpoint namespace.
NOT_WAITING = {"__pregel_durability": "async"}
"""For a graph that stores nothing. It would take over a parent's "sync", and fail to find a checkpoint to wait for."""


def values_in(config: RunnableConfig | None) -> dict[str, Any]:
    return (config or {}).get("configurable") or {}


def saver_in(config: RunnableConfig) -> "BaseCheckpointSaver[Any] | None":
    """The checkpointer that the running graph uses, be it the agent's or a parent's."""
    values = values_in(config)
    if values.get("thread_id") is None:
        return None
    return next((value for value in values.values() if isinstance(value, BaseCheckpointSaver)), None)


def channels_in(config: RunnableConfig) -> dict[str, BaseChannel[Any, Any, Any]]:
    """The keys of the running graph's state, with their reducers. Empty outside a graph."""
    held = (each for each in getattr(values_in(config).get("__pregel_read"), "args", ()) if isinstance(each, Mapping))
    channels = next((each for each in held if any(isinstance(value, BaseChannel) for value in each.values())), {})
    return {key: each for key, each in channels.items() if not key.startswith(("__", "branch:", "join:"))}


def node_of(config: RunnableConfig) -> str:
    """Names this one execution of the running node; empty outside a graph."""
    return str(values_in(config).get("checkpoint_ns") or "")


def parent_of(config: RunnableConfig) -> str:
    """Names the parent's node in which the running graph runs; empty if there is none."""
    return node_of(config).rpartition(_SEPARATOR)[0]


def outermost_checkpoint(config: RunnableConfig) -> str | None:
    """The checkpoint that the thread's outermost graph stands at; None outside a graph that stores any."""
    return checkpoints_around(config).get("") if saver_in(config) else None


def checkpoints_around(config: RunnableConfig) -> dict[str, str]:
    """For the running graph and each one around it, its namespace and the checkpoint that it stands at."""
    return dict(values_in(config).get("checkpoint_map") or {})


def apart(values: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own `configurable` values, without the place in a parent graph."""
    return {key: value for key, value in values.items() if not key.startswith(("__", "checkpoint_"))}


def run_id_at(config: RunnableConfig, *place: str) -> str:
    """Under a checkpointer the id follows from the place, so a replayed step finds its run and journal."""
    if not (all(place) and saver_in(config)):
        return uuid.uuid4().hex
    return uuid.uuid5(uuid.NAMESPACE_URL, "|".join([str(values_in(config)["thread_id"]), *place])).hex


def on_thread(thread_id: object) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}


def in_saver(saver: "BaseCheckpointSaver[Any]", thread_id: object) -> RunnableConfig:
    """A config in which `saver_in` finds this saver, for work on a thread from outside its graph."""
    return {"configurable": {"thread_id": thread_id, "saver": saver}}


def interrupts_in(found: CheckpointTuple) -> bool:
    """Whether a node paused at this checkpoint."""
    return any(channel == "__interrupt__" for _, channel, _ in found.pending_writes or ())
