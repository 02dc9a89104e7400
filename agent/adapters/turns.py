"""A run inside `create_agent`, which calls the model and the tools itself. Each hook of the middleware is one job."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from reflectory.adapters import chat, transcript
from reflectory.nodes.ask import ask
from reflectory.nodes.data.attempts import Execution, Status, StopReason, Usage, reported
from reflectory.nodes.data.errors import BudgetError, RefusedCallError, UnknownOutcomeError
from reflectory.nodes.llm import failures
from reflectory.nodes.recall import recall
from reflectory.nodes.record import record
from reflectory.nodes.reflection.phases import reflect
from reflectory.nodes.reflection.summarize import summarize
from reflectory.nodes.runtime.jobs import Job, TimeLimitError, calling, or_pause
from reflectory.nodes.runtime.node import Body, stage
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState
from reflectory.nodes.tools.journal import JOURNAL, Journal
from reflectory.nodes.tools.once import with_unknown_outcomes
from reflectory.nodes.tools.watcher import WATCHER, Watcher, quietly, standing, unheard
from reflectory.nodes.workers.executor import read
from reflectory.parts import run_id_at
from reflectory.result import METADATA_KEY, RunFailedError, result_of
from reflectory.running import intake
from reflectory.running.pauses import record_unfinished

STORED, SHARED = "reflectory", "reflectory_shared"
_OURS = (RefusedCallError, UnknownOutcomeError, BudgetError, TimeLimitError)


class Shared(dict[str, Any]):
    """What the tool calls between two model calls share in memory. To a stream of updates it is an empty dict."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.spent = journal, list[tuple[Usage, float]]()


