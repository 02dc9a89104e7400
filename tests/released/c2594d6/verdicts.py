"""A ledger that people have judged, under an error bound, and its review sheet. Only the public API is used.

The agent `triage` labels messages, and its ledger has learned to answer in one scope and not in the other. The agent
`sums` gives typed answers, and its model has earned trust from verdicts.
"""

import csv
import itertools
import json
import re
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from reflectory import Agent, checks
from reflectory.testing import ScriptedModel
from tests.released.dumps import FIXTURES, dump, restore, write_json, write_text
from tests.released.filling import opened

HOME = "c2594d6/verdicts"
STORES = {"folder": "runs", "sqlite": "runs.db"}
VECTOR_FILE = ".reflectory.vectors"
SUBJECTS = {"billing": "invoice charge", "delivery": "parcel courier", "returns": "shoes size"}
TAUGHT = [
    {"task": f"{subject} {word}", "expected": label}
    for word in ("wrong", "late", "missing", "again", "today", "twice", "lost", "help")
    for label, subject in SUBJECTS.items()
]
VOCABULARY = sorted({word for example in TAUGHT for word in example["task"].split()})
OTHER_WORDS = 19  # How many places of a vector all other words share.
OWNERS = [("triage", "acme"), ("triage", "birch"), ("sums", "birch")]
PROBES = [
    ("triage", "acme", "parcel courier late again"),
    ("triage", "acme", "invoice charge wrong"),
    ("triage", "acme", "voucher expired"),
    ("triage", "acme", "jobs in Leeds"),
    ("triage", "acme", "opening hours"),
    ("triage", "birch", "parcel courier late again"),
    ("sums", "birch", "Add 40 and 2"),
    ("sums", "acme", "Add 40 and 2"),
]
# What a reviewer wrote on the sheet, by the row's task. The other rows were left empty.
WRITTEN = {
    "gift card balance": {"correct": "yes"},
    "box arrived open": {"answer": "delivery", "note": "A damaged box is a delivery matter"},
    "newsletter please stop": {"correct": "no"},
}


class Words:
    """Embeds a text as its word counts. Stored vectors are tagged with this class's name and module, so keep both."""

    model = "words"

    def __init__(self):
        self.embedded = []

    def embed_query(self, text):
        self.embedded.append(text)
        vector = [0.0] * (len(VOCABULARY) + OTHER_WORDS)
        for word in re.findall("[a-z]+", text.lower()):
            hashed = len(VOCABULARY) + zlib.crc32(word.encode()) % OTHER_WORDS
            vector[VOCABULARY.index(word) if word in VOCABULARY else hashed] += 1
        return vector

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class Sum(BaseModel):
    total: int


def agent_of(ledger, name="triage", **options):
    """Its model calls every message "billing", and gives 42 for every sum."""
    options = {"name": name, "ledger": ledger, "max_error": 0.4, "seed": 1, **options}
    if name == "sums":  # It has no checks: trust is tied to their code, which differs with the version of Python.
        return Agent(ScriptedModel([{"total": 42}] * 50), output=Sum, **options)
    return Agent(ScriptedModel(["billing"] * 50), checks=[checks.one_of(*SUBJECTS)], **options)


def fill(ledger):
    numbers = itertools.count(1)

    def run(task, scope="acme", name="triage", **options):
        # A sheet's stamps depend on the run ids, so with fixed ones a single sheet serves both stores.
        return agent_of(ledger, name, **options).run(task, scope=scope, run_id=f"run-{next(numbers)}").entry.id

    triage, sums = agent_of(ledger), agent_of(ledger, "sums")
    triage.teach(TAUGHT, "acme")
    triage.teach([{"task": "parcel courier late", "expected": "returns"}], "birch")
    unsure = {task: run(task) for task in ("voucher expired", "zip broke", "jobs in Leeds", *WRITTEN)}
    triage.feedback(unsure["voucher expired"], answer="billing", scope="acme")
    triage.feedback(unsure["zip broke"], answer="returns", note="A fault is a return", scope="acme")
    triage.feedback(unsure["jobs in Leeds"], correct=False, scope="acme")
    triage.feedback(unsure["gift card balance"], note="Gift cards are money", scope="acme")
    triage.feedback(run("parcel courier missing today", audit=1), correct=True, scope="acme")
    run("shoes size wrong again", audit=1)
    run("invoice charge late today", audit=0)
    run("where is my order", scope="birch")
    sums.feedback(run("Add 20 and 20", "birch", "sums"), answer=Sum(total=40), scope="birch")
    for first in range(20):
        sums.feedback(run(f"Add {first} and {42 - first}", "birch", "sums", audit=1), correct=True, scope="birch")
    run("Add 21 and 21", "birch", "sums", audit=1)


def waiting(ledger):
    return {f"{name} in {scope}": [each.id for each in agent_of(ledger, name).review(scope)] for name, scope in OWNERS}


def learned(ledger):
    bounds = [bound.model_dump(mode="json", exclude={"periods", "curve"}) for bound in ledger.stats().bounds]
    return {"lessons": [lesson.model_dump(mode="json") for lesson in ledger.lessons()], "bounds": bounds}


def answers(ledger):
    found = {}
    for name, scope, task in PROBES:
        result = agent_of(ledger, name).run(task, scope=scope)
        said = {"ok": result.ok, "text": result.text, "source": result.source, "stop_reason": result.stop_reason}
        found[f"{name} in {scope}: {task}"] = said | {"confidence": result.confidence}
    return found


def restored(store, folder):
    """The location of a copy of the fixture."""
    if store == "sqlite":
        return restore(f"{HOME}/sqlite.sql", folder / STORES[store])
    location = shutil.copytree(FIXTURES / HOME / "folder", folder / STORES[store])
    restore(f"{HOME}/folder.vectors.sql", location / VECTOR_FILE)
    return location


def stored_entries(store):
    """The entries as they stand in the fixture. `make` has checked that the release read them just so."""
    if store == "folder":
        bodies = json.loads((FIXTURES / HOME / "folder/reflection.json").read_text(encoding="utf-8"))["data"]
    else:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript((FIXTURES / HOME / "sqlite.sql").read_text(encoding="utf-8"))
            bodies = [json.loads(body) for (body,) in connection.execute("SELECT body FROM reflectory_entries")]
    return {body["id"]: body for body in bodies}


def make():
    shutil.rmtree(FIXTURES / HOME, ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        folder, readings = Path(name), []
        for location in STORES.values():
            with opened(folder / location, embeddings=Words()) as ledger:
                fill(ledger)
        write_text(f"{HOME}/sqlite.sql", dump(folder / "runs.db"))
        write_text(f"{HOME}/folder.vectors.sql", dump(folder / "runs" / VECTOR_FILE))
        shutil.copytree(folder / "runs", FIXTURES / HOME / "folder", ignore=shutil.ignore_patterns(".*"))
        for store, location in STORES.items():
            with opened(folder / location, days=1, embeddings=Words()) as ledger:
                assert {entry.id: entry.to_dict() for entry in ledger.entries()} == stored_entries(store)
                agent_of(ledger).review("acme").export(FIXTURES / HOME / "blank.csv")
                readings.append({"waiting": waiting(ledger), "learned": learned(ledger), "answers": answers(ledger)})
    assert readings[0] == readings[1]
    for part, reading in readings[0].items():
        write_json(f"{HOME}/{part}.json", reading)
    _fill_in(FIXTURES / HOME / "blank.csv", FIXTURES / HOME / "filled.csv")


def _fill_in(blank, filled):
    with blank.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with filled.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | WRITTEN.get(row["task"], {}) for row in rows)
