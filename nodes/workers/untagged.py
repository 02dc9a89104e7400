"""A call that a local model writes without its tags, and that the server passes on as text."""

import json
from dataclasses import replace

from langchain_core.messages import AIMessage

from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.runtime.run import Run


def untagged(run: Run, reply: Reply) -> Reply:
    """The reply as a call, if it is one. That is no answer."""
    if reply.calls_tools or not reply.text.lstrip().startswith('{"name"'):
        return reply
    try:
        call = json.loads(reply.text)
        if call.keys() != {"name", "arguments"} or call["name"] not in run.setup.tools:
            return reply
        message = AIMessage("", tool_calls=[{"name": call["name"], "args": call["arguments"], "id": None}])
    except (ValueError, TypeError):
        return reply
    return replace(reply, text="", calls_tools=True, message=message)
