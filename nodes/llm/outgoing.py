"""Tools, their calls and their results, in the form that a provider's API takes."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from reflectory.nodes.llm.messages import Block, attachments_in, content_of
from reflectory.nodes.plans.aliases import alias_of


def tools_for(offered: Sequence[BaseTool], known: Collection[str]) -> list[BaseTool]:
    """`known` names all of the agent's tools."""
    return [_named(tool, known) for tool in offered]


def messages_for(chat: Any, messages: Sequence[BaseMessage], known: Collection[str]) -> list[BaseMessage]:
    """Each message depends only on those before it, so a prompt that grows at its end still does."""
    renamed = [_named(each, known) if each.type == "tool" else _with_aliases(each, known) for each in messages]
    return with_attachments_placed(chat, renamed)


def with_attachments_placed(chat: Any, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages, with the images and files of tools' results where this model's API takes them."""
    sent: list[BaseMessage] = []
    for are_results, group in itertools.groupby(messages, lambda message: message.type == "tool"):
        together = list(group)
        sent += _results_for(chat, together) if are_results else together
    return sent


def _named(holder: Any, known: Collection[str]) -> Any:
    alias = holder.name and alias_of(holder.name, known)
    return holder if alias == holder.name else holder.model_copy(update={"name": alias})


def _with_aliases(message: BaseMessage, known: Collection[str]) -> BaseMessage:
    if not isinstance(message, AIMessage):
        return message
    calls = [{**call, "name": alias_of(call["name"], known)} for call in message.tool_calls]
    return message if calls == message.tool_calls else message.model_copy(update={"tool_calls": calls})


def _results_for(chat: Any, results: list[BaseMessage]) -> list[BaseMessage]:
    """In OpenAI's chat API a result is only text, and nothing may come between the results of one reply.

    So their images and files follow the last of them, in a message of the user's.
    """
    if not any(attachments_in(result.content) for result in results) or not _uses_openai_chat(chat):
        return results
    texts: list[BaseMessage] = []
    moved: list[Block] = []
    for result in results:
        blocks = attachments_in(result.content)
        links = [block for block in blocks if block.get("type") == "file" and "url" in block]  # It fetches no file.
        text = "\n".join([result.text, *(block["url"] for block in links)])
        texts.append(result.model_copy(update={"content": text.strip() or "(see the next message)"}))
        if shown := [block for block in blocks if block not in links]:
            moved += content_of(f"The call {getattr(result, 'tool_call_id', '')} of {result.name} returned:", shown)
    return [*texts, HumanMessage(list(moved))] if moved else texts


def _uses_openai_chat(chat: Any) -> bool:
    """The clients of Azure, DeepSeek and xAI are built on OpenAI's, and those of Groq and OpenRouter speak its API."""
    kinds = {kind.__name__ for kind in type(chat).__mro__}
    return bool(kinds & {"BaseChatOpenAI", "ChatGroq", "ChatOpenRouter"}) and not getattr(chat, "use_responses_api", 0)
