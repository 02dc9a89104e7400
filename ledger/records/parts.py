"""The parts of a stored run: a person's feedback, the attempts, claims, issues, usage and evidence."""

from reflectory.ledger.entry import Doc, amount, objects, part_of, strings
from reflectory.ledger.records.written import DIGESTS, IGNORES_CASE, SETS


class Stored:
    """A typed view of stored JSON. It copies and caches nothing, so it is cheap and follows changes to `doc`.

    People edit ledgers by hand, so no property raises. A field that is missing, or holds a value of the wrong type,
    reads as None, 0 or empty. To write, change `doc` and store that, which keeps the fields that no view knows.
    """

    __slots__ = ("doc",)

    def __init__(self, doc: Doc) -> None:
        self.doc = doc

    def as_written(self, field: str) -> object:
        """A field's value, whatever its type. It is for showing or copying, where a person's edit must not vanish."""
        return self.doc.get(field)


class StoredFeedback(Stored):
    """What a person said about a run. It is empty if nobody has."""

    __slots__ = ()

    @property
    def correct(self) -> bool | None:
        """Whether the person found the run's own answer right."""
        return flag(self.doc.get("correct"))

    @property
    def is_judged(self) -> bool:
        """Whether `correct` was filled in, even if by hand with something that is neither True nor False."""
        return self.doc.get("correct") is not None

    @property
    def answer(self) -> str | None:
        """The right answer, as the person gave it."""
        return text(self.doc.get("answer"))

    @property
    def has_answer(self) -> bool:
        """Whether `answer` was filled in. Even one that is no text replaces the run's own."""
        return bool(self.doc.get("answer"))

    @property
    def note(self) -> str | None:
        """The person's advice, which becomes a lesson."""
        return text(self.doc.get("note"))

    @property
    def has_note(self) -> bool:
        """Whether `note` was filled in. Even one that is no text replaces the lesson of a check."""
        return bool(self.doc.get("note"))

    @property
    def fields(self) -> dict[str, Doc]:
        """The verdicts on a record's fields, as `fields.verdicts.Verdicts` describes them."""
        return {key: each for key, each in part_of(self.doc, "fields").items() if isinstance(each, dict)}

    def is_right(self, key: str) -> bool | None:
        """The verdict on one field."""
        return flag(part_of(part_of(self.doc, "fields"), key).get("right"))

    @property
    def is_partial(self) -> bool:
        """Whether the person spoke only of some fields. `correct` is then False or None, and the others are open."""
        return self.doc.get("partial") is True

    @property
    def at(self) -> str | None:
        """When the person spoke, as text that sorts by time."""
        return spelled(self.doc.get("at"))

    @property
    def pardoned(self) -> int:
        """The failures that the person chose not to hold against the run's lesson."""
        return int(amount(self.doc.get("pardoned")))


class StoredAttempt(Stored):
    """One attempt of a run. `AttemptFields` is what was written."""

    __slots__ = ()

    @property
    def strategy(self) -> str | None:
        return text(self.doc.get("strategy"))

    @property
    def is_from_ledger(self) -> bool:
        """Whether it holds the ledger's answer, which is nobody's try at the task."""
        return self.doc.get("strategy") == "ledger"

    @property
    def succeeded(self) -> bool:
        return self.doc.get("success") is True

    @property
    def score(self) -> float | None:
        return number(self.doc.get("score"))

    @property
    def score_before(self) -> float | None:
        """The score of the attempt before this one."""
        return number(self.doc.get("score_before"))

    @property
    def tokens(self) -> float:
        return amount(self.doc.get("tokens"))

    @property
    def seconds(self) -> float:
        return amount(self.doc.get("seconds"))

    @property
    def issue_kinds(self) -> list[str]:
        return strings(self.doc.get("issues"))


class StoredClaim(Stored):
    """What one source would have answered in a run. `trust.claims.Claim` describes most fields."""

    __slots__ = ()

    @property
    def origin(self) -> str:
        return str(self.doc.get("source"))

    @property
    def served(self) -> str:
        return str(self.doc.get("served"))

    @property
    def key(self) -> str:
        return str(self.doc.get("key"))

    @property
    def number(self) -> int:
        """Its place in the account, from 1. It is 0 for a claim that was not booked."""
        return int(amount(self.doc.get("number")))

    @property
    def account(self) -> str | None:
        return text(self.doc.get("account"))

    @property
    def was_drawn(self) -> bool:
        """Whether it was on trial, or was drawn for an audit."""
        return self.doc.get("drawn") is True

    @property
    def earned(self) -> float:
        """What it paid in, as a case of `calibrate`."""
        return number(self.doc.get("earned")) or 0.0

    @property
    def token(self) -> str | None:
        return text(self.doc.get("token"))

    @property
    def chance(self) -> float | None:
        return fraction(self.doc.get("chance"))

    def is_like(self, shown: "StoredClaim") -> bool:
        """Whether it has the value of the run's reported claim, so that a verdict on that is one on this."""
        return (
            self.is_reported or self.doc.get("shown") is True or (self.label is not None and self.label == shown.label)
        )

    @property
    def label(self) -> str | None:
        """None for an open answer."""
        return spelled(self.doc.get("label"))

    @property
    def signals(self) -> dict[str, float]:
        """Without those that were spoilt by hand."""
        signals = part_of(self.doc, "signals").items()
        return {name: value for name, value in signals if isinstance(value, int | float) and abs(value) < 1e6}

    @property
    def passed(self) -> bool:
        """Whether it was sure enough for the bound."""
        return self.doc.get("passed") is True

    @property
    def is_reported(self) -> bool:
        """Whether it became the run's answer."""
        return bool(self.doc.get("reported"))

    @property
    def wrong(self) -> bool | None:
        """Whether a person's reply to the paused run showed it to be wrong. None if no reply told."""
        return flag(self.doc.get("wrong"))

    @property
    def ignores_case(self) -> bool | None:
        """Whether its label may be written in any case. None unless it is reported, and a label in words."""
        return flag(self.doc.get(IGNORES_CASE))

    @property
    def digests(self) -> list[str]:
        """For a reported claim of an output type: a hash of each way that the type writes it."""
        return strings(self.doc.get(DIGESTS))

    @property
    def sets(self) -> list[str]:
        """A hash of each set in that output. JSON has only lists, and a set's order changes between processes."""
        return strings(self.doc.get(SETS))


