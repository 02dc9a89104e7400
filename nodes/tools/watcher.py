"""The calls that the user's own executor, tools and checks make: counted, noted as steps, and kept out of streams."""

import contextvars
import itertools
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.data.attempts import Issue, StepResult, StepStatus
from reflectory.nodes.data.errors import BudgetError, RefusedCallError
from reflectory.nodes.data.events import StepFinished, StepStarted
from reflectory.nodes.data.plans import Step
from reflectory.nodes.llm import failures
from reflectory.nodes.llm.call import size_of
from reflectory.nodes.runtime.jobs import Call, Job, adrive, check_stop, drive
from reflectory.nodes.runtime.run import Run

# LangChain attaches this variable's handler to every call made in its context, so users need pass no config on.
WATCHER: contextvars.ContextVar["Watcher | None"] = contextvars.ContextVar("reflectory_watcher", default=None)
register_configure_hook(WATCHER, inheritable=True)


def unheard(config: RunnableConfig) -> tuple[Any, Any]:
    """For a call's `scope`: no token of a model that it calls reaches a parent's message stream."""
    return var_child_runnable_config, {**config, "tags": [*config.get("tags", ()), TAG_NOSTREAM]}


def quietly(job: Job[Any], config: RunnableConfig) -> Call:
    return Call(lambda: drive(job), lambda: adrive(job), scope=[unheard(config)])


def standing(calls: Sequence[StepResult]) -> list[StepResult]:
    """Tool calls, without the failures that the worker itself made good by calling that tool again."""
    last_success = {step.tool: index for index, step in enumerate(calls) if step.ok}
    return [step for index, step in enumerate(calls) if step.ok or last_success.get(step.tool, -1) < index]


class Watcher(BaseCallbackHandler):
    """With `steps=True`, each outermost tool call becomes a step."""

    raise_error = True
    run_inline = True

    def __init__(self, run: Run, phase: str, *, steps: bool = False) -> None:
        self._run, self._phase, self._takes_steps = run, phase, steps
        self._prompts: dict[UUID, int] = {}
        self._inside_tools: set[UUID | None] = set()
        self._open: dict[UUID, tuple[Step, float]] = {}
        self._finished: list[StepResult] = []
        self._numbers = itertools.count(1)

    @property
    def steps(self) -> list[StepResult]:
        return standing(list(self._finished))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **_: Any
    ) -> None:
        self._admit(run_id, sum(map(size_of, messages)))

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **_: Any) -> None:
        self._admit(run_id, sum(map(estimate, prompts)))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        size = self._prompts.pop(run_id, 0)
        for generation in (replies[0] for replies in response.generations if replies):
            if usage := getattr(getattr(generation, "message", None), "usage_metadata", None):
                self._run.charge(self._phase, usage["input_tokens"], usage["output_tokens"])
            else:
                self._run.charge(self._phase, size, estimate(generation.text), estimated=True)

    def on_chain_start(self, *args: Any, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> None:
        if parent_run_id in self._inside_tools:
            self._inside_tools.add(run_id)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        check_stop()
        if not self._takes_steps:
            return
        outermost = parent_run_id not in self._inside_tools
        self._inside_tools.add(run_id)
        if outermost:
            name = more.get("name") or (serialized or {}).get("name") or "tool"
            step = Step(id=f"s{next(self._numbers)}", tool=name, args=more.get("inputs") or {"input": input_str})
            self._open[run_id] = step, self._run.seconds
            if not self._run.setup.policy.allows(name):
                refusal = RefusedCallError(f"the policy does not allow the tool {name!r}")
                self.on_tool_error(refusal, run_id=run_id)
                raise refusal
            self._run.emit(StepStarted(step))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if isinstance(output, ToolMessage) and output.status == "error":
            text = clip(str(output.text), 2000)
            self._close(run_id, None, Issue(kind=failures.kind_of_text(text), message=f"{output.name}: {text}"))
        else:
            self._close(run_id, output.content if isinstance(output, ToolMessage) else output, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._open and not isinstance(error, GraphBubbleUp):
            self._close(run_id, None, failures.issue_from(error, self._open[run_id][0].tool or "tool"))

    def _close(self, run_id: UUID, output: Any, error: Issue | None) -> None:
        if run_id in self._open:
            step, began = self._open.pop(run_id)
            status = StepStatus.FAILED if error else StepStatus.SUCCEEDED
            fields: dict[str, Any] = {
                "id": step.id,
                "tool": step.tool,
                "args": step.args,
                "seconds": self._run.seconds - began,
            }
            self._finished.append(result := StepResult(status=status, output=output, error=error, **fields))
            self._run.emit(StepFinished(result))

    def _admit(self, run_id: UUID, size: int) -> None:
        check_stop()
        if size >= (left := self._run.tokens_left):
            raise BudgetError(
                f"a call needs about {size} tokens and {max(left, 0)} are left. Raise Limits(tokens=...)."
            )
        self._prompts[run_id] = size
