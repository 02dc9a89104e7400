"""`stats`: whether reflection pays."""

from typing import TYPE_CHECKING

from reflectory.cli.options import (
    JsonOption,
    LedgerOption,
    NameFilter,
    ScopeFilter,
    SinceFilter,
    UntilFilter,
    filters,
    open_ledger,
)
from reflectory.display.terminal import one_line, print_json, print_table, say, table_lines

if TYPE_CHECKING:
    from reflectory.ledger import Stats
    from reflectory.ledger.bounds import BoundStats, CallStats, FieldStats, LabelStats, Period

_COMMONEST, _BUSIEST = 10, 20


def stats(
    name: NameFilter = None,
    scope: ScopeFilter = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """How many runs passed and were right, what was answered alone, what retries rescued, and the cost."""
    with open_ledger(ledger) as book:
        figures = book.stats(**filters(name=name, scope=scope, since=since, until=until))
    if as_json:
        print_json(figures)
        return
    if figures.bounds:
        _print_bounds(figures.bounds)
    if figures.fields:
        _print_fields(figures.fields)
    if figures.calls:
        _print_calls(figures.calls)
    if figures.tasks or figures.verdicts:
        print_table(
            ("Passed its checks", _shown(figures.passed_rate, ".0%"), f"of {figures.checked} checked"),
            [("Right, by people's verdicts", _shown(figures.right_rate, ".0%"), f"of {figures.verdicts} judged")],
        )
    elif not (figures.bounds or figures.fields or figures.calls):
        say(f"No agent runs to count in {book.location}.")
    if figures.bounds and figures.verdicts:
        say("These verdicts include those on unsure guesses, so they do not measure the answers that were ok.")
    if figures.withdrawn:
        say(f"\nNot counted below: {figures.withdrawn} run(s) marked wrong or forgotten.")
    if figures.tasks:
        say()
        _print_runs(figures)
    if figures.energy:
        say()
        rows = ((zone, each.count, each.match, f"{each.accuracy:.0%}") for zone, each in figures.energy.items())
        print_table(("ENERGY ZONE", "REFLECTIONS", "MATCHED", "SHARE"), rows)


def _print_bounds(bounds: "list[BoundStats]") -> None:
    from reflectory.ledger.display.bounds import in_account, layout, spaced
    from reflectory.ledger.display.markup import percent

    columns = ("ALONE", "LEDGER", "UNSURE", "ON TRIAL", "ERROR OF OK ANSWERS (95% INTERVAL)")
    rows = (
        (one_line(each.name, 30), one_line(each.scope, 30), percent(each.max_error), each.runs, *_shares(each, each))
        for each in bounds[:_BUSIEST]
    )
    print_table(("AGENT", "SCOPE", "BOUND", "RUNS", *columns), rows)
    say("Alone means with no person, not even for an audit. Unsure includes on trial.")
    say("Only audits measure the error, and one that was less likely to be drawn weighs more.\n")
    _print_accounts(bounds[:_BUSIEST])
    if bounds[1:]:
        more = f"And {len(bounds) - _BUSIEST} more. " if bounds[_BUSIEST:] else ""
        say(f"{more}Choose one with --name, --scope or --since to see it over time and by label.\n")
        return
    only = bounds[0]
    say(one_line(only.state, 300))
    say(f"Of the latest answer: {one_line(only.doubt, 600)}\n" if only.doubt else "")
    if only.periods[1:]:
        rows_in_time = (
            (runs, each.start and f"{each.start:%Y-%m-%d %H:%M}", in_account(each.lowest_balance), *_shares(each, only))
            for _, runs, each in layout(only)["periods"]
        )
        print_table(("RUNS", "FROM", "LOWEST BALANCE", *columns), rows_in_time)
        say()
    if only.curve:
        points = (
            (f"{each.confidence:.3f}", f"{each.share:.0%}", f"{each.error:.1%}", each.verdicts)
            for each in spaced(only.curve, _COMMONEST)
        )
        print_table(("FROM CONFIDENCE", "WOULD ANSWER", "ESTIMATED ERROR", "VERDICTS"), points)
        say()
    if only.labels:
        _print_labels(only.labels)


def _print_accounts(bounds: "list[BoundStats]") -> None:
    from reflectory.ledger.display.bounds import in_account
    from reflectory.ledger.display.markup import percent

    rows = (
        (
            *(one_line(each.name, 30), one_line(each.scope, 30), percent(each.max_error), in_account(each.balance)),
            "never, as it is" if each.out_of_reach else _shown(each.verdicts_needed, ","),
            *(each.open_claims, each.oldest_open),
        )
        for each in bounds
    )
    print_table(("AGENT", "SCOPE", "BOUND", "BALANCE", "VERDICTS NEEDED", "OPEN CLAIMS", "OLDEST"), rows)
    say()


def _print_fields(fields: "list[FieldStats]") -> None:
    from reflectory.ledger.display.markup import percent

    rows = (
        (
            *(one_line(each.name, 30), one_line(each.scope, 30), one_line(each.field, 40), each.values),
            *(_shown(each.accuracy, ".0%"), each.verdicts, each.max_error and percent(each.max_error)),
            *(_shown(each.alone_rate, ".0%"), each.max_error and _error(each, each.max_error)),
        )
        for each in fields[: 2 * _BUSIEST]
    )
    columns = ("VALUES", "RIGHT", "VERDICTS", "BOUND", "ALONE", "ERROR OF OK VALUES (95% INTERVAL)")
    print_table(("AGENT", "SCOPE", "FIELD", *columns), rows)
    say(f"And {len(fields) - 2 * _BUSIEST} more, which --json has.\n" if fields[2 * _BUSIEST :] else "")


def _print_calls(calls: "list[CallStats]") -> None:
    from reflectory.ledger.display.bounds import by_account, in_account
    from reflectory.ledger.display.markup import percent

    shown = calls[:_BUSIEST]
    rows = (
        (
            *(one_line(each.name, 30), one_line(each.scope, 30), one_line(each.tool, 40), percent(each.max_error)),
            *(each.calls, f"{each.alone_rate:.0%}", f"{each.trial_rate:.0%}", f"{each.doubt_rate:.0%}"),
            *(each.approved, each.edited, each.declined, _error(each, each.max_error)),
        )
        for each in shown
    )
    shares, decisions = ("ALONE", "ON TRIAL", "IN DOUBT"), ("APPROVED", "EDITED", "DECLINED")
    print_table(("AGENT", "SCOPE", "TOOL", "BOUND", "CALLS", *shares, *decisions, "ERROR (95% INTERVAL)"), rows)
    more = f"And {len(calls) - _BUSIEST} more in --json. " if calls[_BUSIEST:] else ""
    say(f"{more}Alone means made with no person, not even for an audit. Only audits measure the error.\n")
    accounts = (
        (
            *(one_line(each.name, 30), one_line(each.scope, 30), one_line(tools, 40), in_account(each.balance)),
            *(each.open_claims, each.oldest_open, each.state),
        )
        for tools, each in by_account(shown)
    )
    headers = ("AGENT", "SCOPE", "ACCOUNT OF", "BALANCE", "OPEN CLAIMS", "OLDEST", "STATE")
    say("\n".join(table_lines(headers, accounts, widest=300)) + "\n")


def _print_labels(labels: "list[LabelStats]") -> None:
    rows = (
        (
            "(others, or not named)" if each.label is None else one_line(each.label, 50),
            each.answers,
            f"{_shown(each.error, '.1%')} ({each.wrong} of {each.audits} audited)",
            f"{_shown(each.miss_rate, '.1%')} ({each.missed} of {each.verdicts} judged)",
        )
        for each in labels[:_BUSIEST]
    )
    print_table(("LABEL", "OK ANSWERS", "WRONG", "MISSED"), rows)
    more = f"And {len(labels) - _BUSIEST} more in --json. " if labels[_BUSIEST:] else ""
    say(f"{more}Missed means that a task which should have the label was ok with another.\n")


def _error(audited: "Period | FieldStats | CallStats", max_error: float) -> str:
    error = "unknown"
    if audited.error_interval:
        low, high = audited.error_interval
        error = f"{audited.error:.1%} ({low:.1%} to {high:.1%}), {audited.wrong} of {audited.audits} audited"
        error += ", above the bound" * (low > max_error)
    return error + f", {audited.audits_waiting} waiting" * bool(audited.audits_waiting)


def _shares(period: "Period", bound: "BoundStats") -> list[str]:
    rates = period.alone_rate, period.ledger_rate, period.unsure_rate, period.trial_rate
    return [*(f"{rate:.0%}" for rate in rates), _error(period, bound.max_error)]


def _print_runs(figures: "Stats") -> None:
    print_table(
        ("Tasks", str(figures.tasks)),
        [
            ("Done at the first try", _shown(figures.first_try_rate, ".0%")),
            ("Rescued by a retry", _shown(figures.rescued_rate, ".0%")),
            *([("The sources did not tell", f"{figures.abstained_rate:.0%}")] if figures.abstained_rate else []),
            *([("Handed over as unsure", f"{figures.unsure_rate:.0%}")] if figures.unsure_rate else []),
            *([("Paused", f"{figures.paused_rate:.0%}")] if figures.paused_rate else []),
            ("Last try worse than first", _shown(figures.worsened_rate, ".0%")),
            ("Score gained when retried", _shown(figures.mean_gain, "+.2f")),
            ("Attempts a task", _shown(figures.mean_attempts, ".2f")),
            ("Tokens a task", _shown(figures.mean_tokens, ",.0f")),
            ("Seconds a task", _shown(figures.mean_seconds, ".1f")),
        ],
    )
    if figures.strategies:
        say()
        print_table(
            ("STRATEGY", "TRIES", "WINS", "WIN RATE", "MEAN GAIN", "WINS/1K TOKENS"),
            (
                (
                    *(strategy, each.tries, each.wins, _shown(each.win_rate, ".0%")),
                    *(_shown(each.mean_gain, "+.2f"), _shown(each.wins_per_1k_tokens, ".2f")),
                )
                for strategy, each in figures.strategies.items()
            ),
        )
    if figures.issues:
        say()
        print_table(("ISSUE", "RUNS"), list(figures.issues.items())[:_COMMONEST])


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
