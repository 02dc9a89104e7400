"""Tool calls as a kind of answer."""

from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool

from reflectory.ledger.answers import spelling
from reflectory.nodes.answers.kinds import Kind
from reflectory.nodes.answers.parts import parts_of
from reflectory.nodes.plans.arguments import as_read, by_name


class Calls(Kind):
    """A list of calls, each with `tool` and `args`, in any order. Two are the same if the tool would get the same."""

    def __init__(self, tools: Mapping[str, BaseTool]) -> None:
        self._tools = tools

    def parts(self, value: Any) -> Any:
        return sorted(map(self._call, value), key=spelling)

    def _call(self, call: Mapping[str, Any]) -> dict[str, Any]:
        tool, args = self._tools.get(call["tool"]), call["args"]
        if tool is not None and isinstance(args, Mapping):  # An executor's own tools are not known here.
            read, again, given = as_read(tool, args), as_read(tool, args), by_name(tool, args)
            # A default that is new at each call, such as an id, would make no two calls the same.
            args = {name: value for name, value in read.items() if name in given or value == again.get(name)}
        return {"tool": call["tool"], "args": parts_of(args)}
