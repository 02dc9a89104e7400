"""Built-in checks. Each states its requirement in the first prompt, and on a failure says what to change.

    Agent(model, checks=[checks.max_words(80), checks.contains("refund")])

A check can also be called on its own: `checks.max_words(80)("some text")` gives a `Verdict`.
"""

from reflectory.checks.calls import called
from reflectory.checks.counts import (
    bullets,
    characters,
    max_words,
    min_words,
    occurrences,
    paragraphs,
    sentences,
    words,
)
from reflectory.checks.evaluators import evaluator
from reflectory.checks.evaluators import is_evaluator as is_evaluator
from reflectory.checks.extraction import extract_code, extract_sql
from reflectory.checks.known import known_values
from reflectory.checks.programs import python_tests
from reflectory.checks.queries import sql
from reflectory.checks.reports import sections
from reflectory.checks.schemas import is_json, json_schema
from reflectory.checks.sources import citations, grounded
from reflectory.checks.wording import contains, ends_with, excludes, lowercase, matches, one_of, starts_with, uppercase
from reflectory.nodes.checks.protocol import Check, check

__all__ = [
    "Check",
    "bullets",
    "called",
    "characters",
    "check",
    "citations",
    "contains",
    "ends_with",
    "evaluator",
    "excludes",
    "extract_code",
    "extract_sql",
    "grounded",
    "is_json",
    "json_schema",
    "known_values",
    "lowercase",
    "matches",
    "max_words",
    "min_words",
    "occurrences",
    "one_of",
    "paragraphs",
    "python_tests",
    "sections",
    "sentences",
    "sql",
    "starts_with",
    "uppercase",
    "words",
]
