"""The options that commands share, and the ledger that they name."""

import getpass
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectory.ledger.location import require_existing

if TYPE_CHECKING:
    from reflectory.ledger import Ledger

DEFAULT_LEDGER = ".reflectory"

LedgerOption = Annotated[
    str | None,
    typer.Option(
        "--ledger",
        "-l",
        metavar="LOCATION",
        help="A folder, a *.db file or a postgresql:// URL. Default: REFLECTORY_LEDGER, the settings, .reflectory.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MaxError = Annotated[
    float | None,
    typer.Option(help="The largest share of ok answers that may be wrong, such as 0.05. Default: no bound."),
]
Audit = Annotated[float | None, typer.Option(help="The share of ok answers that a person reviews. Default: 0.05.")]
OwnAgent = Annotated[str | None, typer.Option("--agent", metavar="FILE.py:NAME", help="Use your own Agent.")]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. Default: your login name.")]
StampOption = Annotated[
    str | None, typer.Option(help="The stamp of what you saw. If that has been decided since, this is refused.")
]
HappenedOption = Annotated[
    bool | None, typer.Option("--happened/--not-happened", help="Whether a call of unknown outcome took effect.")
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's entry, such as R-007.")]
RunScope = Annotated[str | None, typer.Option(help="The run's scope, if it has one.")]
NameFilter = Annotated[str | None, typer.Option("--name", help="Only the runs of this agent.")]
ScopeFilter = Annotated[str | None, typer.Option("--scope", help="Only this scope; '' for the runs that have none.")]
SinceFilter = Annotated[str | None, typer.Option("--since", help="From this date or time, or an age such as 7d.")]
UntilFilter = Annotated[str | None, typer.Option("--until", help="Before this date or time.")]


def ledger_location(given: str | None) -> str:
    """--ledger, else REFLECTORY_LEDGER, else the settings file's `ledger`, else `.reflectory`."""
    if given is not None:
        return given
    if from_environment := os.environ.get("REFLECTORY_LEDGER", "").strip():
        return from_environment
    from reflectory.settings import load_settings

    return str(load_settings().ledger or DEFAULT_LEDGER)


def open_ledger(given: str | None, *, must_exist: bool = True) -> "Ledger":
    """Open the ledger that --ledger names; use it in a `with`. A mistyped path is not shown as an empty ledger."""
    from reflectory.ledger import Ledger

    location = ledger_location(given)
    if must_exist and location != DEFAULT_LEDGER:
        require_existing(location)
    return Ledger(location)


def decider(by: str | None) -> str | None:
    """--by, else the login name. A container's user may have none."""
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        return None


def filters(**options: object) -> dict[str, Any]:
    """The filters that were typed. An empty name or scope stands for the runs that have none."""
    return {name: value or None for name, value in options.items() if value is not None}
