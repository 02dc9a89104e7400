"""A run inside `create_agent`, which calls the model and the tools itself. Each hook of the middleware is one job."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from reflectory.adapters import asking, chat, dropped, edits, holding, transcript
from reflectory.adapters.holding import HeldWatcher
from reflectory.ledger.errors import UsageError
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.approve import approve
from reflectory.nodes.attempts.hindsight import reported
from reflectory.nodes.attempts.records import Execution, IssueKind, StepResult, StepStatus, StopReason, Strategy, Usage
from reflectory.nodes.llm import failures
from reflectory.nodes.llm.messages import stored
from reflectory.nodes.llm.replies import NOT_MADE, UNSTRUCTURED, Reply
from reflectory.nodes.llm.watcher import Watcher
from reflectory.nodes.options.limits import Limits
from reflectory.nodes.queue.pauses import own_pause, pause_of
from reflectory.nodes.reflection.evaluate import required_failed
from reflectory.nodes.runtime.errors import BudgetError, GuardError, RefusedCallError, UnknownOutcomeError
from reflectory.nodes.runtime.jobs import Job, TimeLimitError, calling, or_pause, wait_for
from reflectory.nodes.runtime.place import node_of, run_id_at, saver_in
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState, has_stopped
from reflectory.nodes.tools import gate, weighing
from reflectory.nodes.tools.call import call_tool
from reflectory.nodes.tools.contents import readable
from reflectory.nodes.tools.effects import settled
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.results import NO_STEP, error_kind, marked, report_gaps, steps_in
from reflectory.nodes.workers.answers import execution_of, without_our_tags
from reflectory.options import bounds
from reflectory.result import METADATA_KEY
from reflectory.running import intake
from reflectory.running.ending import finish, record_unfinished
from reflectory.running.graph import walk

STORED, SHARED = "reflectory", "reflectory_shared"
_OURS = (RefusedCallError, UnknownOutcomeError, BudgetError, TimeLimitError)
_UNBOUNDED = {"tokens": 10**15, "seconds": 1e9, "call_seconds": 1e9}


class Shared(dict[str, Any]):
    """What the tool calls between two model calls share in memory. To a stream of updates it is an empty dict."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.spent = journal, list[tuple[Usage, float]]()
        self.model_calls: list[Reply | BaseException] = []
        self.steps: list[StepResult] = []
        self.queue: list[Future[None]] = []


