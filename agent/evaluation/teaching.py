"""`teach`: from a team's cases to examples in the ledger. Every row is checked before any is written."""

import warnings

from reflectory.evaluation.answers import possible
from reflectory.evaluation.cases import Case, read_cases
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.teaching import Example
from reflectory.ledger.transfer.tables import Source
from reflectory.nodes.answers.calls import Calls
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.run import glimpse_of
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.values import as_text


def teach(setup: Setup, examples: Source, *, scope: str | None, shared: bool, task: str, expected: str) -> Job[int]:
    """Returns how many examples were new or changed."""

    def store() -> int:
        try:
            cases, _ = read_cases(examples, task, expected)
            ready = [example_of(setup, case) for case in cases]
        except UsageError as error:
            raise UsageError(f"{str(error).rstrip('.')}. Nothing was taught.") from None
        _warn_of_rivals(setup, cases, ready)
        return setup.ledger.add_examples(ready, name=setup.name, scope=scope, shared=shared, redact=setup.policy.redact)

    count: int = yield Call(store)
    return count


def example_of(setup: Setup, case: Case) -> Example:
    for call in case.calls or ():
        if setup.tools and call["tool"] not in setup.tools:
            raise UsageError(f"{case.where}: the agent has no tool {call['tool']!r}. It has {', '.join(setup.tools)}.")
    value = None if case.expected is None else possible(setup, case.expected, case.where)
    answer, form = None if case.expected is None else as_text(value).strip(), form_of(setup.output)
    record = form.record_of(value) if form and (setup.reads_documents or setup.field_bounds) else None
    glimpse = glimpse_of(case.context, case.attachments, setup.policy, whole=setup.reads_documents)
    return Example(case.task, answer, glimpse, case.calls, record)


def _agree(setup: Setup, one: Example, other: Example) -> bool:
    if (one.calls is None) != (other.calls is None):
        return False
    same_answer = kind_of(setup).same_reply(one.answer or "", other.answer or "")
    return same_answer and Calls(setup.tools).same(one.calls or [], other.calls or [])


def _warn_of_rivals(setup: Setup, cases: list[Case], examples: list[Example]) -> None:
    seen: dict[str, tuple[Case, Example]] = {}
    rivals = []
    for case, example in zip(cases, examples, strict=True):
        first, earlier = seen.setdefault(example.question, (case, example))
        if earlier is not example and not _agree(setup, earlier, example):
            rivals.append(f"{first.where} and {case.where}")
    if rivals:
        more = f", as do {len(rivals) - 1} more pairs" if rivals[1:] else ""
        warnings.warn(f"{rivals[0]} give one task different answers{more}. The last is taught.", stacklevel=1)