class Turn:
    """The run as one hook finds it. Between hooks it is JSON in a private key of the host's state."""

    def __init__(self, setup: Setup, host: Any, config: RunnableConfig) -> None:
        self.setup, self.host, self.config = setup, host, config
        self.live = Live(show_drafts=chat.shows_drafts(config))
        self.kept: dict[str, Any] = dict(host.get(STORED) or {"run_id": run_id_at(config)})
        self.state = WorkflowState.model_validate(self.kept.get("state", {}))

    @property
    def stopped(self) -> bool:
        return bool(self.state.reflection and self.state.reflection.stop_reason)

    def answer(self, request: ModelRequest[Any], handler: Callable[..., Any], *, awaited: bool) -> Job[Any]:
        """Call the model until it asks for tools or the run stops. A rejected answer never reaches the history."""
        journal = yield from self._opened(request.messages)
        while not self.stopped:
            reply = ModelResponse[Any]([])
            if (draft := self.state.request.draft) is not None:  # A person's answer.
                self._apply({"request": self.state.request.model_copy(update={"draft": None})})
                reply.structured_response = None if request.response_format is None else draft
                execution = Execution(output=draft, steps=[step for step in self._steps() if step.ok])
            elif journal.unknown:
                execution = Execution(steps=self._steps())
            else:
                reply, outcome = yield from self._called(request, handler, awaited)
                if outcome is None:
                    return self._extended(reply, journal)
                execution = outcome
            if draft is None:
                execution = with_unknown_outcomes(execution, journal)
            yield from self._reflect(execution, reply)
            self.kept["rejected_at"] = request.messages[-1].id
        return self._extended((yield from self._closed()), journal)

    def use_tool(self, request: ToolCallRequest, handler: Callable[..., Any], *, awaited: bool) -> Job[Any]:
        """A call that the policy, `once` or a limit stops becomes a tool error. Any other exception is the host's."""
        shared, run, name = (yield from self._shared()), self._run(), request.tool_call["name"]
        try:
            if not self.setup.policy.allows(name):
                raise RefusedCallError(f"the policy does not allow the tool {name!r}")
            scope = [(JOURNAL, shared.journal), (WATCHER, Watcher(run, "tool"))]
            call = calling(
                functools.partial(handler, request), awaited=awaited, seconds=run.time_for("tool"), scope=scope
            )
            reply = yield or_pause(call)
        except _OURS as error:
            refusal = ToolMessage(str(error), tool_call_id=request.tool_call["id"], name=name, status="error")
            return transcript.marked(refusal, failures.kind_of(error))
        except Exception as error:
            yield from record_unfinished(
                run, Status.FAILURE, StopReason.ERROR, issues=[failures.issue_from(error, name)]
            )
            raise
        finally:
            shared.spent.append((run.usage - self.state.usage, run.seconds - self.state.spent.seconds))
        if isinstance(reply, GraphInterrupt):
            yield from record_unfinished(run, Status.NEED_MORE_INFO, StopReason.NEEDS_INPUT)
        if isinstance(reply, GraphBubbleUp):
            raise reply
        if not (isinstance(reply, ToolMessage) and reply.status == "error"):
            return reply
        return transcript.marked(reply, None if request.tool is None else failures.kind_of_text(str(reply.text)))

    def end(self) -> Job[Update | None]:
        """Check an ending that did not come from the model, or ask a person."""
        update: Update = {}
        if not self.stopped:
            update = yield from self._ended_by_another()
        if self.state.reflection and self.state.reflection.question:
            intake.require_checks(self.setup, self.state, self.live)
            yield from self._stage("ask", ask)
            if self.state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON:
                yield from self._stage("summarize", summarize)
            else:
                self._apply({"reflection": None})
            present = {message.id for message in self.host["messages"]}
            shown = [RemoveMessage(id=name) for name in self.kept.pop("shown") if name in present]
            return {"messages": shown, STORED: self._stored(), SHARED: None, "jump_to": "model"}
        return update or None

    def _ended_by_another(self) -> Job[Update]:
        """A `return_direct` tool or another middleware has the last word, so there is a verdict but no retry."""
        messages = self.host["messages"]
        journal = yield from self._opened(messages)
        last, limits = messages[-1], self._run().limits.model_copy(update={"attempts": len(self.state.attempts) + 1})
        self._apply({"request": self.state.request.model_copy(update={"limits": limits}), "grant": None})
        execution = Execution(success=False) if last.type == "human" else read(last)
        execution = with_unknown_outcomes(execution.model_copy(update={"steps": self._steps()}), journal)
        yield from self._reflect(execution, ModelResponse([] if last.type == "human" else [last]))
        return {"messages": (yield from self._closed()).result, STORED: self._stored()}

    def _opened(self, messages: Sequence[BaseMessage]) -> Job[Journal]:
        """Bring the run up to date with the messages, which other middleware may have redacted or summarized."""
        first = "state" not in self.kept
        if first:
            self.kept["task_id"] = next((m.id for m in reversed(messages) if m.type == "human"), None)
        asked = transcript.up_to(messages, self.kept["task_id"])
        if first or asked:
            fresh = chat.state_from(self.setup, messages[:asked], self.config, nested=True)
            told = fresh.request.model_dump(include={"conversation", "attachments"})
            request = (fresh if first else self.state).request.model_copy(update=told | {"run_id": self.kept["run_id"]})
            self._apply({"task": fresh.task, "request": request})
        if first:
            yield from self._stage("recall", recall)
        intake.require_checks(self.setup, self.state, self.live)
        if self.stopped and self.kept.pop("shown", None):  # Another middleware sent the model back to work.
            self._apply({"attempts": [], "reflection": None, "grant": None})
        shared, spent = (yield from self._shared()), self.state.spent
        usage = sum((usage for usage, _ in shared.spent), spent.usage)
        seconds = spent.seconds + max((seconds for _, seconds in shared.spent), default=0)
        steps = {step.id: step for step in (*self._steps(), *transcript.calls_in(messages[asked:]))}
        self._apply({"spent": spent.model_copy(update={"usage": usage, "seconds": seconds})})
        self._apply(
            {"execution": Execution(steps=standing(list(steps.values()))), "effects": shared.journal.once_calls}
        )
        return shared.journal

    def _shared(self) -> Job[Shared]:
        """It is missing after a pause or a crash, and then the journal is in the checkpointer."""
        if isinstance(shared := self.host.get(SHARED), Shared) and shared.journal.run_id == self.state.request.run_id:
            return shared
        journal = Journal(self.state.effects, self.state.request.run_id, self.config)
        yield from journal.open()
        return Shared(journal)

    def _called(
        self, request: ModelRequest[Any], handler: Callable[..., Any], awaited: bool
    ) -> Job[tuple[ModelResponse[Any], Execution | None]]:
        """The model's reply, and the attempt that it ends, if it is not a call for tools."""
        run, reply = self._run(), ModelResponse[Any]([])
        marks = self.kept["task_id"], self.kept.get("rejected_at")
        try:
            changes = transcript.briefed(run, request.system_message, request.messages, *marks)
            changes["model"] = run.speaker.model  # A fallback, or the host's without retries of the client's own.
            scope = [(WATCHER, Watcher(run, "answer")), *([] if self.live.show_drafts else [unheard(self.config)])]
            call = functools.partial(handler, request.override(**changes))
            reply = yield calling(call, awaited=awaited, seconds=run.time_for("answer"), scope=scope)
            if reply.structured_response is None and any(getattr(m, "tool_calls", None) for m in reply.result):
                return reply, None
            execution = read({"messages": reply.result, "structured_response": reply.structured_response})
        except Exception as error:
            execution = Execution(success=False, error=failures.issue_from(error, "The model call failed"))
        finally:
            self._apply(run.closed({}))
        return reply, execution.model_copy(update={"steps": self._steps()})

    def _reflect(self, execution: Execution, reply: ModelResponse[Any]) -> Job[None]:
        self._apply({"execution": execution})
        self._apply((yield quietly(reflect(self.setup, self.state, self.config, self.live), self.config)))
        if reported(self.state.attempts).number == len(self.state.attempts):
            self.kept["best"] = {"messages": reply.result, "structured": reply.structured_response}

    def _closed(self) -> Job[ModelResponse[Any]]:
        """Record the run, and give its best reply with the result on the last message."""
        yield from self._stage("record", record)
        result = result_of(self.state, self.live.entry, self.setup.output)
        if self.setup.on_give_up == "raise" and not result.ok:
            raise RunFailedError(result)
        ours, best = chat.as_message(result, self.setup), self.kept["best"]
        *before, last = best["messages"] if (result.text or "").strip() and best["messages"] else [ours]
        changes: Update = {
            "response_metadata": last.response_metadata | ours.response_metadata,
            "id": last.id or ours.id,
        }
        messages = [*before, last.model_copy(update=changes)]
        self.kept["shown"] = [message.id for message in messages if isinstance(message, AIMessage) or before]
        return ModelResponse(messages, best["structured"])

    def _extended(self, reply: ModelResponse[Any], journal: Journal) -> ExtendedModelResponse[Any]:
        return ExtendedModelResponse(reply, Command(update={STORED: self._stored(), SHARED: Shared(journal)}))

    def _stored(self) -> dict[str, Any]:
        return self.kept | {
            "state": self.state.model_dump(mode="json", exclude={"request": {"attachments", "conversation"}})
        }

    def _steps(self) -> list[Any]:
        return self.state.execution.steps if self.state.execution else []

    def _stage(self, name: str, body: Body) -> Job[None]:
        self._apply((yield from stage(name, body, self.setup, self.state, self.config, self.live)))

    def _run(self) -> Run:
        return Run(self.setup, self.state, self.config, self.live)

    def _apply(self, update: Update) -> None:
        self.state = self.state.model_copy(update=update)


def has_last_word(host: Any) -> bool:
    """Whether the run has ended and nothing was added since."""
    kept, last = host.get(STORED) or {}, host["messages"][-1:]
    return any(METADATA_KEY in message.response_metadata and message.id in kept.get("shown", ()) for message in last)
