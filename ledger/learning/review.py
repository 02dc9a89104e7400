"""The runs that wait for a person."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from reflectory.ledger.entry import Entry
from reflectory.ledger.records.run import StoredRun

if TYPE_CHECKING:
    from pandas import DataFrame


class Review(list[Entry]):
    """The R-entries that wait for a person, oldest first. `feedback` settles one, and `resume` a paused one."""

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
        """Write a CSV sheet to fill in, which `review(sheet=path)` reads back. Returns how many rows."""
        from reflectory.ledger.transfer.sheet import write_sheet

        return write_sheet(self, Path(path).expanduser(), overwrite=overwrite)

    def to_dataframe(self) -> "DataFrame":
        """The sheet as a data frame, which `review(sheet=...)` reads too. It needs pandas."""
        from reflectory.ledger.display.frames import frame
        from reflectory.ledger.transfer.sheet import table_of

        columns, rows = table_of(self)
        return frame(rows, dict.fromkeys(columns, "object"))

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.markup import render
        from reflectory.ledger.queue.wording import why
        from reflectory.ledger.transfer.sheet import row_of

        rows = []
        for entry in self[:20]:
            run = StoredRun.of(entry)
            # The sheet's `why` also has the calls' reasons, which the page puts beside their arguments.
            rows.append(row_of(entry) | {"calls": entry.waiting, "is_paused": run.is_paused, "why": why(run)})
        return render("review", total=len(self), rows=rows)
