"""The one way to call a tool."""

import asyncio
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from reflectory.nodes.attempts.records import IssueKind, StepResult
from reflectory.nodes.llm.messages import is_of_an_edit
from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.llm.watcher import WATCHER, Watcher
from reflectory.nodes.options.limits import MAX_TOOL_ITEMS
from reflectory.nodes.plans.plan import Step
from reflectory.nodes.runtime import tracing
from reflectory.nodes.runtime.errors import RefusedCallError, ReplyError, UnsoundCallError
from reflectory.nodes.runtime.jobs import Call, Job, check_stop
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.contents import is_only_data
from reflectory.nodes.tools.journal import JOURNAL, Journal
from reflectory.nodes.tools.read_only import says_read_only
from reflectory.nodes.tools.results import Begun, call_of, marked, read_result, standing, steps_in

# LangChain answers a call that it does not make with an error, and only the words say why.
_NO_FAILURE = re.compile(r"Error: .* is not a valid tool")
_OVER_THE_LIMIT = re.compile(r"Tool call limit exceeded|Execution stopped before this tool call")
UNHELD = (
    "An executor makes its own calls, so max_error could not hold back one of {!r}. Give the tools to the Agent, or "
    "give create_agent a ReflectionMiddleware(max_error=...). Wrap a LangChain tool that only looks things up in "
    'read_only. To bound only the answer, give max_error={{"answer": ...}}.'
)


def admit(run: Run, tool: str) -> None:
    """Raise `RefusedCallError` unless this call may be made."""
    check_stop()
    if not run.setup.policy.allows(tool):
        raise RefusedCallError(f"the policy does not allow the tool {tool!r}")


@tracing.in_tool
def call_tool(watcher: Watcher, tool: str, call: Call, journal: Journal) -> Job[Any]:
    """Make the call if it is admitted: within the time limit, under the journal, and with its model calls counted."""
    admit(run := watcher.run, tool)
    scope: Any = [(JOURNAL, journal), (WATCHER, watcher)]
    output = yield dataclasses.replace(call, seconds=run.time_for("tool"), scope=scope)
    if isinstance(output, Iterator):  # A generator does its work as it is read, and can be read only once.
        output = yield Call(functools.partial(_read_out, output), seconds=run.time_for("tool"), scope=scope)
    return output


def _read_out(items: Iterator[Any]) -> list[Any]:
    read = list(itertools.islice(items, MAX_TOOL_ITEMS + 1))
    if len(read) > MAX_TOOL_ITEMS:
        raise ReplyError(f"it yielded more than the limit of {MAX_TOOL_ITEMS:,} items")
    return read


class StepWatcher(Watcher):
    """For code that makes its own tool calls: each outermost one is admitted, and read as a step."""

    def __init__(self, run: Run, phase: str, earlier: Sequence[StepResult] = ()) -> None:
        super().__init__(run, phase)
        self._inside_tools: set[UUID | None] = set()
        self._open: dict[UUID, Begun] = {}
        self._numbers = itertools.count(len(earlier) + 1)
        self._latest: dict[object, StepResult] = {call_of(step): step for step in earlier}
        self.steps = list(earlier)
        self.look_ups: set[str] | None = None
        """Where no call can be weighed: the tools that may be called, beside those that say they are read-only."""

    @property
    def standing(self) -> list[StepResult]:
        return standing([[step] for step in self.steps])

    def hear(self, messages: Sequence[BaseMessage]) -> None:
        """Take up what only a chat shows: a call that was refused or declined, or one beside a success."""
        asked = max((index for index, message in enumerate(messages) if message.type == "human"), default=0)
        if failed := [step for step in steps_in(messages[asked:], self._read) if not step.ok]:
            known = {call_of(step) for step in self.standing if not step.ok}
            self.steps += [step for step in failed if call_of(step) not in known]

    def abandon(self, error: Exception) -> None:
        """End the calls that are under way as failed, so that they are among the steps."""
        for run_id in list(self._open):
            self.on_tool_error(error, run_id=run_id)

    def _read(self, step: Step, message: ToolMessage) -> StepResult | None:
        """A call that was seen to fail has failed, whatever a middleware told the model."""
        if (seen := self._latest.get(call_of(step))) and not seen.ok:
            return seen
        if is_of_an_edit(message) and any(each.call_id == step.call_id for each in self.steps):
            return None  # The model's call was not made, and the one that was has its step.
        if message.status == "error" and _NO_FAILURE.match(message.text):
            return None
        final = _OVER_THE_LIMIT.match(message.text)
        return read_result(step, marked(message, IssueKind.PERMANENT_ERROR) if final else message)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **more: Any) -> None:
        for chat in () if more.get("parent_run_id") in self._inside_tools else messages:
            self.hear(chat)
            for result in filter(is_only_data, chat):
                what = f"{result.name} returned only structuredContent, which LangChain does not send to a model"
                self.run.report_cut(f"{what}. Give the tool to Agent(tools=...)", unseen=True)
        super().on_chat_model_start(serialized, messages, **more)

    def on_chain_start(self, *args: Any, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> None:
        if parent_run_id in self._inside_tools:
            self._inside_tools.add(run_id)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        check_stop()
        self._inside_tools.add(run_id)
        if parent_run_id in self._inside_tools:
            return
        if isinstance(last := self.last, Reply) and last.calls_tools and not last.is_whole:
            raise UnsoundCallError(last.flaw or str(last.error))
        name = more.get("name") or (serialized or {}).get("name") or "tool"
        args = {"input": input_str} if more.get("inputs") is None else more["inputs"]
        step = Step(id=f"s{next(self._numbers)}", tool=name, args=args, call_id=more.get("tool_call_id") or "")
        self._open[run_id] = Begun(self.run, step)
        try:
            if not (self.look_ups is None or name in self.look_ups or says_read_only(more.get("metadata"))):
                raise RefusedCallError(UNHELD.format(name))
            self.admit(step, run_id)
        except Exception as refusal:
            self.on_tool_end(refusal, run_id=run_id)
            raise

    def admit(self, step: Step, run_id: UUID) -> None:
        """Raise unless the call that begins may be made."""
        admit(self.run, str(step.tool))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if begun := self._open.pop(run_id, None):
            self._latest[call_of(begun.step)] = result = begun.ended(output)
            self.steps.append(result)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, asyncio.CancelledError):  # This is how an async call meets a time limit.
            error = TimeoutError("the call was cancelled before it ended")
        if not isinstance(error, GraphBubbleUp):
            self.on_tool_end(error, run_id=run_id)
