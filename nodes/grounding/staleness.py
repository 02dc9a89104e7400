"""Whether an example's answer rests on what the sources no longer say."""

from reflectory.ledger.learning.recall import Memory
from reflectory.ledger.terms import terms
from reflectory.nodes.grounding.passages import Source
from reflectory.nodes.grounding.words import lack_of
from reflectory.nodes.runtime.run import Run

_MOSTLY = 0.6


def is_stale(run: Run, example: Memory) -> bool:
    """For a run that answers in its own words from sources. An example on another document is only one of form.

    It is stale if it was a question's answer from an earlier wording of these sources. It is also if it has a figure or
    a name that they lack, and is about the same thing or is held to them.
    """
    task, sources = run.state.task, list(map(Source, run.state.context))
    is_held = any(check._reads_sources for check in run.checks)
    rest = terms(example.context)
    is_on_these = sum(any(stem in each.stems for each in sources) for stem in rest) >= _MOSTLY * len(rest)
    if example.context and example.context != run.glimpse and is_on_these and (is_held or "?" in task):
        return True
    return (is_held or is_on_these or not example.context) and bool(lack_of(example.text, sources, task).facts)
