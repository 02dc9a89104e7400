"""A model that follows a script, for tests."""

import json
import re
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Self

from langchain_core.exceptions import ModelError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import BaseModel, Field

from reflectory.ledger.errors import ReflectoryError
from reflectory.ledger.text import estimate

__all__ = ["ScriptExhaustedError", "ScriptedModel"]

_LOCK = threading.Lock()


class ScriptExhaustedError(ReflectoryError, ModelError):
    """A `ScriptedModel` was called once more than its script allows."""


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in order, keeps each request in `requests`, and raises when the script has run out.

    A reply is text; a dict, list or pydantic object, sent as JSON; an `AIMessage`, sent as it is; an exception, which
    is raised; or a function of the messages that returns one of these.
    """

    replies: list[Any] = Field(default_factory=list)
    requests: list[list[BaseMessage]] = Field(default_factory=list)

    def __init__(self, replies: Iterable[Any] = (), **options: Any) -> None:
        super().__init__(**options)
        self.replies = [replies] if isinstance(replies, str) else list(replies)

    @property
    def prompts(self) -> list[str]:
        """Each request as one text."""
        return ["\n\n".join(message.text for message in request) for request in self.requests]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        with _LOCK:
            self.requests.append(list(messages))
            number = len(self.requests)
        if number > len(self.replies):
            raise ScriptExhaustedError(f"The script has run out: it has {len(self.replies)} replies for call {number}.")
        reply = self.replies[number - 1]
        reply = reply(messages) if callable(reply) and not isinstance(reply, type) else reply
        if isinstance(reply, BaseException | type):
            raise reply
        if isinstance(reply, AIMessage):
            return reply.model_copy()
        text = reply.model_dump_json() if isinstance(reply, BaseModel) else reply
        text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
        read, written = sum(estimate(message.text) for message in messages), estimate(text)
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return AIMessage(text, usage_metadata=usage, response_metadata={"finish_reason": "stop"})

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return self._generate(messages)

    def _stream(self, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._next(messages)
        plain = isinstance(reply.content, str)
        for piece in re.findall(r"\S+\s*|\s+", reply.text) if plain else ():
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        rest = reply.model_dump(exclude={"content", "type", "id", "name"})
        yield ChatGenerationChunk(
            message=AIMessageChunk(content="" if plain else reply.content, chunk_position="last", **rest)
        )

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in self._stream(messages):
            yield chunk
