"""The value that a tool message stands for. An MCP server sends one as blocks of text, as structured data, or both."""

import base64
import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from reflectory.nodes.llm.messages import is_attachment
from reflectory.nodes.values import as_text

_TEXT_KEYS = {"type", "text", "id", "annotations", "extras", "index"}
_MCP_BLOCKS = ("text", "image", "audio", "resource", "resource_link")
_NOTHING = object()


def value_of(message: ToolMessage) -> Any:
    """If the text says something that the structured data does not, or the reverse, the value is a list of both."""
    content, artifact = message.content, message.artifact
    data = artifact.get("structured_content") if isinstance(artifact, Mapping) else None
    if data is not None and isinstance(content, str):  # As `once` finds it in an earlier turn.
        content = [{"type": "text", "text": content}]
    if not (isinstance(content, list) and all(_is_text(block) or is_attachment(block) for block in content)):
        return content
    parts = [_readable(block) for block in content]
    value = _structured(data, parts) if isinstance(data, Mapping) else _NOTHING
    if value is not _NOTHING and _restates(parts, value, loosely=value is not data):
        return value
    values = [_parsed(part) if isinstance(part, str) and part.startswith(("{", "[")) else part for part in parts]
    values += [] if value is _NOTHING else [value]
    return values[0] if len(values) == 1 else values


def is_only_data(message: BaseMessage) -> bool:
    """Whether all of a result is in its structured data, which LangChain sends to no model."""
    return isinstance(message, ToolMessage) and message.content == [] and value_of(message) not in ([], None)


def readable(message: ToolMessage) -> ToolMessage:
    """A result that LangChain wrote, with text for what no model could read: data alone, a link, or a text as bytes.

    Data is never added beside a text, from which another middleware may have taken something out.
    """
    if is_only_data(message):
        return message.model_copy(update={"content": [{"type": "text", "text": as_text(value_of(message))}]})
    if isinstance(message.content, str):
        return message
    blocks = []
    for block in message.content:
        text = _readable(block) if is_attachment(block) else None
        blocks.append({"type": "text", "text": text} if isinstance(text, str) else block)
    return message if blocks == message.content else message.model_copy(update={"content": blocks})


def _is_text(block: Any) -> bool:
    is_typed = isinstance(block, dict) and block.get("type") == "text"
    return is_typed and isinstance(block.get("text"), str) and block.keys() <= _TEXT_KEYS


def _readable(block: Any) -> Any:
    """A block's text, or the block itself if it holds an image or a file."""
    if block["type"] == "text":
        return block["text"]
    kind = block.get("mime_type") or ""
    # This is how LangChain's adapter writes a `resource_link`. Only its own server can open one, and no provider.
    if "url" in block and "id" in block and (block["type"] == "file" or kind):
        return block["url"]
    if "base64" in block and (kind.startswith("text/") or kind.endswith(("json", "xml"))):
        with contextlib.suppress(ValueError):
            return base64.b64decode(block["base64"]).decode()
    return block


def _structured(data: Mapping[str, Any], parts: Sequence[Any]) -> Any:
    """Structured data has to be an object, so MCP's own servers put any other value under "result"."""
    is_the_object = _restates(parts, data, loosely=False) and bool(parts or _items(data.get("result")))
    value = data["result"] if data.keys() == {"result"} and not is_the_object else data
    items = _items(value)
    # A tool that returns blocks gets them a second time as its data, images and all.
    is_echo = len(items) == len(parts) > 0 and all(map(_is_mcp_block, items))
    return _NOTHING if is_echo else value


def _is_mcp_block(item: Any) -> bool:
    is_typed = isinstance(item, Mapping) and item.get("type") in _MCP_BLOCKS
    return is_typed and "annotations" in item


def _restates(parts: Sequence[Any], value: Any, *, loosely: bool) -> bool:
    """Whether the parts add nothing to the value. A list may come as one text, or as a text for each item.

    A server fills in its schema's defaults in the data alone. `loosely`, it may also have left out unknown keys.
    """

    def agree(part: Any, item: Any) -> bool:
        said = _parsed(part) if isinstance(part, str) else part
        if isinstance(part, str) and isinstance(said, dict) and isinstance(item, Mapping):
            return loosely or all(name in item and item[name] == each for name, each in said.items())
        return bool(item in (part, said))

    if not parts or (len(parts) == 1 and agree(parts[0], value)):
        return True
    return len(items := _items(value)) == len(parts) and all(map(agree, parts, items))


def _items(value: Any) -> list[Any]:
    """What a server makes one block of each: lists are flattened, and None gets no block."""
    if isinstance(value, list):
        return [item for each in value for item in _items(each)]
    return [] if value is None else [value]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
