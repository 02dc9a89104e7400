import json
import random
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from ledger_samples import DURABLE, recalled, record, snapshot

from reflectory.ledger import Ledger, UsageError
from reflectory.ledger.index import cards_of
from reflectory.ledger.learning import mirror, vectors
from reflectory.ledger.learning.embeddings import model_tag
from reflectory.ledger.learning.teaching import Example
from reflectory.ledger.learning.vectors import VectorIndex

pytestmark = pytest.mark.filterwarnings("error:The embeddings failed")
durable = pytest.mark.parametrize("location", DURABLE, indirect=True)
SIDE_FILE = ".reflectory.vectors"


class Drawn:
    """A random direction for each text, which a word shares with its mirror image."""

    def __init__(self, model="one", width=32):
        self.model, self.shape, self.queries, self.documents = model, [width], [], []

    def vector(self, text):
        seed = zlib.crc32(f"{self.model} {min(text, text[::-1])}".encode(errors="replace"))
        drawn = np.random.default_rng(seed).normal(size=self.shape)
        return drawn / np.linalg.norm(drawn)

    def embed_query(self, text):
        self.queries.append(text)
        return (3 * self.vector(text)).tolist()

    def embed_documents(self, texts):
        self.documents += texts
        return [(3 * self.vector(text)).tolist() for text in texts]


@pytest.fixture
def ledger(location):
    with Ledger(location, embeddings=Drawn()) as opened:
        yield opened


def teach(ledger, *tasks, answer=None, scope=None, shared=False):
    examples = [Example(task, answer or task.upper()) for task in tasks]
    return ledger.add_examples(examples, name=None, scope=scope, shared=shared)


def stored(ledger):
    with ledger.store.read() as tx:
        return tx.count_vectors()


def holding(folder, text):
    raw = Drawn().vector(text).astype("<f4").tobytes()
    return [file.name for file in folder.rglob("*") if file.is_file() and raw in file.read_bytes()]


def test_the_oldest_of_thousands_of_examples_is_found_by_meaning():
    ledger = Ledger(embeddings=Drawn(width=256))
    teach(ledger, "drawer", *(f"n{number}" for number in range(2_100)))
    assert recalled(ledger, "reward") == ["DRAWER"]


@durable
def test_a_ledger_that_is_opened_again_embeds_nothing_but_the_query(ledger, location):
    teach(ledger, "drawer", "stressed")
    ledger.feedback(record(ledger, "diaper").id, answer="DIAPER", note="Be brief")
    assert (ledger.embeddings.queries, len(ledger.embeddings.documents)) == ([], 4)
    with Ledger(location, embeddings=Drawn()) as again:
        assert recalled(again, "reward") + recalled(again, "repaid") == ["DRAWER", "DIAPER"]
        assert (again.embeddings.queries, again.embeddings.documents) == (["reward", "repaid"], [])


@durable
@pytest.mark.parametrize("other", [{"model": "two"}, {"width": 48}])
def test_the_vectors_of_two_models_are_never_mixed(ledger, location, other):
    teach(ledger, "drawer", "stressed")
    with Ledger(location, embeddings=Drawn(**other)) as again:
        assert recalled(again, "reward") == ["DRAWER"]
        assert sorted(again.embeddings.documents) == ["drawer", "stressed"]
    assert recalled(ledger, "desserts") == ["STRESSED"]


def test_a_model_that_changes_its_width_after_the_vectors_were_read_replaces_them(tmp_path):
    teach(Ledger(tmp_path, embeddings=Drawn()), "drawer")
    ledger = Ledger(tmp_path, embeddings=Drawn(width=48))
    teach(ledger, "stressed")
    assert recalled(ledger, "reward") == ["DRAWER"]


def test_a_model_is_told_by_its_settings_and_not_by_its_key_or_its_use():
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_ollama import OllamaEmbeddings
    from langchain_openai import OpenAIEmbeddings

    def openai(**options):
        return OpenAIEmbeddings(**{"api_key": "one", "base_url": "http://127.0.0.1:9/v1", **options})

    def having(**attributes):
        vars(made := Drawn(model=None)).update(attributes)
        return made

    models = [openai(), openai(model="other"), openai(dimensions=8), openai(base_url="http://127.0.0.1:9/v2")]
    models += [OllamaEmbeddings(model=name, base_url="http://127.0.0.1:9") for name in "ab"]
    models += [DeterministicFakeEmbedding(size=size) for size in (8, 9)]
    models += [having(inner=inner) for inner in models[:2]]
    models += [having(encode_kwargs={"prompt": prompt}) for prompt in "ab"]
    assert len(set(map(model_tag, models)) - {None}) == len(models)
    assert model_tag(openai(api_key="two", chunk_size=5, max_retries=9)) == model_tag(openai())
    assert model_tag(having(calls=7, cache={"a": "b"}, api_key="k")) == model_tag(having())
    assert model_tag(having(encode=len)) is model_tag(having(model=object())) is None


