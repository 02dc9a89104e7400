"""Writes, reads and compares the fixtures' files."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
# Each released commit, and how the names of its fixtures begin.
RELEASES = {"34bdeb8": "", "c2594d6": "c2594d6/"}
# A resume reads only the latest checkpoint of each namespace, and the rest is nine tenths of the file.
PRUNE = """
DELETE FROM checkpoints WHERE (checkpoint_ns, checkpoint_id) NOT IN
    (SELECT checkpoint_ns, max(checkpoint_id) FROM checkpoints GROUP BY thread_id, checkpoint_ns);
DELETE FROM writes WHERE (checkpoint_ns, checkpoint_id) NOT IN (SELECT checkpoint_ns, checkpoint_id FROM checkpoints);
"""


def write_text(name, text):
    (FIXTURES / name).parent.mkdir(parents=True, exist_ok=True)
    (FIXTURES / name).write_text(text, encoding="utf-8")


def write_json(name, mapping):
    """One key a line."""
    lines = [f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in mapping.items()]
    write_text(name, "{\n" + ",\n".join(lines) + "\n}\n")


def read_json(name):
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def dump(database):
    """A SQLite file as SQL, one statement a line."""
    with closing(sqlite3.connect(database)) as connection:
        lines = [" ".join(line.split()) if line.startswith("CREATE") else line for line in connection.iterdump()]
    return "\n".join(lines) + "\n"


def keep_latest_checkpoints(database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(PRUNE)


def restore(name, database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("PRAGMA synchronous = OFF;" + (FIXTURES / name).read_text(encoding="utf-8"))
    return database


def narrowed(value, like):
    """`value` without the keys that were added since `like`."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: narrowed(inner, like[key]) for key, inner in value.items() if key in like}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [narrowed(*pair) for pair in zip(value, like, strict=True)]
    return value