class StoredCall(StoredClaim):
    """A call that was weighed, or that waited. `trust.claims.CallClaim` describes most fields.

    It `passed` if the account let it out. It was then made alone, unless it was drawn for an audit.
    """

    __slots__ = ()

    @property
    def id(self) -> str | None:
        return text(self.doc.get("id"))

    @property
    def tool(self) -> str:
        """Empty where it stands for a run's making no call."""
        return spelled(self.doc.get("tool")) or ""

    @property
    def was_asked(self) -> bool:
        """Whether it waited for a person."""
        return self.doc.get("asked") is True

    @property
    def max_error(self) -> float | None:
        """None for a call that only `approve=` held."""
        return fraction(self.doc.get("max_error"))

    @property
    def account_key(self) -> str | None:
        """The account that it was weighed against, booked or not: "*" or "tool:NAME"."""
        return text(self.doc.get("account_key"))

    @property
    def balance(self) -> float | None:
        """That of the account, when the call was weighed."""
        return number(self.doc.get("balance"))

    @property
    def verdicts_needed(self) -> int | None:
        """About how many more it then took before calls went out. None is for never."""
        needed = number(self.doc.get("verdicts_needed"))
        return None if needed is None else int(amount(needed))


class StoredField(StoredClaim):
    """The claim of one field. `trust.claims.FieldClaim` describes most of it."""

    __slots__ = ()

    @property
    def field(self) -> str:
        """The field's key. `key` is that of its account."""
        return str(self.doc.get("field"))

    @property
    def pattern(self) -> str:
        return str(self.doc.get("pattern", self.field))

    @property
    def state(self) -> str:
        return str(self.doc.get("state"))

    @property
    def was_asked(self) -> bool:
        """Whether it waited for a person."""
        return self.doc.get("asked") is True

    @property
    def max_error(self) -> float | None:
        """None for a field that has no bound of its own."""
        return fraction(self.doc.get("max_error"))

    @property
    def account_key(self) -> str | None:
        return text(self.doc.get("account_key"))

    @property
    def confidence(self) -> float | None:
        return fraction(self.doc.get("confidence"))

    @property
    def doubt(self) -> str | None:
        return text(self.doc.get("doubt"))

    @property
    def is_replaced(self) -> bool:
        """Whether it was an earlier attempt's, which a person's hint had changed."""
        return self.doc.get("replaced") is True


class StoredIssue(Stored):
    """Something that went wrong in a run."""

    __slots__ = ()

    @property
    def kind(self) -> str | None:
        return spelled(self.doc.get("kind"))

    @property
    def message(self) -> str | None:
        return spelled(self.doc.get("message"))


class StoredUsage(Stored):
    """What a run's model calls cost."""

    __slots__ = ()

    @property
    def total_tokens(self) -> float:
        return amount(self.doc.get("total_tokens"))

    @property
    def dollars(self) -> float:
        return amount(self.doc.get("dollars"))

    @property
    def is_estimated(self) -> bool:
        """Whether the tokens were estimated, because a server did not count them."""
        return bool(self.doc.get("estimated"))


class StoredEvidence(Stored):
    """What a person needs to judge a run, beside its task and answer. `Evidence` is what was written."""

    __slots__ = ()

    @property
    def sources(self) -> list[str]:
        return strings(self.doc.get("sources"))

    @property
    def history(self) -> list[str]:
        """The earlier turns, each as "ROLE: TEXT"."""
        return strings(self.doc.get("history"))

    @property
    def steps(self) -> list[Doc]:
        """The tool calls so far, each with `tool`, `args`, `status` and `result`."""
        return objects(self.doc.get("steps"))


def text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def spelled(value: object) -> str | None:
    """Any value but None as text, such as a name that was typed as a number."""
    return None if value is None else str(value)


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def number(value: object) -> float | None:
    return value if isinstance(value, (int, float)) else None


def fraction(value: object) -> float | None:
    """A number from 0 to 1, such as a confidence or a bound."""
    return float(value) if isinstance(value, (int, float)) and 0 <= value <= 1 else None
