"""Makes the fixtures. They show what the release did, so this runs only on the code of commit 34bdeb8:

    git worktree add --detach ../release 34bdeb8 && make -C ../release .venv/.test .venv/.ray
    ../release/.venv/bin/python -m tests.released.make [surface] [ledgers] [threads]

Add cases freely, but never change a fixture to make a test pass. Threads that have a fixture are left as they are.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import reflectory
from reflectory.prompts import Prompts
from tests.released import surface
from tests.released.dumps import FIXTURES, dump, write_json
from tests.released.filling import fill, opened, read_back
from tests.released.settings import SAMPLES, read_every_way
from tests.released.stopping import make_threads

RELEASE = "34bdeb8"


def make_surface():
    write_json("names.json", surface.names())
    write_json("ray.json", surface.ray_names())
    write_json("ledger_tools.json", surface.ledger_tool_arguments())
    write_json("commands.json", surface.commands())
    write_json("prompts.json", {name: sorted(Prompts.variables(name)) for name in Prompts.names()})
    with tempfile.TemporaryDirectory() as folder:
        write_json("settings.json", {key: read_every_way(key, Path(folder)) for key in SAMPLES})


def make_ledgers():
    shutil.rmtree(FIXTURES / "ledgers", ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for store, location in {"folder": folder / "runs", "sqlite": folder / "runs.db"}.items():
            with opened(location) as ledger:
                fill(ledger)
                write_json(f"ledgers/{store}.json", read_back(ledger))
        shutil.copytree(folder / "runs", FIXTURES / "ledgers/folder", ignore=shutil.ignore_patterns(".*"))
        (FIXTURES / "ledgers/sqlite.sql").write_text(dump(folder / "runs.db"), encoding="utf-8")


MAKERS = {"surface": make_surface, "ledgers": make_ledgers, "threads": make_threads}

if __name__ == "__main__":
    command = ["git", "describe", "--always", "--dirty", "--abbrev=7", "--exclude=*"]
    found = subprocess.check_output(command, cwd=Path(reflectory.__file__).parent, text=True).strip()
    if found != RELEASE:
        sys.exit(f"This Python imports reflectory from {found}, not from {RELEASE}.\n\n{__doc__}")
    for name in sys.argv[1:] or MAKERS:
        MAKERS[name]()
