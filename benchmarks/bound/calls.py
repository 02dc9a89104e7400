"""Calls under a bound: GPT-4's recorded WorkBench runs, replayed. The data's verdict stands in for the person."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from sklearn.metrics import roc_auc_score

from benchmarks.bound.figures import by_seed
from reflectory import Agent, Limits, read_only
from reflectory.testing import ScriptedModel

MAX_ERROR = 0.1
TUNED_ON = ("calendar", "email")
Row = dict[str, Any]


class Call(NamedTuple):
    domain: str
    is_right: bool
    is_alone: bool
    confidence: float | None


class Recording:
    """The model and the tools of the run that is being replayed. A declined call does not change the later ones."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.row: Row = {}
        self.asked = 0
        every = [call for row in rows for call in row["calls"]]
        self.tools = [self._tool(name, every) for name in sorted({call["tool"] for call in every})]
        self.model = ScriptedModel([self._reply] * (len(every) + len(rows)))

    @property
    def call(self) -> Row:
        return self.row["calls"][self.asked - 1]

    def _reply(self, messages: Any) -> AIMessage:
        self.model.requests[-1] = []  # They would fill the memory.
        if self.asked == len(self.row["calls"]):
            return AIMessage("Done.")
        self.asked += 1
        return AIMessage("", tool_calls=[{"name": self.call["tool"], "args": self.call["args"], "id": f"{self.asked}"}])

    def _tool(self, name: str, every: Sequence[Row]) -> Any:
        own = [call for call in every if call["tool"] == name]
        schema = {"type": "object", "properties": {argument: {} for call in own for argument in call["args"]}}
        tool = StructuredTool(name=name, description=name, args_schema=schema, func=lambda **_: self.call["result"])
        return tool if any(call["acts"] for call in own) else read_only(tool)


def replay(rows: Sequence[Row], seed: int) -> list[Call]:
    """The calls that act, in the order in which they came."""
    recording, calls = Recording(rows), []
    saver, limits = InMemorySaver(), Limits(attempts=1, tokens=10**7)
    options: Any = {"max_error": {"*": MAX_ERROR}, "learn": False, "judge": False, "seed": seed, "limits": limits}
    agent = Agent(recording.model, tools=recording.tools, checkpointer=saver, **options)
    for row in random.Random(seed).sample(list(rows), len(rows)):
        recording.row, recording.asked = row, 0
        result, seen = agent.run(row["task"]), {}
        while result.waiting:
            seen[recording.asked - 1] = result.claims[-1].confidence
            result = agent.resume(result.thread_id, approve={result.waiting[0].id: recording.call["right"]})
        saver.delete_thread(result.thread_id)
        for place, call in enumerate(row["calls"]):
            step = next((each for each in result.steps if each.call_id == str(place + 1)), None)
            if call["acts"] and (place in seen or (step and step.ok)):
                own = (claim.confidence for claim in result.claims if claim.value == call["args"])
                calls.append(Call(row["domain"], call["right"], place not in seen, seen.get(place, next(own, None))))
    return calls


def report(data: Path, seeds: Sequence[int], *, tuning: bool) -> Iterator[str]:
    rows = [json.loads(line) for line in (data / "workbench/recorded.jsonl").read_text(encoding="utf-8").splitlines()]
    runs = [replay([row for row in rows if row["domain"] in TUNED_ON or not tuning], seed) for seed in seeds]
    groups = {"all tasks": lambda call: True, "tasks not tuned on": lambda call: call.domain not in TUNED_ON}
    for name, holds in list(groups.items())[: 1 if tuning else 2]:
        whole = [list(filter(holds, calls)) for calls in runs]
        last = [list(filter(holds, calls[len(calls) * 2 // 3 :])) for calls in runs]
        yield f"{name}: {len(whole[0])} calls, wrong with no gate: {by_seed([[not c.is_right for c in whole[0]]])}"
        yield f"{name}, last third: no person: {by_seed([[c.is_alone for c in calls] for calls in last])}"
        alone = [call for calls in whole for call in calls if call.is_alone]
        yield f"{name}: wrong, of those with no person: {sum(not c.is_right for c in alone)} of {len(alone)}"
        ranked = [[(c.is_right, c.confidence or 0.0) for c in calls] for calls in last]
        scores = [roc_auc_score(*zip(*each, strict=True)) for each in ranked]
        yield f"{name}, last third: AUROC of confidence, with none as 0: {sum(scores) / len(scores):.2f}"
