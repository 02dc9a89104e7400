"""`verify`, `export` and `import`."""

from pathlib import Path
from typing import Annotated

import typer

from reflectory.cli.options import JsonOption, LedgerOption, open_ledger
from reflectory.display.terminal import print_json, say
from reflectory.ledger.location import require_existing
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.transfer.files import refuse_foreign


def _entries(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}"


def verify(
    fix: Annotated[bool, typer.Option("--fix", help="Renew checksums or the index after an edit by hand.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on warnings too.")] = False,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the ledger's files, checksums and links."""
    with open_ledger(ledger) as book:
        found = book.verify(fix=fix)
    if as_json:
        print_json(found)
    else:
        for label, lines in (("Error", found.errors), ("Warning", found.warnings)):
            for line in lines:
                say(f"{label}: {line}")
        faults = f"{len(found.errors)} error(s), {len(found.warnings)} warning(s)"
        say(f"{book.location}: {_entries(sum(found.entries.values()))}, {faults}.")
    if not found.ok or (strict and found.warnings):
        raise typer.Exit(1)


def export(
    target: Annotated[str, typer.Argument(help="A folder, a .csv file, or an .ics file for the schedule.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another ledger or file there.")] = False,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the ledger as JSON files, a spreadsheet or a calendar."""
    with open_ledger(ledger) as book:
        if target.lower().endswith(".ics"):
            calendar = book.to_ics()
            write_calendar(Path(target).expanduser(), calendar, overwrite=overwrite)
            count = calendar.count("\r\nBEGIN:VEVENT\r\n")
        else:
            count = book.export(target, overwrite=overwrite)
    if as_json:
        print_json({"exported": count, "to": target})
    else:
        say(f"Exported {_entries(count)} to {target}.")


def write_calendar(path: Path, text: str, *, overwrite: bool = False) -> None:
    if not overwrite:
        refuse_foreign(path, b"PRODID:-//Reflectory//")
    path.write_bytes(text.encode("utf-8", "backslashreplace"))


def import_(
    source: Annotated[str, typer.Argument(help="A folder of JSON files, or any other ledger.")],
    trust: Annotated[
        bool, typer.Option("--trust", help="It is your own ledger: keep recalling what it learned.")
    ] = False,
    renumber: Annotated[bool, typer.Option("--renumber", help="Give new ids to entries whose id is taken.")] = False,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add another ledger's entries to this one, all or none."""
    require_existing(source)  # Before the target is opened, which would create it.
    with open_ledger(ledger, must_exist=False) as book:
        count = book.load(source, trust=trust, renumber=renumber)
        runs = map(StoredRun.of, book.entries("reflection", newest_first=True))
        doubted = count and not trust and any(run.is_imported for run in runs)
    if as_json:
        print_json({"imported": count, "into": book.location})
    else:
        say(f"Imported {_entries(count)} into {book.location}.")
    if doubted:
        say("Imported runs are not recalled until confirmed. If they are yours, import again with --trust.", err=True)
