"""Whether an example's answer rests on what the sources no longer say."""

from reflectory.ledger.learning.recall import Memory
from reflectory.ledger.text import is_clipped, pieces_of
from reflectory.nodes.grounding.declining import is_declining
from reflectory.nodes.grounding.passages import Source, content_of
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
    if is_declining(example.text, example.task):  # It tells only what its own sources lacked.
        return example.context != run.glimpse
    rest = set(content_of(" ".join(pieces_of(example.context))))
    is_on_these = sum(any(stem in each.stems for each in sources) for stem in rest) >= _MOSTLY * len(rest)
    if example.context and example.context != run.glimpse and is_on_these and (is_held or "?" in task):
        return True
    is_the_same_question = "?" in task and example.task.startswith(task)
    # Two invoices of one firm are much alike. Shown whole, the other one explains its own figures.
    may_mislead = is_on_these and is_clipped(example.context)
    is_on_this = is_held or may_mislead or is_the_same_question or not example.context
    return is_on_this and bool(lack_of(example.text, sources, task).facts)
