"""The tables of a SQL ledger, as named steps that run when it is opened. Add steps; never edit a released one.

The entries and the marks are the ledger. The vectors are a cache, and the rest an index that `index.facts_of` derives.
"""

REINDEX = "REINDEX"
"""In place of a statement: derive the index afresh, after the last step. A change to `facts_of` or `terms` needs it."""

INDEX_TABLES = tuple(
    f"reflectory_{name}" for name in ("links", "tallies", "topics", "cards", "terms", "postings", "notes", "queue")
)

MIGRATIONS: dict[str, tuple[str, ...]] = {
    "0001_entries": (
        """CREATE TABLE reflectory_entries (
            seq {serial}, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, run BIGINT, body TEXT NOT NULL)""",
        "CREATE INDEX reflectory_entries_kind ON reflectory_entries (kind, seq)",
        "CREATE INDEX reflectory_entries_run ON reflectory_entries (run) WHERE run IS NOT NULL",
        "CREATE TABLE reflectory_numbers (kind TEXT PRIMARY KEY, highest BIGINT NOT NULL) {keyed}",
        "CREATE TABLE reflectory_envelopes (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
        "CREATE TABLE reflectory_links (target BIGINT, seq BIGINT, PRIMARY KEY (target, seq)) {keyed}",
    ),
    "0002_learning": (
        """CREATE TABLE reflectory_tallies (
            space BIGINT, name TEXT, tries BIGINT NOT NULL, wins BIGINT NOT NULL, tokens BIGINT NOT NULL,
            PRIMARY KEY (space, name)) {keyed}""",
        "CREATE TABLE reflectory_topics (topic {serial}, digest BIGINT NOT NULL UNIQUE)",
        "CREATE TABLE reflectory_cards (topic BIGINT NOT NULL, standing TEXT {bytewise}, seq BIGINT, body TEXT)",
        "CREATE UNIQUE INDEX reflectory_cards_best ON reflectory_cards (topic, standing, seq)",
        "CREATE TABLE reflectory_terms (term BIGINT PRIMARY KEY, topics BIGINT NOT NULL) {keyed}",
        "CREATE TABLE reflectory_postings (term BIGINT, topic BIGINT, PRIMARY KEY (term, topic)) {keyed}",
        REINDEX,
    ),
    "0003_verdicts": (REINDEX,),
    "0004_vectors": (
        """CREATE TABLE reflectory_notes (
            space BIGINT, id TEXT, epoch BIGINT NOT NULL, version BIGINT NOT NULL, body TEXT,
            PRIMARY KEY (space, id)) {keyed}""",
        "CREATE UNIQUE INDEX reflectory_notes_order ON reflectory_notes (space, version)",
        "CREATE TABLE reflectory_vectors (card BIGINT, model TEXT, vector {bytes} NOT NULL, PRIMARY KEY (card, model))",
        REINDEX,
    ),
    "0005_queue": (
        "CREATE TABLE reflectory_marks (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE reflectory_queue (
            line BIGINT, number BIGINT, seq BIGINT, PRIMARY KEY (line, number, seq)) {keyed}""",
        REINDEX,
    ),
}
