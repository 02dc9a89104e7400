"""Writing a file that a user named, without losing one of theirs."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reflectory.ledger.errors import UsageError


def refuse_foreign(path: Path, mark: bytes) -> None:
    """An export may replace an earlier one, which has `mark` near its start, but not a file of the user's own."""
    if os.path.isfile(path) and os.path.getsize(path):
        with suppress(OSError), path.open("rb") as file:
            if mark in file.read(4096):
                return
        raise UsageError(f"{path} exists and is not an earlier export. It was left alone; give another file name.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path`. A reader sees the old file or the new, never a part.

    A private file stays private, and a link stays a link.
    """
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if path.is_file():
            draft.touch(0o600)
        yield draft
        if path.is_file():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