def test_a_task_is_embedded_once_for_its_run_and_its_feedback(ledger):
    teach(ledger, "drawer")
    for task in ("first", "second", "third"):
        recalled(ledger, task), recalled(ledger, task)
        ledger.feedback(record(ledger, task).id, correct=True)
    ledger.feedback("R-001", answer="changed")
    assert recalled(ledger, "driht") + recalled(ledger, "reward") == ["4", "changed"]
    assert ledger.embeddings.queries == ["first", "second", "third", "driht", "reward"]
    assert (ledger.embeddings.documents, stored(ledger)) == (["drawer", "first"], 4)


def test_a_query_vector_is_not_stored_for_a_model_that_embeds_documents_differently():
    ledger = Ledger(embeddings=Drawn())
    ledger.embeddings.embed_query = lambda text: ledger.embeddings.vector(f"query: {text}").tolist()
    teach(ledger, "drawer")
    for task in ("first", "second"):
        recalled(ledger, task)
        ledger.feedback(record(ledger, task).id, correct=True)
    assert ledger.embeddings.documents == ["drawer", "first", "second"]


def test_no_lock_is_held_while_embedding_and_what_is_forgotten_meanwhile_leaves_no_vector(ledger):
    def embed_documents(texts):
        assert not ledger.store.in_transaction
        ledger.forget("R-001")
        return Drawn().embed_documents(texts)

    ledger.embeddings.embed_documents = embed_documents
    teach(ledger, "drawer", "stressed")
    assert (stored(ledger), recalled(ledger, "reward"), recalled(ledger, "desserts")) == (1, [], ["STRESSED"])


@pytest.mark.parametrize("given", [1 / 3, [], [[1.0], [1.0]], [[float("nan")]], [[]], [["one"]], None])
def test_embeddings_that_give_nonsense_cost_neither_an_example_nor_recall_by_words(given):
    ledger = Ledger(embeddings=Drawn())
    ledger.embeddings.embed_documents = lambda texts: given
    with pytest.warns(UserWarning, match="embeddings failed.*later recall"):
        assert teach(ledger, "drawer") == 1
    with pytest.warns(UserWarning, match="embeddings failed.*words only"):
        assert recalled(ledger, "the drawer") == ["DRAWER"]
    del ledger.embeddings.embed_documents
    assert recalled(ledger, "reward") == ["DRAWER"]


@pytest.mark.parametrize("given", ["locl", "", 7, Drawn, True])
def test_what_is_no_embeddings_is_refused_before_a_file_is_made(given, tmp_path):
    with pytest.raises(UsageError, match='Give "local"'):
        Ledger(tmp_path / "runs.db", embeddings=given)
    assert not list(tmp_path.iterdir())


def test_an_evaluation_does_not_recall_its_own_case_by_meaning():
    ledger = Ledger(embeddings=Drawn())
    teach(ledger, "drawer", "reward")
    assert recalled(ledger, "drawer", held_out=True) == ["REWARD"]


def test_a_ledger_without_embeddings_erases_the_vectors_from_every_file(ledger, location, tmp_path):
    ledger.clock = lambda: datetime.now(UTC) - timedelta(days=9)
    teach(ledger, "forgotten", "kept"), teach(ledger, "tenant", "kept", scope="one")
    record(ledger, "aged", proved=True), recalled(ledger, "dega")
    in_files = isinstance(location, Path)
    assert all(holding(tmp_path, text) for text in ("forgotten", "tenant", "aged")) == in_files
    with Ledger(location) if location else ledger as eraser:
        eraser.forget("R-001")
        assert (stored(ledger), holding(tmp_path, "forgotten")) == (4, [])
        erased = eraser.forget_scope("one")
        assert (erased.vectors, "vectors 2" in str(erased), holding(tmp_path, "tenant")) == (2, True, [])
        eraser.clock = lambda: datetime.now(UTC)
        assert (eraser.prune("1d").vectors, holding(tmp_path, "aged")) == (1, [])
    assert (stored(ledger), bool(holding(tmp_path, "kept"))) == (1, in_files)
    assert [recalled(ledger, text) for text in ("nettogrof", "dega", "tpek")] == [[], [], ["KEPT"]]


