"""The chat model that talks to the embedded server."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langchain_openai import ChatOpenAI


class LocalChat(ChatOpenAI):
    """`ChatOpenAI`, except that a tool chosen by name is the only one offered: llama.cpp ignores such a choice."""

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        bound: Any = super().bind_tools(tools, **options)
        choice = bound.kwargs.get("tool_choice")
        name = choice.get("function", {}).get("name") if isinstance(choice, dict) else None
        if chosen := [tool for tool in bound.kwargs["tools"] if name and tool.get("function", {}).get("name") == name]:
            bound.kwargs.update(tools=chosen, tool_choice="required")
        return bound  # type: ignore[no-any-return]
