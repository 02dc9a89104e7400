"""`agent.graph`: the graph with `messages` in and one message out."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START, TAG_NOSTREAM
from langgraph.graph import StateGraph, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Overwrite, StateSnapshot
from pydantic import Field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic can describe only this one.

from reflectory.adapters import dropped
from reflectory.checkpoints.savers import hold_on
from reflectory.ledger import Ledger
from reflectory.ledger.errors import UsageError
from reflectory.nodes.attempts.records import Attempt, IssueKind
from reflectory.nodes.checks.protocol import is_own
from reflectory.nodes.llm.messages import ANSWER_ID, as_messages, attachments_in, stored
from reflectory.nodes.reflection.analyze import REPORTED_FAILURE
from reflectory.nodes.reflection.checking import COMPLETE
from reflectory.nodes.runtime.jobs import Call, Job, adrive, drive
from reflectory.nodes.runtime.place import in_saver, node_of, on_thread, parent_of, saver_in, values_in
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Request, WorkflowState
from reflectory.nodes.tools.journal import Journal, journal_name
from reflectory.result import METADATA_KEY, Result, as_metadata, from_dict
from reflectory.running import erasing, intake
from reflectory.running.ending import finish
from reflectory.running.graph import Graph, compiled, most_steps
from reflectory.running.launcher import LIVE
from reflectory.running.pauses import pausing_stage
from reflectory.running.threads import running_now

HOST = "reflectory_host"
"""The key in a config of an agent's setup, with the `Host` that `as_node` runs it for."""

_NO_CHECKPOINTER = (
    "{} needs a checkpointer to keep the paused run, and the graph around it has none. "
    "Give that graph one, and call it with a thread_id."
)


