"""How agents with `max_error` fare: their account, the share that they answer alone, and the error that audits measure.

`measuring/` works these figures out.
"""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True)


class Period(Figures):
    """The `runs` under one bound, from `start` to `end`. Those later called wrong count too. Rates are 0 to 1."""

    start: datetime | None
    end: datetime | None
    runs: int
    alone_rate: float
    """The share that was `ok`, gave an answer, and needed no person. An audit is a person's work."""
    abstained_rate: float = 0.0
    """The share that said that the sources do not tell. The bound holds for those too."""
    ledger_rate: float
    """The share that was `ok` with the ledger's answer, audited or not."""
    unsure_rate: float
    """The share that was handed over as unsure: on trial, or in doubt."""
    trial_rate: float = 0.0
    """The share on trial: sure enough, but seen by a person first because the account could not let it out."""
    lowest_balance: float | None = None
    """The lowest at which one of their answers was weighed."""
    audits: int
    """`ok` runs that were drawn for an audit and have a verdict."""
    audits_waiting: int
    """Those that have none yet."""
    wrong: int
    """Of `audits`."""
    error: float | None
    """The measured error of `ok` results: the wrong share of `audits`, or None without one.

    Each audit weighs the inverse of the chance that it had of being drawn, so this is not `wrong` over `audits`.
    Verdicts that people volunteer are no random sample, and are left out.
    """
    error_interval: tuple[float, float] | None
    """95%, by Clopper and Pearson, for the number of equally likely audits that these are worth.

    That is Kish's effective size, or the size that the variance of `error` implies if that is less. The interval is
    exact where all chances are equal. Otherwise it is approximate, and can be too narrow while the rarely audited
    answers have only a few audits. It is a measurement, and no part of the promise.
    """


class CurvePoint(Figures):
    """Had every answer with at least this `confidence` been given: their `share` of all runs, and their `error`."""

    confidence: float
    share: float
    error: float
    verdicts: int
    """How many it rests on."""


class LabelStats(Figures):
    """The errors of one label of a closed set. The rates weigh verdicts as `curve` does, and are None while unknown."""

    label: str | None
    """None stands for all labels after the first 200, and for right answers that nobody named."""
    answers: int
    """The `ok` answers with this label."""
    audits: int
    """Those that were drawn for an audit and have a verdict."""
    wrong: int
    """Of `audits`."""
    error: float | None
    """How often an `ok` answer with this label is wrong."""
    verdicts: int
    """The audited and handed-over tasks whose right answer is this label."""
    missed: int
    """Those of `verdicts` that went out `ok` with another label. A task that was handed over is not missed."""
    miss_rate: float | None
    """How often a task whose right answer is this label is missed."""


class AccountStats(Figures):
    """The error account as it stands now, whatever time was asked for, and what the latest run in that time foresaw."""

    state: str = ""
    """In one sentence: whether answers go out, and if not, what it takes."""
    balance: float | None = None
    """Answers go out from 1. None until the account is opened, by the first answer that is sure enough."""
    open_claims: int = 0
    """The answers on trial and the audits that wait for a verdict."""
    oldest_open: str | None = None
    """The id of the oldest one's entry. The deposits of later answers wait for it."""
    verdicts_needed: int | None = None
    """About how many more it takes before answers go out. 0 if they do, and None if they never will or no run says."""
    out_of_reach: bool = False
    """Whether they never will, as the source of the latest answer is."""
    doubt: str | None = None
    """Why the latest answer was not `ok`, if it was weighed and was not."""


class BoundStats(AccountStats, Period):
    """All the runs of one agent's `name` in one `scope` under one `max_error`: a `Period`, and its `AccountStats`."""

    name: str | None
    scope: str | None
    max_error: float
    periods: list[Period]
    """The same runs in order, in up to ten parts of about equal size."""
    balances: list[tuple[int, float]] = Field(default_factory=list)
    """The balance over time, in up to 128 points: a count of runs, and the lowest balance since the point before."""
    curve: list[CurvePoint]
    """From the surest answers down. It is an estimate, and has no point that rests on fewer than ten verdicts.

    An audit weighs the inverse of its chance. The verdicts on audits also stand for the audits that still wait, and
    those on handed-over runs for the handed-over runs that do.
    """
    labels: list[LabelStats] = Field(default_factory=list)
    """For a closed set of answers, the errors of each label, worst first. Open answers have none."""


class CallStats(AccountStats):
    """The calls of one `tool`, by one agent's `name` in one `scope` under one `max_error`. Rates are 0 to 1.

    Each call was made alone, was drawn for an audit, was on trial or was in doubt. Those of runs that were later
    called wrong count too. The `AccountStats` are of the tool's account, and speak of calls. `doubt` is always None:
    a call that waits has its own.
    """

    name: str | None
    scope: str | None
    tool: str
    max_error: float
    account_key: str
    """The account of its latest call: "tool:NAME" if it has its own, or "*" for the one that tools share."""
    calls: int
    """Those that were weighed, whether or not they were then made."""
    alone_rate: float
    """The share that was made with no person. An audit is a person's work."""
    trial_rate: float
    """The share that was sure enough, but waited because the account could not let it out or `approve=` named it."""
    doubt_rate: float
    """The share that waited because it had no precedent, or was not sure enough."""
    audits: int
    """Calls that the account let out, that were drawn for an audit, and that a person has decided on."""
    audits_waiting: int
    """Those that have no decision yet."""
    wrong: int
    """The `audits` that were declined or edited. An audit comes first, so these were not made as they stood."""
    error: float | None
    """The measured error of the calls that the account lets out, or None without an audit. See `Period.error`."""
    error_interval: tuple[float, float] | None
    """95%, worked out as `Period.error_interval` is."""
    approved: int
    """Of all the calls that waited. An edit that changed nothing is an approval."""
    edited: int
    """Those that a person let through with other arguments."""
    declined: int
    """Those that a person refused, or answered in the tool's place."""


class FieldStats(AccountStats):
    """One `field` of the records of one agent's `name` in one `scope`, such as "lines.*.item". Rates are 0 to 1.

    `max_error` is None for a field without a bound of its own. Otherwise the `AccountStats` are of its account, which
    other fields may share. In such a pool easy fields pay for hard ones, so one's `error` may be above the bound.
    """

    name: str | None
    scope: str | None
    field: str
    max_error: float | None
    values: int
    """How many it has had. A list counts once, and is right if no line is missing or extra."""
    alone_rate: float | None
    """The share that stood with no person. An audit is a person's work."""
    verdicts: int
    """Under a bound, those that people were asked for. Without one, all."""
    accuracy: float | None
    """The share of all its values that the agent got right, with each audit weighed by the inverse of its chance."""
    audits: int
    """Values that were `ok`, were drawn for an audit, and have a verdict."""
    audits_waiting: int
    """Those that have none yet."""
    wrong: int
    """Of `audits`."""
    error: float | None
    """The measured error of its `ok` values, or None without an audit. See `Period.error`."""
    error_interval: tuple[float, float] | None
    """95%, worked out as `Period.error_interval` is."""
