"""What a run's answer may rest on, and whose metadata a passage of it has."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage

from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.grounding.passages import Source
from reflectory.nodes.llm import messages, sources
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_json


class Evidence(NamedTuple):
    """One source. A tool's result may hold several `documents`, each as JSON."""

    text: str
    metadata: dict[str, Any]
    documents: Sequence[dict[str, Any]] = ()

    def metadata_of(self, quote: str) -> dict[str, Any]:
        holders = (each for each in self.documents if Source(each["page_content"]).says(quote))
        return self.metadata | dict(next(holders, {}).get("metadata") or {})


_NONE = Evidence("", {})


def to_rest_on(run: Run, steps: Sequence[StepResult]) -> list[Evidence]:
    """What a model said keeps its number, and is empty."""
    about = itertools.chain(run.state.request.metadata, itertools.repeat(dict[str, Any]()))
    given = [_NONE if own is None else Evidence(text, own) for text, own in zip(run.state.context, about, strict=False)]
    results = [_of_a_step(step) if step.tool else _NONE for step in sources.results_in(steps)]
    earlier = [each for each in sources.history_of(run) if isinstance(each, ToolMessage) and each.status != "error"]
    return [*given, *results, *(Evidence(m.text, {"tool": m.name}, _documents_in(m.artifact)) for m in earlier)]


def _of_a_step(step: StepResult) -> Evidence:
    if returned := _documents_in(step.output):
        return Evidence("\n\n".join(each["page_content"] for each in returned), {"tool": step.tool}, returned)
    return Evidence(messages.split_output(step.output)[0], {"tool": step.tool}, _documents_in(step.artifact))


def _documents_in(value: Any) -> list[dict[str, Any]]:
    """Those of a search, each perhaps with its score. There are none if the value holds anything else."""
    plain = as_json(value)
    items = [
        each[0] if isinstance(each, list) and each else each for each in (plain if isinstance(plain, list) else [plain])
    ]
    are_documents = all(
        isinstance(each, dict) and each.get("type") == "Document" and "page_content" in each for each in items
    )
    return items if are_documents else []
