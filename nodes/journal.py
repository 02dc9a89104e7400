"""The journal of a run's tool calls. With a checkpointer it is written call by call, so it outlasts a crash."""

import contextvars
import dataclasses
import functools
import hashlib
import json
import threading
from concurrent.futures import Future
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from reflectory.nodes.effects import Call, Job
from reflectory.nodes.records import as_json
from reflectory.nodes.state import Effect

JOURNAL: contextvars.ContextVar["Journal | None"] = contextvars.ContextVar("reflectory_journal", default=None)
ONCE = "once:"


def saver_in(config: RunnableConfig) -> "BaseCheckpointSaver[Any] | None":
    """The checkpointer that the running graph uses, be it the agent's or a parent's."""
    values = config.get("configurable", {})
    found = next((value for value in values.values() if isinstance(value, BaseCheckpointSaver)), None)
    return found if values.get("thread_id") is not None else None


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(as_json(parts), sort_keys=True).encode()).hexdigest()[:32]


class Journal:
    """Effects by key. They are stored as writes in a namespace of the run's own thread, and deleted with it."""

    def __init__(self, effects: dict[str, Effect], run_id: str, config: RunnableConfig) -> None:
        self.effects = dict(effects)
        self.lock = threading.Lock()
        self.in_flight: dict[str, Future[None]] = {}
        self._saver = saver_in(config) if run_id else None
        thread = config.get("configurable", {}).get("thread_id")
        self._place: RunnableConfig = {"configurable": {"thread_id": thread, "checkpoint_ns": f"reflectory-{run_id}"}}

    @property
    def durable(self) -> bool:
        return self._saver is not None

    @property
    def unknown(self) -> dict[str, Effect]:
        return {key: effect for key, effect in dict(self.effects).items() if effect.state == "begun"}

    def open(self) -> Job[None]:
        """Read what earlier processes wrote."""
        if self._saver is None:
            return
        found = yield self._call("get_tuple", self._place)
        if found is None:
            self._place = yield self._call("put", self._place, empty_checkpoint(), {"source": "update", "step": -1}, {})
            return
        self._place = found.config
        for _, _, text in found.pending_writes or ():
            key, fields = json.loads(text)
            if key not in self.effects or fields["serial"] > self.effects[key].serial:
                self.effects[key] = Effect(**fields)

    def write(self, key: str, effect: Effect) -> Job[None]:
        effect = effect.model_copy(update={"serial": self.effects[key].serial + 1 if key in self.effects else 0})
        if effect.state != "begun":  # What has happened is known here even if it cannot be stored.
            self.effects[key] = effect
        if self._saver is not None:
            text = json.dumps([key, effect.model_dump(mode="json")])
            call = self._call("put_writes", self._place, [("effect", text)], f"{key}:{effect.serial}")
            yield dataclasses.replace(call, closing=effect.state != "begun")
        self.effects[key] = effect

    def _call(self, method: str, *args: Any) -> Call:
        sync, asynchronous = (functools.partial(getattr(self._saver, name), *args) for name in (method, f"a{method}"))
        return Call(sync, asynchronous)
