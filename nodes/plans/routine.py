"""A routine as a program. Paused runs store these records, so fields may be added but never renamed."""

from typing import Any, Literal

from pydantic import Field

from reflectory.nodes.values import Frozen, Value

EACH = "*"
"""In the path of an argument, it stands for a list with one item for each picked record."""


class Source(Frozen):
    """Where one value of a call comes from.

    Attributes:
        kind: It is "fixed", a "blank" that the model fills in, a "day", or a "field" of a picked record.
        value: The fixed value.
        name: That of the blank, or of the field.
        rivals: Other fields that the examples may have meant, since they had the same values. They must agree.
        pick: The field's record, by its place among the routine's picks.
        day: Which of the days or periods that the task names, or None for today.
        is_end: It is the period's last day, and not its first.
        offset: Days to add.
        time: What follows the date, such as " 23:59:59".
        is_past: The examples' days were all before their task, so one that reads as later has been misread.
        shift: The day, or the field's date, moves by the length of time that the task gives: 1 on, and -1 back.
        times: The field is multiplied by this, as from euros to cents.
        is_number: The tool is given a number, whatever the field is.
    """

    kind: Literal["fixed", "blank", "day", "field"]
    value: Value = None
    name: str = ""
    rivals: tuple[str, ...] = ()
    pick: int = 0
    day: int | None = None
    is_end: bool = False
    offset: int = 0
    time: str = ""
    is_past: bool = False
    shift: int = 0
    times: int = 1
    is_number: bool = False


class Argument(Frozen):
    path: tuple[str, ...]
    source: Source


class Call(Frozen):
    """One call of `tool` or, if it `acts` on a pick that has several records, one for each.

    `replies` has the words of what the examples' calls got back, where that was text. `needs` has the picks that it
    goes by, which are those of its arguments and of the look-ups that were made only to check something.
    """

    tool: str
    arguments: tuple[Argument, ...]
    acts: bool
    needs: tuple[int, ...] = ()
    replies: tuple[tuple[str, ...], ...] = ()
    has_a_set_phrase: bool = False
    """Several calls all got the same words back."""


class Condition(Frozen):
    """A test of a record's `field`. "before" and "after" go by today.

    For "has" and "is just", `value` is the name of a blank.
    """

    test: Literal["is", "is not", "is one of", "has", "is just", "mentions", "before", "after", "above zero", "zero"]
    field: str
    value: str | bool | tuple[str, ...] | None = None


class Rule(Frozen):
    """Of the records that meet all `conditions`, which to `take`. "only" takes one, and has no answer for several."""

    conditions: tuple[Condition, ...] = ()
    take: Literal["only", "all", "first", "last", "least", "greatest"] = "only"
    by: str = ""


class Pick(Frozen):
    """A choice among the records at `path` in the result of the call at the place `call`.

    Attributes:
        rules: Those that fit the examples. They must agree.
        usual: What was true of every record that the examples picked, and may well have mattered.
        fields: Those that every picked record had, and that a call or a rule goes by, with one example's values.
        wrapping: How the fields beside the list stood in the examples, for each way in which they did.
        page: The most records that the tool says that it gives. With so many, there may be more.
        may_be_empty: It picks what the task is about, so that finding none means that there is nothing to do.
    """

    call: int
    path: str
    rules: tuple[Rule, ...]
    usual: tuple[Condition, ...] = ()
    fields: dict[str, Value] = Field(default_factory=dict)
    wrapping: tuple[dict[str, str], ...] = ()
    page: int | None = None
    may_be_empty: bool = False


class Blank(Frozen):
    """A value that the model gives. It is copied from the task, or else worked out.

    One that is worked out for a call that `acts` on a `pick` is asked for when that record is known. `seen` has the
    examples' values, and `records` the record that each went with.
    """

    name: str
    json_schema: dict[str, Any]
    is_copied: bool
    pick: int | None = None
    seen: list[Value] = Field(default_factory=list)
    records: list[dict[str, Value]] = Field(default_factory=list)


class Example(Frozen):
    """`template` is the task with each copied value as `{NAME}`, and each day as `{day}`."""

    id: str
    task: str
    template: str


class Program(Frozen):
    """The calls of one kind of task.

    Attributes:
        days: How many days or periods such a task names.
        has_answers: The examples' answers were sentences.
        other_fields: The records' fields that it has nothing to do with. A task that names one asks for something else.
    """

    calls: tuple[Call, ...]
    picks: tuple[Pick, ...]
    blanks: tuple[Blank, ...]
    examples: tuple[Example, ...]
    days: int = 0
    has_answers: bool = False
    other_fields: tuple[str, ...] = ()


class Progress(Frozen):
    """How far a run has followed a routine.

    Attributes:
        values: Those of the blanks.
        today, days: The first and last day of each that the task names, as the run began.
        span: The length of time that the task gives, in seconds.
        turns: For each call that has been asked for, the place of its turn.
        stopped: Why the model took over.
        has_candidates: It stopped with records in hand that such tasks act on.
    """

    program: Program
    values: dict[str, Value]
    today: str
    days: list[tuple[str, str]] = Field(default_factory=list)
    span: float = 0.0
    turns: dict[int, int] = Field(default_factory=dict)
    stopped: str | None = None
    has_candidates: bool = False
