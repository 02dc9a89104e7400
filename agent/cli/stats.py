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
from reflectory.display.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from reflectory.ledger import Stats

_COMMONEST = 10


def stats(
    name: NameFilter = None,
    scope: ScopeFilter = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """How many runs passed and were right, what retries rescued, and what it cost."""
    with open_ledger(ledger) as book:
        figures = book.stats(**filters(name=name, scope=scope, since=since, until=until))
    if as_json:
        print_json(figures)
        return
    if figures.tasks or figures.verdicts:
        print_table(
            ("Passed its checks", _shown(figures.passed_rate, ".0%"), f"of {figures.checked} checked"),
            [("Right, by people's verdicts", _shown(figures.right_rate, ".0%"), f"of {figures.verdicts} judged")],
        )
    else:
        say(f"No agent runs to count in {book.location}.")
    if figures.withdrawn:
        say(f"\nNot counted below: {figures.withdrawn} run(s) marked wrong or forgotten.")
    if figures.tasks:
        say()
        _print_runs(figures)
    if figures.energy:
        say()
        rows = ((zone, each.count, each.match, f"{each.accuracy:.0%}") for zone, each in figures.energy.items())
        print_table(("ENERGY ZONE", "REFLECTIONS", "MATCHED", "SHARE"), rows)


def _print_runs(figures: "Stats") -> None:
    print_table(
        ("Tasks", str(figures.tasks)),
        [
            ("Done at the first try", _shown(figures.first_try_rate, ".0%")),
            ("Rescued by a retry", _shown(figures.rescued_rate, ".0%")),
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
