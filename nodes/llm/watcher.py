"""The model calls that the user's own executor, tools and checks make: metered, read, and kept out of streams."""

import contextvars
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM

from reflectory.nodes.llm import services
from reflectory.nodes.llm.meter import Sent, affordable, size_of
from reflectory.nodes.llm.replies import TRUNCATED, Reply
from reflectory.nodes.runtime.errors import BudgetError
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


class Watcher(BaseCallbackHandler):
    """`calls` holds each call's reply, or what it raised. `offered` has the tools that the calls were seen to send."""

    raise_error = True
    run_inline = True

    def __init__(self, run: Run, phase: str) -> None:
        self.run, self._phase = run, phase
        self._sent: dict[UUID, Sent] = {}
        self.calls: list[Reply | BaseException] = []
        self.offered: list[Any] = []

    @property
    def last(self) -> Reply | BaseException | None:
        return self.calls[-1] if self.calls else None

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, metadata: Any = None, **more: Any
    ) -> None:
        check_stop()
        prompt, about = [message for each in messages for message in each], metadata or {}
        if (size := size_of(prompt)) >= (left := self.run.tokens_left):
            raise BudgetError(
                f"a call needs about {size} tokens and {max(left, 0)} are left. Raise Limits(tokens=...)."
            )
        if isinstance(last := self.last, Reply) and last.flaw == TRUNCATED and _goes_on_from(prompt, last):
            self.calls[-1] = Reply(last.text)
        made = serialized or {}
        name = about.get("ls_model_name") or (made.get("id") or ["model"])[-1]
        settings = {**made.get("kwargs", {}), **(more.get("invocation_params") or {})}
        self.offered += filter(None, [settings.get("tools")])
        service = services.of_settings(about.get("ls_provider", ""), settings)
        endless = settings.get("require_finish_signal") is False
        affordable(self.run, name, service, size)
        self._sent[run_id] = Sent(self.run, self._phase, prompt, name, service, "" if endless else service.provider)

    def on_llm_start(self, serialized: Any, prompts: list[str], **more: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompt) for prompt in prompts]], **more)

    def on_llm_new_token(self, *args: Any, **more: Any) -> None:
        check_stop()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if sent := self._sent.pop(run_id, None):
            for first in (replies[0] for replies in response.generations if replies):
                plain = AIMessage(first.text, response_metadata=first.generation_info or {})
                self.calls.append(sent.answered(getattr(first, "message", plain)))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if sent := self._sent.pop(run_id, None):
            sent.failed(error)
            self.calls.append(error)

    def on_tool_start(self, *args: Any, **more: Any) -> None:
        check_stop()


def _goes_on_from(prompt: list[BaseMessage], cut: Reply) -> bool:
    """Whether the model is handed its cut reply to continue it, which makes that the first part of a whole one."""
    return bool(cut.text) and any(message.type == "ai" and message.text.endswith(cut.text) for message in prompt[-2:])
