"""`report`: the statistics and the runs as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from reflectory.cli.options import LedgerOption, NameFilter, ScopeFilter, SinceFilter, UntilFilter, filters, open_ledger
from reflectory.display.terminal import say
from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.transfer.files import replacing

MOST_RUNS = 20_000


def report(
    target: Annotated[str, typer.Argument(help="The .html file to write.")] = "report.html",
    runs: Annotated[int, typer.Option("--runs", min=0, max=MOST_RUNS, help="List this many of the latest.")] = 1000,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a report.")] = False,
    name: NameFilter = None,
    scope: ScopeFilter = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ledger: LedgerOption = None,
) -> None:
    """Write one HTML page with charts and a searchable list of runs."""
    from reflectory.ledger.transfer.report import SIGNATURE, report_html

    path = Path(target).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"A report is written to an .html file, not to {target!r}. A ledger goes after --ledger.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(500):
                raise UsageError(f"{target} exists and is not a report. Name another file, or add --overwrite.")
    with open_ledger(ledger) as book:
        page = report_html(book, runs=runs, filters=filters(name=name, scope=scope, since=since, until=until))
    try:
        with replacing(path) as draft:  # A web server may be reading the last one.
            draft.write_text(page, encoding="utf-8")
    except OSError as error:
        raise ReflectoryError(f"{path} cannot be written: {error.strerror}. Name another place.") from None
    say(f"Wrote {target}.")