@pytest.mark.parametrize("location", ["sqlite", "folder"], indirect=True)
def test_verify_fix_erases_the_vector_of_an_entry_that_was_deleted_by_hand(ledger, location, tmp_path):
    teach(ledger, "drawer", "kept")
    if location.is_dir():
        entries = json.loads((location / "reflection.json").read_bytes())["data"]
        (location / "reflection.json").write_text(json.dumps(entries[1:]))
    else:
        with ledger.store.transaction() as tx:
            tx.do("DELETE FROM reflectory_entries WHERE id = 'R-001'")
    ledger.verify(fix=True)
    assert (holding(tmp_path, "drawer"), stored(ledger), recalled(ledger, "reward")) == ([], 1, [])


def test_vectors_leave_the_files_of_a_folder_as_they_were_and_are_as_private(tmp_path):
    teach(Ledger(tmp_path), "drawer")
    (tmp_path / "reflection.json").chmod(0o600)
    before = snapshot(tmp_path)
    assert recalled(Ledger(tmp_path, embeddings=Drawn()), "reward") == ["DRAWER"]
    assert snapshot(tmp_path) == before | {SIDE_FILE: (tmp_path / SIDE_FILE).read_bytes()}
    assert (tmp_path / SIDE_FILE).stat().st_mode & 0o777 == 0o600


