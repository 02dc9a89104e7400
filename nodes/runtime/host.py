"""The state of the graph that a run is a node of: what its checks and tools read, and what its tools write."""

import base64
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, LastValue
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Overwrite

from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.runtime.errors import CommandError
from reflectory.nodes.runtime.place import saver_in

Write = tuple[str, Any]


@dataclass(frozen=True)
class Host:
    """`state` is as the node was given it, and `context` has the run's sources. `channels` is empty outside a graph."""

    state: Any
    channels: Mapping[str, BaseChannel[Any, Any, Any]]
    context: Sequence[Any] = field(default_factory=list)

    def packed(self, update: Mapping[str, Any], config: RunnableConfig) -> str:
        """A tool's update for its step to keep. It is written as in a checkpoint, so its objects outlast a pause."""
        if unknown := [key for key in update if self.channels and key not in self.channels]:
            raise CommandError(f"the tool ran, and its Command updates {unknown[0]!r}, which the graph's state lacks.")
        try:
            kind, data = _serializer(config).dumps_typed(dict(update))
        except TypeError as error:
            raise CommandError(f"the tool ran, and its Command holds what no checkpoint can keep ({error}).") from None
        return f"{kind}:{base64.b64encode(data).decode()}"

    def writes(self, steps: Sequence[StepResult], config: RunnableConfig) -> list[Write]:
        """What these steps' tools wrote, in order."""
        packed = (step.update.rpartition(":") for step in steps if step.update)
        updates = (_serializer(config).loads_typed((kind, base64.b64decode(data))) for kind, _, data in packed)
        return [write for update in updates for write in update.items()]

    def standing(self, writes: Sequence[Write]) -> list[Write]:
        """The writes for one step of the graph. A key with a reducer takes many, unless one of them overwrites it."""
        single = {key for key, value in writes if isinstance(value, Overwrite) or self._is_plain(key)}
        final = self._values_after([each for each in writes if each[0] in single])
        outright = [(key, value if self._is_plain(key) else Overwrite(value)) for key, value in final.items()]
        return [*(each for each in writes if each[0] not in single), *outright]

    def after(self, steps: Sequence[StepResult], config: RunnableConfig) -> Any:
        """The state as these steps have left it. The graph's own is not touched until the node ends."""
        values = self._values_after(self.writes(steps, config))
        if isinstance(self.state, Mapping):
            return {**self.state, **values}
        state = copy.copy(self.state)
        for key, value in values.items():
            object.__setattr__(state, key, value)
        return state

    def _values_after(self, writes: Sequence[Write]) -> dict[str, Any]:
        changed: dict[str, BaseChannel[Any, Any, Any]] = {}
        for key, value in writes:
            if key not in changed:
                changed[key] = LastValue(Any) if self._is_plain(key) else copy.deepcopy(self.channels[key])
            changed[key].update([value])
        return {key: channel.get() for key, channel in changed.items()}

    def _is_plain(self, key: str) -> bool:
        return isinstance(self.channels.get(key), LastValue | None)


def _serializer(config: RunnableConfig) -> SerializerProtocol:
    return saver.serde if (saver := saver_in(config)) else JsonPlusSerializer()
