"""Taking one run out of its thread, which may also hold a conversation or a later run that has not ended."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from reflectory.checkpoints.erasure import has_ended, requests_in
from reflectory.nodes.llm.messages import ANSWER_ID, stored
from reflectory.nodes.queue.settling import REPLIES
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.journal import NAMESPACE, ONCE
from reflectory.nodes.tools.traces import Trace, traces_in, traces_of
from reflectory.result import METADATA_KEY


def runs_in(checkpoints: Sequence[CheckpointTuple]) -> list[str]:
    """The ids of a thread's own runs, oldest first. A parent graph's thread has none."""
    run_ids = []
    for found in sorted((found for found in checkpoints if not _namespace(found)), key=_id):
        if requests := requests_in(found):  # A conversation names its earlier runs in their answers.
            answers = (str(each.id) for each in found.checkpoint["channel_values"].get("messages", ()))
            run_ids += [name.removeprefix(ANSWER_ID) for name in answers if name.startswith(ANSWER_ID)]
            run_ids += [request["run_id"] for request in requests]
    named = list(filter(None, run_ids))  # The latest run stays last, also if its id was used before.
    return [*dict.fromkeys(each for each in named if each != named[-1]), *named[-1:]]


def is_a_conversation(checkpoints: Sequence[CheckpointTuple]) -> bool:
    return any("messages" in found.checkpoint["channel_values"] for found in checkpoints if not _namespace(found))


def traces_of_turn(checkpoints: Sequence[CheckpointTuple], run_id: str) -> list[Trace]:
    """Those of a run's `once` calls: from its answer in the conversation or, if it has none yet, from its journal."""
    latest = _latest(checkpoints)
    if answers := [each for each in latest.checkpoint["channel_values"]["messages"] if each.id == ANSWER_ID + run_id]:
        return traces_in(map(stored, answers))
    journals = [found for found in checkpoints if _namespace(found).startswith(NAMESPACE + run_id)]
    written = [json.loads(text) for found in journals for _, _, text in found.pending_writes or ()]
    in_order = sorted(written, key=lambda each: each[1]["serial"])
    return traces_of({slot: Effect(**fields) for slot, fields in in_order if slot.startswith(ONCE)})


def is_open(checkpoints: Sequence[CheckpointTuple]) -> bool:
    """Whether the thread's latest run can still go on."""
    return not has_ended(_latest(checkpoints).checkpoint["channel_values"])


def rewrite(
    saver: "BaseCheckpointSaver[Any]",
    checkpoints: Sequence[CheckpointTuple],
    *,
    without: str | None = None,
    forgotten: Collection[str] = (),
) -> None:
    """Keep only the conversation and the open run. The caller holds the thread.

    The run `without` goes whole, and the answers lose their copies of the `forgotten` entries. A saver deletes only
    whole threads, so what is still needed is written again.
    """
    latest = _latest(checkpoints)
    current, values = runs_in(checkpoints)[-1], dict(latest.checkpoint["channel_values"])
    if without and "messages" in values:
        values["messages"] = _without_turn(values["messages"], without, is_last=current == without)
    if "messages" in values:
        values["messages"] = [_without_memories(each, forgotten) for each in values["messages"]]
    if current != without and not has_ended(values):
        kept = [_holding(latest, _with_history(values)), *_beside(checkpoints, current)]
    elif values.get("messages"):  # The scope stays, since it says whose conversation this is.
        owner = {"scope": next((each.get("scope") for each in requests_in(latest)), None), "run_id": ""}
        ended = {"messages": values["messages"], "request": owner, "stage": "record"}
        kept = [_holding(latest, ended)._replace(pending_writes=[])]
    else:
        kept = []
    saver.delete_thread(latest.config["configurable"]["thread_id"])
    for found in kept:
        _put(saver, found)


def _beside(checkpoints: Sequence[CheckpointTuple], run_id: str) -> list[CheckpointTuple]:
    """What an open run has in other namespaces: its inner graphs, the journals of those runs, and its replies."""
    began = min(_id(found) for found in checkpoints if run_id in runs_in([found]))
    inner = [found for found in checkpoints if _namespace(found) and _id(found) >= began]
    run_ids = {run_id, *(request["run_id"] for found in inner for request in requests_in(found))} - {""}
    journals = []
    for found in checkpoints:
        if _namespace(found) == NAMESPACE + REPLIES:
            own = [each for each in found.pending_writes or () if json.loads(each[2])[1]["result"]["run_id"] in run_ids]
            journals.append(found._replace(pending_writes=own))
        elif _namespace(found).startswith(tuple(NAMESPACE + each for each in run_ids)):
            journals.append(found)
    return inner + journals


def _without_turn(messages: Sequence[Any], run_id: str, *, is_last: bool) -> list[Any]:
    """A conversation without the run's task and all up to its answer. A run that has none yet is the last."""
    end = next((at for at, each in enumerate(messages, 1) if each.id == ANSWER_ID + run_id), len(messages) * is_last)
    start = max((at for at, each in enumerate(messages[:end]) if each.type == "human"), default=end)
    return [*messages[:start], *messages[end:]]


def _without_memories(message: Any, forgotten: Collection[str]) -> Any:
    if not (result := message.response_metadata.get(METADATA_KEY)):
        return message
    memories = [each for each in result.get("memories", ()) if each["id"] not in forgotten]
    metadata = message.response_metadata | {METADATA_KEY: result | {"memories": memories}}
    return message.model_copy(update={"response_metadata": metadata})


def _with_history(values: dict[str, Any]) -> dict[str, Any]:
    """An open run of a conversation has its own copy of the earlier turns."""
    if "messages" not in values:
        return values
    task = max((at for at, each in enumerate(values["messages"]) if each.type == "human"), default=0)
    return values | {"request": {**values["request"], "history": list(map(stored, values["messages"][:task]))}}


def _holding(found: CheckpointTuple, values: Mapping[str, Any]) -> CheckpointTuple:
    checkpoint: Any = {**found.checkpoint, "channel_values": dict(values)}
    return found._replace(checkpoint=checkpoint)


def _put(saver: "BaseCheckpointSaver[Any]", found: CheckpointTuple) -> None:
    place: Any = {"thread_id": found.config["configurable"]["thread_id"], "checkpoint_ns": _namespace(found)}
    config = saver.put({"configurable": place}, found.checkpoint, found.metadata, found.checkpoint["channel_versions"])
    by_task: dict[str, list[tuple[str, Any]]] = {}
    for task, channel, value in found.pending_writes or ():
        by_task.setdefault(task, []).append((channel, value))
    for task, writes in by_task.items():
        saver.put_writes(config, writes, task)


def _latest(checkpoints: Sequence[CheckpointTuple]) -> CheckpointTuple:
    return max((found for found in checkpoints if not _namespace(found)), key=_id)


def _namespace(found: CheckpointTuple) -> str:
    return str(found.config["configurable"].get("checkpoint_ns") or "")


def _id(found: CheckpointTuple) -> str:
    """LangGraph's ids sort by time. A journal's is fixed, and sorts before them all."""
    return found.checkpoint["id"]