class Messages(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class ChatState(WorkflowState):
    messages: Annotated[list[Any], add_messages] = Field(default_factory=list)


def state_from(
    setup: Setup, messages: Sequence[BaseMessage], config: RunnableConfig, *, nested: bool, context: Sequence[Any] = ()
) -> WorkflowState:
    """The last user message is the task. What came before is the conversation, and what came after is context."""
    last = max((index for index, message in enumerate(messages) if message.type == "human"), default=None)
    if last is None:
        raise UsageError('`messages` holds no message from the user. Add the task, as in ("user", "...").')
    if (problem := intake.no_checkpointer(setup)) and saver_in(config) is None:
        raise UsageError(_NO_CHECKPOINTER.format(problem.split()[0]) if nested else problem)
    asked, scope = messages[last], intake.scope_in(config)
    thread = values_in(config).get("thread_id")
    later = [message for message in messages[last + 1 :] if message.text.strip()]
    earlier = list(messages[:last]) if setup.hosted else _with_calls(messages[:last])
    earlier += [message for message in later if message.type == "system"]
    attachments = attachments_in(asked.content)
    state, _ = intake.first_state(
        setup,
        str(asked.text) if asked.text.strip() or not attachments else f"[{attachments[0].get('type')}]",
        {"scope": scope, "context": [*context, *(message for message in later if message.type != "system")]},
        history=list(map(stored, earlier)),
        after_task=[stored(message) for message in _with_calls(messages[last + 1 :]) if message.type != "system"],
        attachments=attachments + intake.attachments_of(context),
        recall=scope is not None or not nested,
        thread_id=None if thread is None else str(thread),
    )
    return state


def _with_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [each for message in messages for each in (*_calls_of(message), message)]


def _calls_of(message: BaseMessage) -> list[BaseMessage]:
    """The tool calls behind an answer of ours. The chat holds that one message, and they travel in its metadata."""
    ours = str(message.id).startswith(ANSWER_ID) and METADATA_KEY in message.response_metadata
    return as_messages(from_dict(message.response_metadata[METADATA_KEY]).steps) if ours else []


def has_answer(result: Result[Any]) -> bool:
    """Whether there is a whole answer to show, accepted or not. Half of one, or a promise to act, would mislead."""
    return bool((result.text or "").strip()) and (result.ok or (result.best is not None and is_whole(result.best)))


def is_whole(attempt: Attempt) -> bool:
    broken = any(is_own(verdict, COMPLETE) and not verdict for verdict in attempt.verdicts)
    return attempt.text is not None and not broken and all(each.message != REPORTED_FAILURE for each in attempt.issues)


def as_message(result: Result[Any], setup: Setup) -> AIMessage:
    """The best answer, or a plain sentence for the person in the chat. The cause is for the app, in `outcome`."""
    issues = result.reflection.issues
    missing = [issue.evidence for issue in issues if issue.kind is IssueKind.MISSING_CONTEXT]
    unsure = any(issue.kind is IssueKind.UNKNOWN_OUTCOME for issue in issues)
    text = result.text if has_answer(result) else setup.prompts.render("no_answer", missing=missing, unsure=unsure)
    usage = result.usage
    return AIMessage(
        text or "…",  # Providers refuse an empty message.
        id=ANSWER_ID + result.run_id,
        response_metadata=as_metadata(result, setup.output_type),
        usage_metadata={
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        },
    )


def chat_graph(setup: Setup, saver: "BaseCheckpointSaver[Any] | None") -> Graph:
    builder = StateGraph(ChatState, input_schema=Messages, output_schema=Messages)
    graph = compiled(builder, functools.partial(_stage, setup), checkpointer=saver, name=setup.name)

    class ChatGraph(_Embeddable):
        ledger = setup.ledger  # On the class, since LangGraph's copies of a graph keep only its own attributes.
        tools_by_name = setup.allowed_tools

    # `compile` offers no way to name the class that it makes, so this copies the graph as its own `copy` does.
    return ChatGraph(**vars(graph)).with_config(recursion_limit=most_steps(setup.limits))


def shows_drafts(config: RunnableConfig) -> bool:
    return bool(values_in(config).get("reflectory_stream"))


def _stage(setup: Setup, name: str, state: ChatState, config: RunnableConfig) -> Job[Update]:
    """A node, with messages read before the first and one added after the last."""
    nested, (owner, live) = bool(parent_of(config)), values_in(config).get(LIVE, (None, None))
    if nested or owner is not setup:  # Only `resume` brings one. A run also sees the config of the runs around it.
        live = Live(show_drafts=shows_drafts(config))
    if (host := values_in(config).get(HOST)) and host[0] is setup:
        live = dataclasses.replace(live, host_state=host[1])
    if name == "recall":  # A thread's earlier run leaves nothing behind but its messages.
        fresh = state_from(
            setup, state.messages, config, nested=nested, context=live.host_state.context if live.host_state else ()
        )
        if nested and _may_be_left_open(setup):
            fresh.request = yield from dropped.begin(Run(setup, fresh, config, live).named_request, config)
        elif fresh.request.thread_id is not None and _may_act(setup):
            fresh.request = yield from dropped.with_forgotten(fresh.request, setup.ledger)
        return dict(fresh) | (yield from pausing_stage(setup, name, fresh, config, live))
    if name != "record":
        return (yield from pausing_stage(setup, name, state, config, live))
    update, result = yield from finish(setup, state, config, live)
    if result.question is None:
        # A parent is handed the new message alone: a reducer such as operator.add would repeat the others.
        added = [as_message(result, setup)]
        update["messages"] = Overwrite(added) if nested else added
        if nested and _may_be_left_open(setup):
            yield from dropped.end(state.request, config)
    return update


def _may_act(setup: Setup) -> bool:
    return bool(setup.tools) or not all(worker.model for worker in setup.workers)


def _may_be_left_open(setup: Setup) -> bool:
    return _may_act(setup) or setup.on_give_up == "ask"


class _Embeddable(CompiledStateGraph[Any, Any, Any, Any]):
    """What a graph's config cannot say, since a parent's overrides it.

    It keeps its own recursion limit, stores each step before the next, and keeps drafts out of a message stream.
    `invoke`, `batch` and their async forms all go through these two methods.
    """

    ledger: Ledger
    tools_by_name: Mapping[str, BaseTool]
    """As a `ToolNode` has them, for an agent that is given this graph as its executor."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        with contextlib.ExitStack() as stack:
            own = drive(self._prepared(input, config, options, stack))
            yield from super().stream(input, own, **options)
            drive(self._swept(own))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        with contextlib.ExitStack() as stack:
            own = await adrive(self._prepared(input, config, options, stack))
            chunks: Any = super().astream(input, own, **options)
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
            await adrive(self._swept(own))

    def _prepared(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any], stack: contextlib.ExitStack
    ) -> Job[RunnableConfig]:
        """The config to run with. A reply holds its thread until `stack` is closed."""
        config, bound = config or {}, self.config or {}
        values = {**bound.get("configurable", {}), **intake.surroundings(config)["configurable"]}
        around = RunnableConfig(configurable=values)
        nested = bool(node_of(around))
        saver = saver_in(around) if nested else self.checkpointer
        if saver and options.get("durability") is None:
            options["durability"] = "sync"
        elif not saver:
            options.pop("durability", None)
        replied_to = self._own_thread(around) if isinstance(input, Command) else None
        if replied_to and not (yield Call(stack.enter_context(hold_on(*replied_to)).take)):
            raise running_now(replied_to[1])
        starts = not (nested or input is None or isinstance(input, Command) or values.get("checkpoint_id"))
        if starts and isinstance(saver, BaseCheckpointSaver) and values.get("thread_id") is not None:
            place = on_thread(values["thread_id"])
            snapshot = yield Call(functools.partial(self.get_state, place), functools.partial(self.aget_state, place))
            intake.require_scope(snapshot.values, values["thread_id"], intake.scope_in(around))
            if snapshot.interrupts or (yield from _has_acted(snapshot, values["thread_id"], saver)):
                raise UsageError(
                    f"The thread {values['thread_id']!r} has a run that is paused or unfinished, and a new message "
                    "would drop it. Go on with Command(resume=...) or, after a crash, None; or use another thread_id."
                )
        tags = [*config.get("tags", ()), *([] if shows_drafts(around) else [TAG_NOSTREAM])]
        return {**config, "tags": tags, "recursion_limit": bound["recursion_limit"]}

    def _own_thread(self, config: RunnableConfig) -> "tuple[BaseCheckpointSaver[Any], Any] | None":
        """The saver and the thread of a call that looks after them itself: no parent graph or `resume` does."""
        values = values_in(config)
        if node_of(config) or LIVE in values or values.get("thread_id") is None:
            return None
        return (self.checkpointer, values["thread_id"]) if isinstance(self.checkpointer, BaseCheckpointSaver) else None

    def _swept(self, config: RunnableConfig) -> Job[None]:
        """Clear the thread of a run that was erased while it went on."""
        if thread := self._own_thread(intake.surroundings(config)):
            saver, place = thread[0], on_thread(thread[1])
            found = yield Call(functools.partial(saver.get, place), functools.partial(saver.aget, place))
            if found and (request := found["channel_values"].get("request")):
                yield erasing.after_a_run(self.ledger, saver, Request.model_validate(request))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {"text/plain": self.get_graph().draw_mermaid()}  # LangGraph's own picture calls a web service.


def _has_acted(snapshot: StateSnapshot, thread_id: Any, saver: "BaseCheckpointSaver[Any]") -> Job[bool]:
    """Whether a run was cut short after a `once` call. Without one, a new message may take a cancelled turn's place."""
    request = snapshot.values.get("request")
    raised = any(task.name == "record" and task.error for task in snapshot.tasks)  # on_give_up="raise" ends so.
    if not (request and snapshot.tasks) or raised or snapshot.tasks[0].name in (START, "recall"):
        return False
    journal = yield from Journal(journal_name(request), in_saver(saver, thread_id)).open()
    return any(effect.state != "failed" for effect in journal.once_calls.values())
