"""A routine's short questions to the model. None of them shows it the tools."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.parsing import json_object
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run

_LONGEST_FIELD = 200


def ask(run: Run, question: str, schema: dict[str, Any]) -> Job[dict[str, Any]]:
    """The model's JSON. A reply that is cut or is none says nothing, and the routine then does not go on."""
    said: list[BaseMessage] = [HumanMessage(question)]
    reply = yield from call_model(run, run.model, lambda room: said, phase="routine", schema=schema)
    try:
        return {} if reply.flaw else json_object(reply.text)
    except ValueError:
        return {}


def object_of(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def shown(record: Mapping[str, Any]) -> str:
    short = {name: value[:_LONGEST_FIELD] if isinstance(value, str) else value for name, value in record.items()}
    return json.dumps(short, ensure_ascii=False)
