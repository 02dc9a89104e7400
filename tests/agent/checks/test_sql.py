import contextlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectory import checks
from reflectory.ledger.errors import ReflectoryError, UsageError

QUERY = "SELECT name\nFROM city WHERE name <> 'a; B c'"


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "my shop #1?.db"
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE city (id, name); CREATE TABLE sale (city_id, total); INSERT INTO city VALUES (1, 'Oslo')"
        )
    return path


@pytest.mark.parametrize(
    "answer",
    [
        QUERY,
        f"```sql\n{QUERY}\n```",
        f"Not\n```sql\nSELECT 0\n```\nbut\n```\n{QUERY}\n```",
        f"To select cities, run {QUERY}; it lists them.",
        f"Query:\n{QUERY}\n\nWith this you get names.",
        f"Use `{QUERY}` here.",
        {"reason": "Simple.", "sql": QUERY},
    ],
)
def test_a_query_is_found_in_fences_and_in_prose(database, answer):
    assert checks.extract_sql(answer).removesuffix(";") == QUERY
    assert checks.sql(database)(answer).passed


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM city",
        "SELECT 1; DROP TABLE city",
        "SELECT 1;\n\nDrop table city",
        "WITH x AS (SELECT 1) DELETE FROM city",
        "INSERT INTO city SELECT 2, 'Rome'",
        "Run this: INSERT INTO city SELECT 2, 'Rome'",
        "/* SELECT */ UPDATE city SET name = ''",
        "PRAGMA user_version = 3",
        "ATTACH '{folder}/new.db' AS other",
        "VACUUM INTO '{folder}/copy.db'",
    ],
)
def test_a_statement_that_writes_fails_and_changes_nothing(database, statement):
    before = database.read_bytes()
    verdict = checks.sql(database)(statement.format(folder=database.parent))
    assert not verdict.passed and "single SELECT" in verdict.feedback
    assert database.read_bytes() == before and list(database.parent.iterdir()) == [database]


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("SELECT total FROM city", "total is a column of sale. Use only these tables and columns: city(id, name)"),
        ("SELECT nope", "no such column: nope"),
        ("SELECT name FROM city\nWhere nope = 1", "no such column: nope"),
        ("SELECT name FROM city\n\nOrder by nope.", "no such column: nope"),
        ("SELECT name FROM city\nWhere nope nope.", "The query failed"),
        ("SELECT name FROM city\nCross joinn sale", "The query failed"),
        ("SELECT name FROM city\nWher id = 1", "The query failed"),
        ("SELECT name FROM city;\nWHERE id = 1", "single SELECT"),
        ("```sql SELECT nope UNION\nSELECT 1\n```", "no such column: nope"),
        ("SELECT * FROM sales", "sale(city_id, total)"),
        ("SELECT name FROM city WHERE", "The database is SQLite"),
        ("SELECT name FROM city WHERE id = ?", "The query failed"),
        ("SELECT * FROM sale", "returns no rows"),
        ("I do not know.", "has no SQL"),
        ("SELECT '\0'", "plain text"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n", "ran for over 0.1 s"),
    ],
)
def test_a_failing_query_is_told_what_to_change(database, answer, advice):
    verdict = checks.sql(database, seconds=0.1 if "ran for over" in advice else 60, require_rows=True)(answer)
    assert not verdict.passed and advice in verdict.feedback


CLAUSES = [
    "with a as (select 1 as n),",
    "b as (select 'x; Then this.' as t)",
    "select n,",
    "t -- both; See above.\n",
    "from a",
    "cross join b",
    "where n = 1",
    "and t is not null",
    "order by n",
    "limit 5",
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([" ", "\n", "\n\n", "\n  "]), min_size=10, max_size=10),
    st.sampled_from([str.upper, str.capitalize, str]),
    st.sampled_from(
        ["{}", "Try:\n{}\n\nThat's all there is.", "```sql\n{}\n```\nDone.", "{};\nWith this you get one."]
    ),
)
def test_a_planted_query_comes_back_whole(gaps, case, wrapping):
    query = "".join(gap + case(clause) for gap, clause in zip(gaps, CLAUSES, strict=True)).strip()
    assert checks.extract_sql(wrapping.format(query)).removesuffix(";") == query


def test_a_blank_line_does_not_end_a_query(database):
    assert checks.sql(database)("WITH a AS (SELECT 1),\n\nb AS (SELECT 2)\n\nSELECT * FROM a, b").passed


def test_one_check_serves_many_threads(database):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(checks.sql(f"sqlite:///{database}"), [QUERY] * 8))


def test_the_schema_reaches_the_prompt_only_on_request(database):
    assert "city" not in checks.sql(database).requirement
    assert "city(id, name); sale(city_id, total)" in checks.sql(database, show_schema=True).requirement


def test_a_database_that_cannot_be_used_is_refused_when_the_check_is_made(tmp_path):
    (tmp_path / "text.db").write_text("not a database, but long enough to be read as one")
    for location in (tmp_path / "missing.db", tmp_path / "text.db", "mysql://user:hunter2@127.0.0.1/x", 7):
        with pytest.raises(UsageError) as caught:
            checks.sql(location)
        assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "missing.db").exists()


def test_a_lost_database_is_not_blamed_on_the_answer(database):
    check = checks.sql(database)
    database.unlink()
    with pytest.raises(ReflectoryError, match="cannot be read"):
        check(QUERY)


@pytest.mark.skipif(not os.environ.get("REFLECTORY_TEST_POSTGRES"), reason="no Postgres server: run under .ci/postgres")
@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("SELECT 'infinity'::date WHERE 'a' LIKE 'a%'", ""),
        ("SELECT nothing", 'column "nothing" does not exist'),
        ("SELECT 1; COMMIT; CREATE TABLE written (id int)", "single SELECT"),
        ("SELECT 1 AS id INTO written", "single SELECT"),
        ("SELECT pg_sleep(60)", "ran for over 1 s"),
    ],
)
def test_postgresql_runs_one_reading_query_within_the_limit(answer, advice):
    verdict = checks.sql(os.environ["REFLECTORY_TEST_POSTGRES"], seconds=1 if "ran for over" in advice else 60)(answer)
    assert verdict.passed == (not advice) and advice in verdict.feedback
