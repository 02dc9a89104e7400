"""Whether an example's answer rests on what the sources no longer say."""

from reflectory.ledger.learning.recall import Memory
from reflectory.ledger.text import is_clipped, pieces_of
from reflectory.nodes.grounding.declining import is_declining
from reflectory.nodes.grounding.passages import Source, content_of
from reflectory.nodes.grounding.words import lack_of
from reflectory.nodes.llm.labels import label_checks
from reflectory.nodes.runtime.run import Run

_MOSTLY = 0.6


def is_held_to_sources(run: Run) -> bool:
    return any(check._reads_sources for check in run.checks)


def is_stale(run: Run, example: Memory) -> bool:
    """Under a check of sources, an example is stale unless it came from these very ones and they still have its facts.

    Any other run that answers in its own words may be shown one on another document, which is only one of form. There
    it is stale if it answered a question from an earlier wording of these sources, or is about the same thing and has
    a figure or a name that they lack.
    """
    is_held = is_held_to_sources(run)
    if not (is_held or (run.state.context and not run.setup.output and not label_checks(run.checks))):
        return False
    task, sources = run.state.task, list(map(Source, run.state.context))
    if is_held and not sources:  # A search found nothing, or the tools have yet to look.
        return True
    if is_declining(example.text, example.task):  # It tells only what its own sources lacked.
        return example.context != run.glimpse
    rest = set(content_of(" ".join(pieces_of(example.context))))
    is_on_these = sum(any(stem in each.stems for each in sources) for stem in rest) >= _MOSTLY * len(rest)
    if example.context and example.context != run.glimpse and (is_held or (is_on_these and "?" in task)):
        return True
    is_the_same_question = "?" in task and example.task.startswith(task)
    # Two invoices of one firm are much alike. Shown whole, the other one explains its own figures.
    may_mislead = is_on_these and is_clipped(example.context)
    is_on_this = is_held or may_mislead or is_the_same_question or not example.context
    return is_on_this and bool(lack_of(example.text, sources, task).facts)
