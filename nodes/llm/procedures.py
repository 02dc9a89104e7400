"""The rules of procedures: what a run teaches, when that applies to another task, and where a run stopped short."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from reflectory.ledger.learning.recall import Procedure
from reflectory.ledger.terms import FILLERS, terms
from reflectory.ledger.text import clip
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.llm.messages import split_output
from reflectory.nodes.values import as_json, as_text

Calls = Sequence[Mapping[str, Any]]
APPLIES = 0.6
_QUOTED = re.compile(r"""(?<!\w)(['"‘“]).{1,1000}?['"’”](?!\w)""", re.DOTALL)
_FILLERS = FILLERS - {"reply", "answer", "write", "show", "give"} | {"get", "thank"}  # Here a verb says what to do.
_MOST_TAUGHT = 50
_RESULT_CHARS = 16_000
"""A routine learns its rule from the records that were passed over too, so a result is kept whole up to this."""

_TEXT_CHARS = 60
_SHOWN_IN_A_ROW = 3


def taught_by(steps: Sequence[StepResult]) -> list[dict[str, Any]] | None:
    """A run's calls, as the ledger keeps them. One that a person declined leaves a procedure with a hole: none."""
    if any(step.status is StepStatus.DECLINED for step in steps):
        return None
    made = [step for step in steps if step.tool and step.ok and isinstance(step.args, dict)]
    made = made if len(made) <= _MOST_TAUGHT else [*made[: _MOST_TAUGHT - 10], *made[-10:]]
    calls = [{"tool": step.tool, "args": as_json(step.args), "result": split_output(step.output)[0]} for step in made]
    return [
        call | {"result": clip(_abridged(calls, at), _RESULT_CHARS)} if len(call["result"]) > _RESULT_CHARS else call
        for at, call in enumerate(calls)
    ]


def applicable(task: str, candidates: Sequence[Procedure], tools: Collection[str]) -> Procedure | None:
    """The procedure for the same kind of task, if there is one. One for another kind does harm.

    One whose search found nothing never got to the work, so it comes last.
    """
    fitting = [(score, each) for each in candidates if (score := fit(task, each, candidates, tools)) >= APPLIES]
    ranked = sorted(fitting, key=lambda pair: (_found_nothing(pair[1].calls), -pair[0]))
    return ranked[0][1] if ranked else None


def fit(task: str, example: Procedure, others: Sequence[Procedure], tools: Collection[str]) -> float:
    """From 0 to 1, how far two tasks share their wording: the words that are not values for a call.

    A word that names a tool decides. "Cancel Ann's order" is no case of "Refund Ann's order", whatever they share.
    """
    asked, said, wording = _words(task), _words(example.task), _wording(example)
    used = _named(call["tool"] for call in example.calls)
    action = _named(call["tool"] for call in example.calls[-1:]) - _named(
        set(tools) - {c["tool"] for c in example.calls[-1:]}
    )
    rivals = _named(tools) - used - said
    if not asked & action and (wording & action or asked & rivals):
        return 0.0
    extra = asked - said - used
    known = extra & set().union(*map(_wording, others))  # They set other procedures apart from this one.
    unexplained = max(len(extra - known) - len(said - wording - asked), 0)
    agreed = len(asked & wording) + len(asked & action - wording) + len(asked & said - wording) / 10
    return (
        agreed / (agreed + len(wording - asked) + len(known) + unexplained / 2)
        if agreed
        else float(task == example.task)
    )


def _found_nothing(calls: Calls) -> bool:
    return bool(calls) and _parsed(calls[-1].get("result")) in ([], {})


def _words(text: str) -> set[str]:
    return {term for term in terms(_QUOTED.sub(" ", text[:4000])) - _FILLERS if not term.isdigit()}


def _wording(example: Procedure) -> set[str]:
    return _words(example.task) - terms(" ".join(_leaves([call["args"] for call in example.calls])))


def _named(tools: Iterable[str]) -> set[str]:
    return set(terms(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(tools)))) - _FILLERS


def shown(calls: Calls) -> list[dict[str, Any]]:
    """The calls with short results, and without the tail of a long row of calls to one tool."""
    kept = [
        call
        for at, call in enumerate(calls)
        if at < _SHOWN_IN_A_ROW or any(each["tool"] != call["tool"] for each in calls[at - _SHOWN_IN_A_ROW : at])
    ]
    return [{**call, "result": clip(_abridged(kept, at), 1000)} for at, call in enumerate(kept)]


def next_call(calls: Calls, steps: Sequence[StepResult]) -> Mapping[str, Any] | None:
    """The example's call that a run with these steps has stopped short of.

    The run may take another way to the example's last tool. A search that found nothing is reason enough to stop.
    """
    tried = [step for step in steps if step.tool and not step.failed]
    if not calls or any(step.tool == calls[-1]["tool"] for step in tried):
        return None
    if tried and tried[-1].ok and _parsed(tried[-1].output) in ([], {}):
        return None
    left = list(calls)
    for step in tried:
        if same := next((call for call in left if call["tool"] == step.tool), None):
            left.remove(same)
    return left[0]


def _abridged(calls: Calls, at: int) -> str:
    """Of a list, the records that later calls draw on and one that they do not, which shows that there was a choice."""
    if "result" not in calls[at]:
        return "(not recorded)"
    if not (isinstance(items := _parsed(calls[at]["result"]), list) and items):
        return as_text(calls[at]["result"])
    wanted = set(_leaves([call["args"] for call in calls[at + 1 :]]))
    common = set.intersection(*(set(_leaves(item)) for item in items)) if items[1:] else set()
    used = [index for index, item in enumerate(items) if (set(_leaves(item)) - common) & wanted]
    other = [index for index in range(len(items)) if index not in used][:1]
    return as_text([_short(items[index], wanted) for index in sorted(used[:_SHOWN_IN_A_ROW] + other)])


def _short(item: Any, wanted: set[str]) -> Any:
    if isinstance(item, dict):
        return {name: _short(value, wanted) for name, value in item.items()}
    long = isinstance(item, str) and len(item) > _TEXT_CHARS and item not in wanted
    return item[:_TEXT_CHARS] + "…" if long else item


def _parsed(result: Any) -> Any:
    try:
        return json.loads(result) if isinstance(result, str) else as_json(result)
    except (ValueError, RecursionError):
        return result


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield as_text(value)
