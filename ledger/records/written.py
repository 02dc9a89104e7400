"""What a run's R-entry holds. Stored entries have these fields, so they may be added to but never renamed."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.decisions import ToolCall

CONTEXT = "context_excerpt"
"""The field with a glimpse of what a run worked from. An answer is right only for its task and that together."""

TAUGHT, EXAMPLE_ID = "taught", "example_id"
"""An example that was taught is marked so. It is no run, and has an id of its own where a run has `run_id`."""

CALIBRATION = "calibration"
"""The field with the claims that `calibrate` got for the task of an example or of a judged run."""

WEIGHED_CALLS = "weighed_calls"
"""The field with the calls that were weighed or that waited, and the space in which those leave a note."""

RECORD, WEIGHED_FIELDS = "record", "weighed_fields"
"""The field with an output that has fields, as JSON, and that with their claims. The latter is a space of notes too."""

TYPES = "record_types"
"""The field with the plain type of each of the record's fields, by which a ledger reads what a person types."""

IGNORES_CASE, DIGESTS, SETS = "ignores_case", "digests", "sets"
"""Keys of a run's reported claim, by which a ledger without the agent knows that answer again."""


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class AttemptFields(_Fields):
    number: int
    strategy: str
    model: str | None
    """The model that worked on it, as its server named it."""
    output: str | None
    score_before: float | None
    score: float | None
    success: bool
    tokens: int
    seconds: float
    issues: list[str]
    feedback: str


class Evidence(_Fields):
    """What a run worked from and did. It is kept only for a run that waits for a person."""

    sources: list[str]
    history: list[str]
    steps: list[dict[str, Any]]
    cut: bool
    """Whether a part is missing: a text was too long, which is marked in it, or an earlier turn was forgotten."""


class Reservation(_Fields):
    """One try at a call that later runs must not repeat: the key of its mark, and a `serial` of the try's own."""

    mark: str
    serial: str


class UnknownCall(_Fields):
    """A call that began, and of which nobody knows whether it took effect."""

    tool: str
    args: Any
    claim: Reservation | None


class RunFields(_Fields):
    outcome: str
    stop_reason: str
    score: float | None
    verified: bool
    proved: bool
    models: dict[str, str]
    """The models that it called, by role. The worker is the one behind `output`."""
    agent_version: str
    """A hash of the instructions, prompts, output type, checks and criteria."""
    context_excerpt: str | None
    output: str | None
    issues: list[dict[str, str]]
    improvements: list[str]
    attempts: list[AttemptFields]
    best_attempt: int
    usage: dict[str, bool | int | float | dict[str, int] | None]
    seconds: float
    recalled: list[str]
    recalled_lessons: list[str]
    lesson: str | None
    thread_id: str | None
    abstained: bool = False
    """Its answer is that the sources do not tell."""
    calls: list[dict[str, Any]] | None = None
    """Its tool calls, each with `tool`, `args` and perhaps `result`. None for an agent without tools."""
    answered_by_person: bool = False
    """`output` is what a person gave to `resume`, and it is to be learned."""
    source: str = "model"
    """Who answered: "ledger", "model" or "person"."""
    confidence: float | None = None
    needs_review: bool = False
    """It was unsure or was drawn for an audit. It stays true after the verdict."""
    doubt: str | None = None
    max_error: float | None = None
    balance: float | None = None
    verdicts_needed: int | None = None
    answered_from: list[str] = []
    """The ids of the examples behind an answer of the ledger, or behind a routine's work."""
    guesses: list[dict[str, Any]] = []
    """Its claims: each one's source, signals and label, which a verdict turns into evidence, and its booking."""
    weighed_calls: list[dict[str, Any]] = []
    """The same for its calls, each with its shape. A run that was doubted for making none has that here."""
    record: Any = None
    """The agent's output as JSON under its fields' own names, if it has fields. Their keys and verdicts go by it."""
    record_types: dict[str, str] = {}
    weighed_fields: list[dict[str, Any]] = []
    """The claims of those fields."""
    examples: str | None = None
    """For a record that had examples: whether they were "shown", or "withheld" to see if they pay."""
    corrected_at: str | None = None
    """When a person last declined or edited a call, if that is to be learned."""
    pause: str | None = None
    """Names the pause that the run is in, and no other."""
    question: str | None = None
    waiting: list[ToolCall] = []
    unknown_calls: list[UnknownCall] = []
    evidence: Evidence | None = None


OF_ONE_STOP = (
    *("guesses", WEIGHED_CALLS, "corrected_at", RECORD, TYPES, WEIGHED_FIELDS, "examples", "abstained"),
    *("question", "waiting", "unknown_calls", "evidence", "abandoned"),
)
"""The fields that an entry has only while they hold something. The run's next stop replaces them all."""
