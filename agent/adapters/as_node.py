"""`agent.as_node`: a node that reads and writes the keys of a host graph's own state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.graph import add_messages
from langgraph.types import Command

from reflectory.adapters.chat import HOST
from reflectory.ledger.errors import UsageError
from reflectory.nodes.options.validation import as_label, listed
from reflectory.nodes.runtime.host import Host
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.node import JobNode
from reflectory.nodes.runtime.place import channels_in, values_in
from reflectory.nodes.runtime.setup import Setup
from reflectory.result import Attempts, Result, as_metadata, outcome
from reflectory.running.graph import Graph


@dataclass(frozen=True)
class Keys:
    """`Agent.as_node` describes them."""

    task: str
    context: str | None
    history: str | None
    output: str | None
    result: str | None

    def __post_init__(self) -> None:
        for option, key in vars(self).items():
            as_label(f"{option}=", key)
        if self.task is None or (self.output or self.result) is None:
            raise UsageError("as_node needs task=, and output= or result=: the keys of the state to read and to write.")
        if self.output == self.result:
            raise UsageError(f"output= and result= are both {self.output!r}. Give each a key of its own.")


class StateNode(JobNode):
    """It runs the agent's own graph inside the host's node, so pauses and crashes are as they are for that."""

    def __init__(self, setup: Setup, graph: Graph, keys: Keys) -> None:
        self.name, self._setup, self._graph, self._keys = setup.name, setup, graph, keys

    def job(self, state: Any, config: RunnableConfig) -> Job[Any]:
        keys, channels = self._keys, channels_in(config)
        sent = [key for key in (keys.task, keys.context, keys.history) if _read(state, key) is not None]  # By `Send`.
        for key in filter(None, vars(keys).values() if channels else ()):
            if key not in channels and (key not in sent or key in (keys.output, keys.result)):  # It would be lost.
                raise UsageError(f"as_node names {key!r}, which the graph's state lacks. It has {', '.join(channels)}.")
        host = Host(state, channels, context=listed(_read(state, keys.context)))
        given = {"messages": self._messages(state)}
        own: RunnableConfig = {**config, "configurable": values_in(config) | {HOST: (self._setup, host)}}
        ended = yield Call(lambda: self._graph.invoke(given, own), lambda: self._graph.ainvoke(given, own))
        result = outcome(message := ended["messages"][-1])
        writes = [each for each in host.writes(result.steps, config) if result.ok or each[0] != keys.output]
        if any(step.update for attempt in result.attempts for step in attempt.steps):
            result = _without_updates(result)
            message = message.model_copy(update={"response_metadata": as_metadata(result, self._setup.output_type)})
        if keys.output and result.ok:
            writes.append((keys.output, _fitted(result.output, message, channels.get(keys.output))))
        writes += [(keys.result, _fitted(result, result, channels.get(keys.result)))] if keys.result else []
        return dict(writes) if len(dict(writes)) == len(writes) else Command(update=host.standing(writes))

    def _messages(self, state: Any) -> list[Any]:
        task, history = _read(state, self._keys.task), listed(_read(state, self._keys.history))
        if not (task and isinstance(task, str | list)):
            raise UsageError(f"The state's {self._keys.task!r} is {task!r:.80}. A task is text, or a list of messages.")
        return convert_to_messages([*history, *([HumanMessage(task)] if isinstance(task, str) else task)])


def _without_updates(result: Result[Any]) -> Result[Any]:
    """They are for their own keys alone. A result may be sent to a client, and an update may hold a token."""
    attempts = Attempts(
        attempt.model_copy(update={"steps": [step.model_copy(update={"update": ""}) for step in attempt.steps]})
        for attempt in result.attempts
    )
    return replace(result, attempts=attempts)


def _fitted(value: Any, message: Any, channel: BaseChannel[Any, Any, Any] | None) -> Any:
    """A list of messages gets the message at its end, and any other list that a reducer gathers gets one more item."""
    if channel is None:
        return value
    gathers, kinds = isinstance(channel, BinaryOperatorAggregate), list(_kinds(channel.ValueType))
    lists = [kind for kind in kinds if _is_a(get_origin(kind) or kind, Sequence) and not _is_a(kind, str)]
    items = [item for kind in lists for inner in get_args(kind) for item in _kinds(inner)]
    if getattr(channel, "operator", None) is add_messages or any(_is_a(item, BaseMessage) for item in items):
        return [message] if gathers or not channel.is_available() else [*(channel.get() or ()), message]
    return [value] if gathers and lists and not isinstance(value, list) else value


def _kinds(hint: Any) -> Iterator[Any]:
    """What a value of this type may be, with unions taken apart."""
    if get_origin(hint) in (Annotated, Required, NotRequired):
        yield from _kinds(get_args(hint)[0])
    elif get_origin(hint) in (Union, UnionType):
        yield from (kind for each in get_args(hint) for kind in _kinds(each))
    else:
        yield hint


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _read(state: Any, key: str | None) -> Any:
    if key is None:
        return None
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
