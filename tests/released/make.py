"""Makes a release's fixtures. They show what it did, so this runs only on the code of a commit in `MAKERS`:

    git worktree add --detach ../release COMMIT && make -C ../release .venv/.test
    ../release/.venv/bin/python -m tests.released.make [PART ...]

Add cases freely, but never change a fixture to make a test pass. Threads that have a fixture are left as they are.
"""

import importlib
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import reflectory
from reflectory.prompts import Prompts
from tests.released import settings, surface
from tests.released.dumps import FIXTURES, RELEASES, dump, write_json, write_text
from tests.released.filling import fill, opened, read_back
from tests.released.stopping import make_threads


def make_surface(release, names, new_settings):
    prefix = RELEASES[release]
    write_json(f"{prefix}names.json", names())
    write_json(f"{prefix}ledger_tools.json", surface.ledger_tool_arguments())
    write_json(f"{prefix}commands.json", surface.commands())
    write_json(f"{prefix}prompts.json", {name: sorted(Prompts.variables(name)) for name in Prompts.names()})
    with tempfile.TemporaryDirectory() as folder:
        write_json(f"{prefix}settings.json", {key: settings.read_every_way(key, Path(folder)) for key in new_settings})
    with mock.patch.dict(sys.modules, ray=mock.MagicMock()):  # Only our own signatures are read.
        write_json(f"{prefix}ray.json", surface.ray_names())


def make_ledgers():
    shutil.rmtree(FIXTURES / "ledgers", ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for store, location in {"folder": folder / "runs", "sqlite": folder / "runs.db"}.items():
            with opened(location) as ledger:
                fill(ledger)
                write_json(f"ledgers/{store}.json", read_back(ledger))
        shutil.copytree(folder / "runs", FIXTURES / "ledgers/folder", ignore=shutil.ignore_patterns(".*"))
        write_text("ledgers/sqlite.sql", dump(folder / "runs.db"))


def of_c2594d6(module, function="make"):
    """Imported only when it is called, since an earlier release lacks names that these modules use."""
    return lambda: getattr(importlib.import_module(f"tests.released.c2594d6.{module}"), function)()


MAKERS = {
    "34bdeb8": {
        "surface": partial(make_surface, "34bdeb8", surface.names, settings.FIRST),
        "ledgers": make_ledgers,
        "threads": make_threads,
    },
    "c2594d6": {
        "surface": partial(make_surface, "c2594d6", of_c2594d6("manual", "names_shown"), settings.ADDED_IN_C2594D6),
        **{part: of_c2594d6(part) for part in ("verdicts", "approvals", "jobs", "reports")},
    },
}

if __name__ == "__main__":
    command = ["git", "describe", "--always", "--dirty", "--abbrev=7", "--exclude=*"]
    found = subprocess.check_output(command, cwd=Path(reflectory.__file__).parent, text=True).strip()
    if found not in MAKERS:
        sys.exit(f"This Python imports reflectory from {found}, not from {' or '.join(MAKERS)}.\n\n{__doc__}")
    for name in sys.argv[1:] or MAKERS[found]:
        MAKERS[found][name]()