class HostedRun:
    """The run as one hook finds it. Between hooks it is JSON in a private key of the host's state."""

    def __init__(self, setup: Setup, host: Any, config: RunnableConfig) -> None:
        self.setup, self.host, self.config = setup, host, config
        self.live = Live(show_drafts=chat.shows_drafts(config), needs_model=True)
        self.kept: dict[str, Any] = dict(host.get(STORED) or {"run_id": run_id_at(config, node_of(config))})
        self.state = WorkflowState.model_validate(self.kept.get("state", {}))
        self._offered: list[Any] = []

    def answer(self, request: ModelRequest[Any], handler: Callable[..., Any], *, awaited: bool) -> Job[Any]:
        """Call the model until it asks for tools or the run stops. A rejected answer never reaches the history."""
        untyped = request.response_format is not None and self.setup.output is None
        host = [str(request.system_message.text)] if request.system_message else []
        host += asking.descriptions(request.tools)
        self.kept["typed"] = request.response_format is not None
        self.live = dataclasses.replace(self.live, needs_model=bool(request.tools) or untyped, host=host)
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        self._require_the_means(tools)
        journal = yield from self._opened(request.messages)
        if self.setup.guards and request.system_message:
            self.kept["system"] = str(request.system_message.text)
        while not has_stopped(self.state):
            reply = ModelResponse[Any]([])
            if (draft := self.state.request.draft) is not None:  # A person's answer.
                reply.structured_response = None if request.response_format is None else draft
                yield from self._walk("execute", "evaluate")
            elif journal.unknown:
                self._worked(Execution(), journal)
            else:
                reply, execution = yield from self._called(request, handler, awaited)
                if execution is None:
                    self._forgive_waits()
                    yield from self._weigh(reply, tools, journal, host[0] if request.system_message else "")
                    return self._extended(reply, journal)
                self._worked(execution, journal)
            yield from self._reflect(reply)
            self.kept["rejected_at"] = request.messages[-1].id
        return self._extended((yield from self._closed()), journal)

    def _require_the_means(self, tools: Mapping[str, BaseTool]) -> None:
        """What `Agent` refuses when it is made. Only a request shows the host's tools and its checkpointer."""
        if "state" not in self.kept:
            setup = self.setup
            of_calls = {key: bound for key, bound in setup.call_bounds.items() if key not in setup.field_bounds}
            bounds.require_matches(of_calls, tools, form_of(setup.output), has_answer=setup.bounds_answers)
        acting = [name for name, tool in tools.items() if weighing.bound_on(self.setup, name, tool)]
        if acting and saver_in(self.config) is None:
            raise UsageError(intake.holding_needs(acting[0], "in create_agent, and a thread_id"))

    def _weigh(
        self, reply: ModelResponse[Any], tools: Mapping[str, BaseTool], journal: Journal, host: str
    ) -> Job[None]:
        if not self.setup.call_bounds:
            return
        run, turn = self._run(), self.kept.get("turn", 0) + 1
        journal.run = run
        missing = holding.made_up(reply.result, tools, self._offered)
        weighed, waiting = yield from holding.weigh_turn(run, journal, reply.result, tools, host, turn, missing=missing)
        self.kept |= {"turn": turn, "weighed": weighed}
        self._apply(run.closed({"waiting": waiting, "weighed_calls": journal.weighed_calls}))

    def hold(self) -> Job[Update | None]:
        """Pause until a person has decided on each call that waits."""
        if not self.state.waiting:
            return None
        self._apply({"waiting": holding.undecided(self.state.waiting, self.kept["weighed"], self.host)})
        self._with_history()
        while waiting := self.state.waiting:
            update = yield or_pause(approve(self._run()))
            if isinstance(update, GraphInterrupt):
                yield from record_unfinished(self._run(), pause=own_pause(self.state))
            if isinstance(update, GraphBubbleUp):
                raise update
            decided = {each.call.id for each in update["decisions"] if each.call}
            self._apply(update | {"waiting": [call for call in waiting if call.id not in decided]})
        return {STORED: self._stored()}

    def _with_history(self) -> None:
        """It is not stored, and guards, `once` and the entry of a paused run need it."""
        messages = edits.as_made(self.host["messages"])
        asked = transcript.up_to(messages, self.kept.get("task_id"))
        history = list(map(stored, messages[: max(asked - 1, 0)]))
        self._apply({"request": self.state.request.model_copy(update={"history": history})})

    def use_tool(self, request: ToolCallRequest, handler: Callable[..., Any], *, awaited: bool) -> Job[Any]:
        """Calls that were asked for together take turns if a guard counts them."""
        self._with_history()
        self._take_edits()
        shared, mine = (yield from self._shared()), Future[None]()
        shared.queue.append(mine)
        try:
            for other in shared.queue[: shared.queue.index(mine)] if gate.looks_at_steps(self._run()) else ():
                yield wait_for(other)
            request, watcher = edits.edited(request), HeldWatcher(self._run(), "tool")
            reply = yield from self._used(request, handler, shared, watcher, awaited)
            edits.note_call(reply, request, watcher.steps)
            return reply
        finally:
            mine.set_result(None)

    def _used(
        self, request: ToolCallRequest, handler: Callable[..., Any], shared: Shared, watcher: HeldWatcher, awaited: bool
    ) -> Job[Any]:
        """A call that a guard, the policy, `once` or a limit stops is a tool error. Other exceptions are the host's."""
        run, name = watcher.run, request.tool_call["name"]
        try:
            if isinstance(allowed := holding.let_through(run, request, self.kept.get("weighed", {})), ToolMessage):
                return allowed
            request = watcher.allowed = allowed
            yield from self._guard(request, run, shared)
            call = calling(functools.partial(handler, request), awaited=awaited)
            reply = yield or_pause(call_tool(watcher, name, call, shared.journal))
        except _OURS as error:
            refusal = ToolMessage(str(error), tool_call_id=request.tool_call["id"], name=name, status="error")
            return marked(refusal, _kind_of(error, name, shared.journal))
        except Exception as error:
            yield from record_unfinished(run, error=failures.issue_from(error, name))
            raise
        finally:
            shared.spent.append((run.usage - self.state.usage, run.seconds - self.state.spent.seconds))
            shared.model_calls += watcher.calls
            shared.steps += watcher.steps
        if isinstance(reply, GraphInterrupt):
            yield from record_unfinished(run, pause=pause_of(run.state, reply.args[0]))
        if isinstance(reply, GraphBubbleUp):
            raise reply
        if isinstance(reply, ToolMessage) and watcher.steps and (raised := watcher.steps[-1].error):
            # Another middleware may have caught the error, and told the model in a message that is marked as none.
            return marked(reply.model_copy(update={"status": "error"}), raised.kind)
        if not isinstance(reply, ToolMessage):
            return reply
        if reply.status != "error":
            return readable(reply)
        return marked(reply, NO_STEP if request.tool is None else error_kind(reply))

    def _guard(self, request: ToolCallRequest, run: Run, shared: Shared) -> Job[None]:
        if not self.setup.guards:
            return
        made = request.tool_call
        call = gate.proposed(made["id"] or "", made["name"], request.tool, made["args"])
        yield from gate.guard(run, call, request.tool, [*self._steps(), *shared.steps], self.kept.get("system", ""))

    def end(self) -> Job[Update | None]:
        """Check an ending that did not come from the model, or ask a person."""
        update: Update = {}
        if not has_stopped(self.state):
            update = yield from self._ended_by_another()
        if self.state.reflection and self.state.reflection.question:
            intake.require_checks(self.setup, self.state, self.live)
            before = self.state.effects
            yield from self._walk("ask", "plan", "execute", "record")
            decided = [effect for key, effect in self.state.effects.items() if effect.state != before[key].state]
            if self.state.reflection.stop_reason is not StopReason.ACCEPTED_BY_PERSON:
                self._apply({"reflection": None})
            present = {message.id for message in self.host["messages"]}
            shown = [RemoveMessage(id=name) for name in self.kept.pop("shown") if name in present]
            told = transcript.settled_calls(self.host["messages"], decided)
            return {"messages": [*shown, *told], STORED: self._stored(), SHARED: None, "jump_to": "model"}
        return update or None

    def _ended_by_another(self) -> Job[Update]:
        """A `return_direct` tool or another middleware has the last word, so there is a verdict but no retry."""
        messages = self.host["messages"]
        journal = yield from self._opened(messages)
        limits = self._limits.model_copy(update={"attempts": len(self.state.attempts) + 1})
        self._apply({"request": self.state.request.model_copy(update={"limits": limits}), "grant": None})
        structured = self.host.get("structured_response") if self.kept.get("structured") else None
        ending = {"messages": messages, "structured_response": structured}
        watcher = Watcher(self._run(), "answer")
        watcher.calls = (yield from self._shared()).model_calls
        self._worked(execution_of(watcher, ending, where="The agent ended early"), journal)
        yield from self._reflect(ModelResponse([] if messages[-1].type == "human" else messages[-1:], structured))
        return {"messages": (yield from self._closed()).result, STORED: self._stored()}

    def _opened(self, messages: Sequence[BaseMessage]) -> Job[Journal]:
        """Bring the run up to date with the messages, which other middleware may have redacted or summarized."""
        first = "state" not in self.kept
        if first:
            self.kept["task_id"] = next((m.id for m in reversed(messages) if m.type == "human"), None)
        messages = edits.as_made(messages)
        asked = transcript.up_to(messages, self.kept["task_id"])
        if first or asked:
            fresh = chat.state_from(self.setup, messages[:asked], self.config, nested=True)
            told = fresh.request.model_dump(include={"history", "attachments"})
            request = (fresh if first else self.state).request.model_copy(update=told | {"run_id": self.kept["run_id"]})
            self._apply({"task": fresh.task, "request": request})
        if first:
            self._apply({"request": (yield from dropped.begin(self.state.request, self.config))})
            yield from self._walk("recall", "plan", "record")
        self._take_edits()
        intake.require_checks(self.setup, self.state, self.live)
        if has_stopped(self.state) and self.kept.pop("shown", None):  # Another middleware sent the model back to work.
            self._apply({"attempts": [], "reflection": None, "grant": None})
        shared, spent = (yield from self._shared()), self.state.spent
        usage = sum((usage for usage, _ in shared.spent), spent.usage)
        seconds = spent.seconds + max((seconds for _, seconds in shared.spent), default=0)
        steps = steps_in(messages[asked:], transcript.read_call, self._steps())
        self._apply({"spent": spent.model_copy(update={"usage": usage, "seconds": seconds})})
        self._apply({"execution": Execution(steps=steps), "effects": shared.journal.once_calls})
        return shared.journal

    def _take_edits(self) -> None:
        messages, known = self.host["messages"], self.state.decisions
        made = edits.decisions_in(self.host, messages[transcript.up_to(messages, self.kept.get("task_id")) :])
        self._apply({"decisions": [*known, *(each for each in made if each not in known)]})

    def _shared(self) -> Job[Shared]:
        """It is missing after a pause or a crash, and then the journal is in the checkpointer."""
        if isinstance(shared := self.host.get(SHARED), Shared) and shared.journal.name == self.state.request.key:
            return shared
        return Shared((yield from Journal.of(self._run())))

    def _called(
        self, request: ModelRequest[Any], handler: Callable[..., Any], awaited: bool
    ) -> Job[tuple[ModelResponse[Any], Execution | None]]:
        """The model's reply, and the attempt that it ends, if it is not a call for tools."""
        run, reply = self._run(), ModelResponse[Any]([])
        watcher, marks = Watcher(run, "answer"), (self.kept["task_id"], self.kept.get("rejected_at"))
        try:
            changes = transcript.briefed(run, request.system_message, request.messages, *marks)
            reply = yield from asking.ask(watcher, request.override(**changes), handler, awaited=awaited)
            outcome: Any = {"messages": reply.result, "structured_response": reply.structured_response}
        except Exception as error:
            outcome = error
        self._offered = watcher.offered
        execution = execution_of(watcher, outcome, where="The model call failed")
        report_gaps(run, self._steps())
        cost = (run.usage - self.state.usage).total_tokens  # Tools' results stay, so a retry repeats only this call.
        self._apply(run.closed({"pending": self.state.pending.model_copy(update={"retry_tokens": cost})}))
        self.kept["structured"] = structured = reply.structured_response is not None
        answered = [message for message in reply.result if isinstance(message, ToolMessage)]  # Structured calls.
        usable = execution.flaw in ("", NOT_MADE) and not execution.error
        if usable and answered and not structured:
            return reply, execution.model_copy(update={"output": reply.result[0].text, "flaw": str(answered[0].text)})
        if usable and sum(len(getattr(message, "tool_calls", ())) for message in reply.result) > len(answered):
            result = [marked(m, NO_STEP) if isinstance(m, ToolMessage) else m for m in reply.result]
            return ModelResponse(result, reply.structured_response), None
        if usable and request.response_format is not None and not structured:
            return reply, execution.model_copy(update={"flaw": UNSTRUCTURED})
        if (bare := without_our_tags(run, execution, self._steps())).output is not execution.output:
            reply = ModelResponse([*reply.result[:-1], reply.result[-1].model_copy(update={"content": bare.output})])
        return reply, bare

    def _forgive_waits(self) -> None:
        """A call that was only made again costs no attempt once the work goes on, as with the client's own retries."""
        attempts, pending = self.state.attempts, self.state.pending
        waited = {*(attempt.strategy for attempt in attempts[1:]), pending.strategy} == {Strategy.WAIT}
        if waited and not any(attempt.text or required_failed(attempt.steps) for attempt in attempts):
            first = pending.model_copy(update={"strategy": Strategy.FIRST})
            self._apply({"attempts": [], "reflection": None, "pending": first})

    def _worked(self, execution: Execution, journal: Journal) -> None:
        self._apply(settled(execution.model_copy(update={"steps": self._steps()}), journal))

    def _reflect(self, reply: ModelResponse[Any]) -> Job[None]:
        if self._unanswered:  # A default limit begins to count here.
            spent, limits = {"tokens": self.state.usage.total_tokens, "seconds": self.state.spent.seconds}, self._limits
            raised = {name: getattr(self.setup.limits, name) + spent.get(name, 0) for name in self._defaults}
            self._apply({"request": self.state.request.model_copy(update={"limits": limits.model_copy(update=raised)})})
        number = len(self.state.attempts) + 1
        yield from self._walk("evaluate", "plan", "execute", "record")
        if reported(self.state.attempts).number == number:
            self.kept["best"] = {"messages": reply.result, "structured": reply.structured_response}

    def _closed(self) -> Job[ModelResponse[Any]]:
        """End the run, and give its best reply with the result on the last message."""
        update, result = yield from finish(self.setup, self.state, self.config, self.live)
        self._apply(update)
        if result.question is None:
            yield from dropped.end(self.state.request, self.config)
        if result.best and result.best.source == "ledger":  # No model's reply stands for its answer.
            self.kept["best"] = {"messages": [], "structured": result.output if self.kept.get("typed") else None}
        ours, best = chat.as_message(result, self.setup), self.kept["best"]
        whole = chat.has_answer(result)
        *before, last = best["messages"] if whole and best["messages"] else [ours]
        changes: Update = {
            "response_metadata": last.response_metadata | ours.response_metadata,
            "id": last.id or ours.id,
        }
        messages = [*before, last.model_copy(update=changes)]
        self.kept["shown"] = [message.id for message in messages if isinstance(message, AIMessage) or before]
        return ModelResponse(messages, best["structured"] if whole else None)

    def _extended(self, reply: ModelResponse[Any], journal: Journal) -> ExtendedModelResponse[Any]:
        return ExtendedModelResponse(reply, Command(update={STORED: self._stored(), SHARED: Shared(journal)}))

    def _stored(self) -> dict[str, Any]:
        return self.kept | {
            "state": self.state.model_dump(mode="json", exclude={"request": {"attachments", "history"}})
        }

    def _steps(self) -> list[Any]:
        return self.state.execution.steps if self.state.execution else []

    @property
    def _limits(self) -> Limits:
        return self.state.request.limits or self.setup.limits

    @property
    def _defaults(self) -> set[str]:
        return _UNBOUNDED.keys() - self.setup.limits.model_fields_set

    @property
    def _unanswered(self) -> bool:
        return not any(map(chat.is_whole, self.state.attempts))

    def _walk(self, first: str, *until: str) -> Job[None]:
        self._apply((yield from walk(self.setup, self.state, self.config, self.live, first, until=until)))

    def _run(self) -> Run:
        """A limit that the user did not set waits for the first answer: the agent worked without the middleware."""
        run = Run(self.setup, self.state, self.config, self.live)
        if self._unanswered:
            run.limits = run.limits.model_copy(update={name: _UNBOUNDED[name] for name in self._defaults})
        return run

    def _apply(self, update: Update) -> None:
        self.state = self.state.model_copy(update=update)


def _kind_of(error: Exception, tool: str, journal: Journal) -> str:
    """A later turn knows only this of a call. One that was abandoned at its time limit may still take effect."""
    if isinstance(error, TimeLimitError) and any(effect.tool == tool for effect in journal.unknown.values()):
        return IssueKind.UNKNOWN_OUTCOME
    return StepStatus.REFUSED if isinstance(error, GuardError) else failures.kind_of(error)


def has_last_word(host: Any) -> bool:
    """Whether the run has ended and nothing was added since."""
    kept, last = host.get(STORED) or {}, host["messages"][-1:]
    return any(METADATA_KEY in message.response_metadata and message.id in kept.get("shown", ()) for message in last)