DAMAGE = {
    "text": lambda raw: b"no database" * 99 + raw,
    "cut": lambda raw: raw[: len(raw) // 2],
    "empty": lambda raw: b"",
    "one vector": lambda raw: raw.replace(Drawn().vector("drawer").astype("<f4").tobytes()[:64], bytes(64)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_side_file_is_made_again_and_does_not_stop_erasure(damage, tmp_path):
    teach(Ledger(tmp_path, embeddings=Drawn()), "drawer", "stressed")
    damaged = DAMAGE[damage]((file := tmp_path / SIDE_FILE).read_bytes())
    file.write_bytes(damaged)
    for embeds in (True, False):
        ledger = Ledger(tmp_path, embeddings=Drawn())
        assert (recalled(ledger, "reward"), "drawer" in ledger.embeddings.documents) == (["DRAWER"], embeds)
    file.write_bytes(damaged)
    Ledger(tmp_path).forget("R-002")
    assert holding(tmp_path, "stressed") == []


def test_a_read_only_side_file_is_read_and_then_erased_whole(tmp_path, monkeypatch):
    teach(Ledger(tmp_path, embeddings=Drawn()), "drawer")
    connect = sqlite3.connect  # Permissions would not hold back root.
    monkeypatch.setattr(
        sqlite3, "connect", lambda address, **options: connect(address.replace("=rw", "=ro"), **options)
    )
    ledger = Ledger(tmp_path, embeddings=Drawn())
    teach(ledger, "stressed")
    assert recalled(ledger, "reward") + recalled(ledger, "desserts") == ["DRAWER", "STRESSED"]
    assert ledger.embeddings.documents == ["stressed"]
    ledger.forget("R-001")
    assert holding(tmp_path, "drawer") == []


def expected(ledger, scope):
    """The confirmed examples, derived the slow way. Newest first."""
    standing = {}
    for entry in ledger.entries():
        for card in cards_of(entry.to_dict()):
            if card.kind == "example" and card.rank and (entry.get("shared") or entry.scope == scope):
                standing.setdefault(card.topic, []).append((card.standing, bool(entry.get("shared")), card))
    chosen = [max(rivals)[1:] for rivals in standing.values()]
    own = {card.task.lower() for shared, card in chosen if not shared}
    cards = [card for shared, card in chosen if not shared or card.task.lower() not in own]
    return sorted(cards, key=lambda card: card.id, reverse=True)


def change(ledger, chance):
    task, answer = chance.choice(["task", "Task"]) + f" {chance.randrange(6)}", chance.choice("abc")
    scope, entries = chance.choice([None, "one"]), [entry for entry in ledger.entries() if not entry.get("forgotten")]
    match chance.choice("ttssrrffffwxx") if entries else "r", entries and chance.choice(entries):
        case "t", _:
            teach(ledger, task, answer=answer, scope=scope)
        case "s", _:
            teach(ledger, task, answer=answer, shared=True)
        case "r", _:
            record(ledger, task, answer, scope=scope, proved=True)
        case "f", entry:
            ledger.feedback(entry.id, answer=answer, scope=entry.scope)
        case "w", entry:
            ledger.feedback(entry.id, correct=False, scope=entry.scope)
        case "x", entry:
            ledger.forget(entry.id, scope=entry.scope)


@pytest.mark.parametrize(
    ("location", "steps"), [("memory", 300), *((store, 40) for store in DURABLE)], indirect=["location"]
)
def test_the_confirmed_examples_are_those_of_the_entries_after_any_changes(ledger, location, steps):
    chance, model, before = random.Random(steps), Drawn(), {}
    index = VectorIndex(ledger.store, model, stored=False)
    with Ledger(location) if location else ledger as writer:
        for step in range(steps):
            change(writer, chance)
            if step % 97 == 30:
                writer.forget_scope("one")
            scope, query = chance.choice([None, "one"]), index.embed(f"query {step}")
            cards = expected(ledger, scope)
            with index.confirmed(None, scope) as examples:
                assert len(examples) == len(cards)
                assert (examples.newest(999)[0], examples.newest(2)[0]) == (cards, cards[:2])
                nearest, matrix = examples.nearest(query, 3)
                assert nearest == sorted(cards, key=lambda card: -model.vector(card.task) @ query)[:3]
                assert all(np.allclose(row, model.vector(card.task)) for card, row in zip(nearest, matrix, strict=True))
                assert before.setdefault(examples.steps, cards) == cards
    assert max(map(len, before.values())) > 3


def test_a_change_is_taken_in_place_and_a_plain_run_changes_nothing(ledger, monkeypatch):
    teach(ledger, *(f"n{number}" for number in range(20)))
    index = ledger.vectors
    with index.confirmed(None, None) as examples:
        steps = examples.steps
    monkeypatch.delattr(mirror.Mirror, "_resize")
    entry = record(ledger, "drawer", proved=True)
    with index.confirmed(None, None) as examples:
        assert (examples.steps, len(examples)) == (steps, 20)
    ledger.feedback(entry.id, answer="new"), ledger.forget("R-003")
    with index.confirmed(None, None) as examples:
        assert (examples.steps != steps, examples.nearest(index.embed("reward"), 1)[0][0].text) == (True, "new")


def test_the_mirrors_of_many_scopes_are_dropped_and_read_again_without_embedding(monkeypatch):
    monkeypatch.setattr(vectors, "MAX_BYTES", 200_000)
    ledger = Ledger(embeddings=Drawn())
    for number in range(60):
        teach(ledger, f"drawer{number}", scope=str(number))
    assert sum(held.mirror.size for held in ledger.vectors._held.values()) <= 200_000
    ledger.vectors.forget_recent()
    assert (recalled(ledger, "0reward", scope="0"), len(ledger.embeddings.documents)) == (["DRAWER0"], 60)


def test_threads_teach_and_search_at_once(ledger):
    def work(number):
        task, scope = f"drawer{number}", str(number % 2)
        teach(ledger, task, **({"scope": scope} if number % 3 else {"shared": True}))
        query = ledger.vectors.embed(task[::-1])
        with ledger.vectors.confirmed(None, scope) as examples:
            return examples.nearest(query, 1)[0][0].task

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == [f"drawer{number}" for number in range(16)]


@pytest.mark.slow
@durable
def test_what_another_process_teaches_and_forgets_counts_at_once_and_is_not_embedded_again(location):
    def elsewhere(code):
        start = "import sys; from reflectory import Ledger; from reflectory.ledger.learning.teaching import Example; "
        subprocess.run([sys.executable, "-c", start + code, str(location)], check=True)

    with Ledger(location, embeddings="local") as ledger:
        teach(ledger, "How long do I bake bread?")
        assert recalled(ledger, "automobile coverage") == []
        ledger.embeddings.embed_documents = None
        elsewhere(
            "Ledger(sys.argv[1], embeddings='local')"
            ".add_examples([Example('car insurance', 'form 7')], name=None, scope=None)"
        )
        assert recalled(ledger, "automobile coverage") == ["form 7"]
        elsewhere("Ledger(sys.argv[1]).forget('R-002')")
        assert (recalled(ledger, "automobile coverage"), stored(ledger)) == ([], 1)
