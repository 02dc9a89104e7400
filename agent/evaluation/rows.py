"""What an evaluation keeps of one case. Saved reports hold these, so fields may be added but never renamed."""

from pydantic import Field

from reflectory.ledger.redaction import Redact, scrub
from reflectory.nodes.attempts.records import Usage
from reflectory.nodes.values import Frozen, Value


class Try(Frozen):
    """One attempt: how it came about, its answer, and what was wrong with that."""

    strategy: str
    text: str | None
    feedback: str


class Row(Frozen):
    """One case: its `task`, the `expected` answer, and the run's `output`.

    Attributes:
        right: Whether the output, and the calls if the case lists any, are the expected ones. The best answer is judged
            even if the run was not `ok`.
        score: The same as a number from 0 to 1.
        ok: What the run said of itself.
        abstained: It said that the sources do not tell. That is right only where the expected answer says so too.
        why: What kept the run from success, or else why it is wrong. `stop_reason`, `attempts`, `usage` and `seconds`
            are the run's.
        error: Why there was nothing to judge: no answer came, or `score=` broke.
        wrong_fields: Those of a typed output that differ from the expected ones.
        fields: For each field of a typed output, how many of its values are right, and how many it has.
        key: It is the same for the same case in any report.
    """

    key: str
    task: str
    expected: Value = None
    output: Value = None
    right: bool
    score: float | None = None
    ok: bool = False
    abstained: bool = False
    stop_reason: str = ""
    why: str = ""
    error: str = ""
    wrong_fields: list[str] = Field(default_factory=list)
    fields: dict[str, tuple[int, int]] = Field(default_factory=dict)
    attempts: list[Try] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    seconds: float = 0.0

    def scrubbed(self, redact: Redact) -> "Row":
        """A copy as JSON values, without secrets in what people and models wrote."""
        fields = self.model_dump()
        written = {name: fields[name] for name in ("task", "expected", "output", "why", "error", "attempts")}
        return Row.model_validate(fields | scrub(written, secrets=redact))
