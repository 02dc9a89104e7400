"""What a run that reads a document is reminded of: people's corrections, and whole examples while those pay."""

import json
import math
from collections.abc import Sequence
from typing import Any

from reflectory.ledger.digests import digest
from reflectory.ledger.fields.keys import is_empty
from reflectory.ledger.fields.quoting import Sources
from reflectory.ledger.fields.teaching import Correction, cut_between
from reflectory.ledger.index import Tally
from reflectory.ledger.learning.recall import Corrected, Memory
from reflectory.ledger.text import estimate
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.llm import briefing
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Recalled
from reflectory.nodes.values import as_text

SHOWN, WITHHELD = "shown", "withheld"
_SHARE, _LEAST_TOKENS = 0.35, 150
"""What is recalled may add this share to the prompt, or so many tokens if that is more."""

_ALIKE = 0.45
"""The similarity from which two documents are of one kind, as two invoices of one supplier are."""

_ENOUGH, _TRY = 10, 0.1


def reminders(
    run: Run, examples: Sequence[Memory], corrected: Sequence[Corrected], most_tokens: int
) -> tuple[list[Recalled], str | None]:
    """With whether examples are shown or withheld, if there are any. Call it through `run.on_ledger`.

    The nearest example may pass the usual room if it was taught, since that is what somebody taught it for.
    """
    own = estimate("\n".join([briefing.system_text(run), *run.state.context, run.state.task]))
    room = min(max(int(_SHARE * own), _LEAST_TOKENS), most_tokens)
    corrections = _corrections(run, corrected, room)
    room -= sum(estimate(each.text) for each in corrections)
    fitting: list[Recalled] = []
    for each in examples:
        answer = _as_a_reply(run, each.text)
        size = estimate(each.task) + estimate(answer or "")
        if answer and (size <= room or (each.is_taught and not fitting and size <= run.limits.tokens // 10)):
            room -= size
            fitting.append(
                Recalled(id=each.id, kind="example", task=each.task, text=answer, similarity=each.similarity)
            )
    if not fitting:
        return corrections, None
    owner: dict[str, Any] = {"name": run.setup.name, "scope": run.state.request.scope}
    tallies = run.setup.ledger.examples_record(**owner, version=run.agent_version)
    chance = chance_of_showing(tallies.get(SHOWN, (0, 0, 0)), tallies.get(WITHHELD, (0, 0, 0)))
    is_shown = digest(run.state.task, run.glimpse) % 1000 < 1000 * chance
    return (corrections + fitting, SHOWN) if is_shown else (corrections, WITHHELD)


def chance_of_showing(shown: Tally, withheld: Tally) -> float:
    """Each has its judged records, the wrong fields that people found in them, and the sum of the squares of those.

    Examples are shown at first, then for every other record, and then only if those records had fewer wrong fields,
    by more than a standard error. One record in ten always goes the other way, so that this can change.
    """
    if shown[0] < _ENOUGH:
        return 1.0
    if withheld[0] < _ENOUGH:
        return 0.5
    means = [wrong / count for count, wrong, _ in (shown, withheld)]
    variance = sum(
        (squares / count - (wrong / count) ** 2) / (count - 1) for count, wrong, squares in (shown, withheld)
    )
    return 1 - _TRY if means[1] - means[0] > math.sqrt(max(variance, 0)) else _TRY


def _corrections(run: Run, corrected: Sequence[Corrected], room: int) -> list[Recalled]:
    """Of each field, that from the nearest document. A small model would copy the values of one of another kind."""
    chosen, told = [], set()
    source = Sources([*run.state.context, run.state.task] if corrected else [])
    for record in corrected:
        lines = []
        for each in (each for each in record.corrections if each.pattern not in told):
            is_here = isinstance(each.value, str) and source.quote(each.value) is not None
            if not (is_here or record.similarity >= _ALIKE):
                continue
            line = run.setup.prompts.render("correction", field=each.pattern, **_parts(each, is_here=is_here))
            if estimate(line) <= room:
                room -= estimate(line)
                told.add(each.pattern)
                lines.append(line)
        if lines:
            chosen.append(
                Recalled(id=record.id, kind="correction", task="", text=" ".join(lines), similarity=record.similarity)
            )
    return chosen


def _parts(correction: Correction, *, is_here: bool) -> dict[str, str | None]:
    """Of a value that only lost its ending and is not in this document, just that ending is told."""
    right, was = correction.value, correction.was
    values = {"right": right, "was": was, "excess": None}
    if not is_here and cut_between(was, right) and was.startswith(right):
        values = {"right": None, "was": None, "excess": was.removeprefix(right).strip(" ,")}
    return {name: None if is_empty(value) else _quoted(value) for name, value in values.items()}


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_a_reply(run: Run, answer: str) -> str | None:
    """A person's answer may have the fields' own names, where a model has to write their aliases."""
    kind = kind_of(run.setup)
    if not isinstance(kind.read_reply(answer), str):
        return answer
    try:
        return as_text(kind.read(answer))
    except Exception:  # The output type has changed since, and the user's validators may raise anything.
        return None
