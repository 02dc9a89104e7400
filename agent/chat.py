"""`agent.graph`: the graph with `messages` in and one message out."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Overwrite
from pydantic import Field

from reflectory import intake
from reflectory.graph import most_steps, nodes_of, wire
from reflectory.ledger.errors import UsageError
from reflectory.nodes.effects import Job
from reflectory.nodes.journal import saver_in
from reflectory.nodes.node import JobNode, stage
from reflectory.nodes.record import record
from reflectory.nodes.records import well_formed
from reflectory.nodes.routing import after_record
from reflectory.nodes.run import Live
from reflectory.nodes.setup import Setup
from reflectory.nodes.state import WorkflowState
from reflectory.result import Result, RunFailedError, as_metadata, result_of


class Messages(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class ChatState(WorkflowState):
    messages: Annotated[list[Any], add_messages] = Field(default_factory=list)


def state_from(setup: Setup, messages: Sequence[BaseMessage], config: RunnableConfig, *, nested: bool) -> WorkflowState:
    """The last user message is the task. What came before is the conversation, and what came after is context."""
    last = max((index for index, message in enumerate(messages) if message.type == "human"), default=None)
    if last is None:
        raise UsageError('`messages` holds no message from the user. Add the task, as in ("user", "...").')
    if setup.on_give_up == "ask" and saver_in(config) is None:
        raise UsageError(intake.NO_CHECKPOINTER)
    asked, scope = messages[last], intake.scope_in(config)
    thread = (config.get("configurable") or {}).get("thread_id")
    later = [message for message in messages[last + 1 :] if message.text.strip()]
    earlier = [m for m in messages[:last] if m.text.strip()] + [m for m in later if m.type == "system"]
    state, _ = intake.first_state(
        setup,
        str(asked.text),
        {"scope": scope, "context": [message for message in later if message.type != "system"]},
        conversation=[(message.type, well_formed(str(message.text))) for message in earlier],
        attachments=[block for block in asked.content if isinstance(block, dict) and block.get("type") != "text"],
        recall=scope is not None or not nested,
        thread_id=None if thread is None else str(thread),
    )
    return state


def as_message(result: Result[Any], setup: Setup) -> AIMessage:
    """The best answer. A run without one says so, since providers refuse an empty message."""
    text = result.text if result.text and result.text.strip() else f"{result.summary}\n{result.why}".strip()
    usage = result.usage
    return AIMessage(
        text,
        id=f"reflectory-{result.run_id}",
        response_metadata=as_metadata(result, setup.output_type),
        usage_metadata={
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        },
    )


def chat_graph(setup: Setup, saver: "BaseCheckpointSaver[Any] | None") -> "CompiledStateGraph[Any, Any, Any, Any]":
    nodes = nodes_of(setup, _live)
    nodes |= {"recall": _Opening(setup, nodes["recall"]), "record": _Closing(setup)}
    builder = wire(StateGraph(ChatState, input_schema=Messages, output_schema=Messages), nodes)
    graph = builder.compile(checkpointer=saver, name=setup.name)
    graph.__class__ = _Embeddable  # `compile` offers no way to name the class that it makes.
    return graph.with_config(recursion_limit=most_steps(setup.limits))


def _live(config: RunnableConfig) -> Live:
    return Live(show_drafts=bool((config.get("configurable") or {}).get("reflectory_stream")))


def _is_nested(config: RunnableConfig) -> bool:
    return "|" in (config.get("configurable") or {}).get("checkpoint_ns", "")


class _Opening(JobNode):
    """Recall, on a state made afresh: a thread's earlier run leaves nothing behind but its messages."""

    name = "recall"

    def __init__(self, setup: Setup, recall: JobNode) -> None:
        self._setup, self._recall = setup, recall

    def job(self, state: ChatState, config: RunnableConfig) -> Job[Any]:
        fresh = state_from(self._setup, state.messages, config, nested=_is_nested(config))
        return dict(fresh) | (yield from self._recall.job(fresh, config))


class _Closing(JobNode):
    """Record, and add the message unless the run pauses."""

    name = "record"

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def job(self, state: ChatState, config: RunnableConfig) -> Job[Any]:
        setup, live = self._setup, _live(config)
        update = yield from stage("record", record, setup, state, config, live)
        state = state.model_copy(update=update)
        result = result_of(state, live.entry, setup.output)
        if result.question is None:
            if setup.on_give_up == "raise" and not result.ok:
                raise RunFailedError(result)
            # A parent is handed the new message alone: a reducer such as operator.add would repeat the others.
            added = [as_message(result, setup)]
            update["messages"] = Overwrite(added) if _is_nested(config) else added
        return Command(update=update, goto=after_record(state))


class _Embeddable(CompiledStateGraph[Any, Any, Any, Any]):
    """Keeps its own recursion limit under a parent's low one, and stores each step before it takes the next."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().stream(input, *self._own(config, options), **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().astream(input, *self._own(config, options), **options)

    def _own(self, config: RunnableConfig | None, options: dict[str, Any]) -> tuple[RunnableConfig]:
        config = config or {}
        nested = bool((config.get("configurable") or {}).get("checkpoint_ns"))
        if options.get("durability") is None and (saver_in(config) if nested else self.checkpointer):
            options["durability"] = "sync"
        return ({**config, "recursion_limit": (self.config or {})["recursion_limit"]},)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {"text/plain": self.get_graph().draw_mermaid()}  # LangGraph's own picture calls a web service.
