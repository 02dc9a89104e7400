"""Writes and reads the fixtures' files."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")


def write_json(name, mapping):
    """One key a line."""
    lines = [f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in mapping.items()]
    (FIXTURES / name).parent.mkdir(parents=True, exist_ok=True)
    (FIXTURES / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_json(name):
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def dump(database):
    """A SQLite file as SQL, one statement a line."""
    with closing(sqlite3.connect(database)) as connection:
        lines = [" ".join(line.split()) if line.startswith("CREATE") else line for line in connection.iterdump()]
    return "\n".join(lines) + "\n"


def restore(name, database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("PRAGMA synchronous = OFF;" + (FIXTURES / name).read_text(encoding="utf-8"))
    return database
