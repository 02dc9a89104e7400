import csv
from typing import Literal

import pytest
from pages import Page
from prometheus_client import CollectorRegistry
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, UsageError, checks
from reflectory.ledger import NotFoundError
from reflectory.testing import ScriptedModel

LABELS = checks.one_of("lost", "billing")


class Invoice(BaseModel):
    total: float


def echo(**options):
    return Agent(executor=lambda task: task, **{"checks": [LABELS], "limits": Limits(attempts=1)} | options)


def ids(entries):
    return [entry.id for entry in entries]


def filled(path, **cells):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | cells.get(row["id"].replace("-", ""), {}) for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_what_waits_is_what_paused_or_gave_up_until_a_verdict_settles_it():
    agent = echo(on_give_up="ask", checkpointer=":memory:")
    for task, scope in [("paused", None), ("lost", None), ("other", None), ("theirs", "t")]:
        agent.run(task, scope=scope)
    echo(name="another", ledger=agent.ledger).run("not ours")
    agent.teach([{"task": "taught", "expected": "lost"}])
    assert (ids(agent.review()), ids(agent.review(scope="t"))) == (["R-001", "R-003"], ["R-004"])
    assert ids(agent.review(everything=True)) == ["R-001", "R-002", "R-003"]
    assert "2 runs wait" in Page(agent.review()).text
    agent.resume(agent.review()[0].thread_id, answer="lost")
    agent.feedback("R-003", note="A note is no verdict")
    assert ids(agent.review()) == ["R-003"]


@pytest.mark.parametrize("learn", [True, False])
def test_an_answer_given_to_resume_is_an_example_and_no_credit_to_the_agent(learn):
    agent = echo(on_give_up="ask", checkpointer=":memory:", learn=learn)
    assert agent.resume(agent.run("My card is gone").thread_id, answer="lost").ok
    found = agent.ledger.recall("Is my card gone?", name="agent", scope=None)
    assert [(memory.kind, memory.text) for memory in found] == [("example", "lost")] * learn
    assert (agent.review(), agent.ledger.stats().verdicts, agent.ledger.stats().passed_rate) == ([], 0, 0)


def test_passing_the_checks_and_being_right_are_two_figures():
    registry = CollectorRegistry()
    agent = echo(metrics=registry)
    runs = [agent.run("lost").entry.id for _ in range(10)]
    assert (agent.ledger.stats().passed_rate, agent.ledger.stats().right_rate) == (1, None)
    for run, answer in zip(runs, ["billing"] * 3 + ["lost"] * 5, strict=False):
        agent.ledger.feedback(run, answer=answer)
    agent.feedback(runs[-3], correct=False)
    stats = agent.ledger.stats()
    assert (stats.checked, stats.passed_rate, stats.verdicts, stats.right_rate) == (10, 1, 8, 0.5)
    assert "100% passed its checks, of 10 runs 50% right, by people's verdicts on 8 runs" in Page(stats).text
    assert registry.get_sample_value("reflectory_passed_checks_total", {"agent": "agent"}) == 10
    for verdict in ("right", "wrong"):
        assert registry.get_sample_value("reflectory_verdicts", {"agent": "agent", "verdict": verdict}) == 4


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"output": Invoice, "checks": []}, {"answer": {"totl": "x"}}),
        ({"output": Invoice, "checks": []}, {"correct": True}),
        ({"output": Literal["a", "b"], "checks": []}, {"answer": "c"}),
        ({"checks": [checks.check(LABELS, name="label")]}, {"answer": "Lost card"}),
        ({}, {"correct": True}),
    ],
)
def test_feedback_that_the_agent_could_never_answer_is_refused(options, said):
    agent = echo(**options)
    with pytest.raises(UsageError, match="R-001 was not stored"):
        agent.feedback(agent.run("nonsense").entry.id, **said)
    assert "feedback" not in agent.ledger.get("R-001")


def test_an_answer_that_fails_another_check_is_kept_with_a_warning():
    agent = echo(checks=[checks.max_words(1)])
    with pytest.warns(UserWarning, match="fails the check max_words"):
        assert agent.feedback(agent.run("a").entry.id, answer="two words").feedback["answer"] == "two words"


def test_a_sheet_goes_out_as_text_and_comes_back_as_verdicts(tmp_path):
    agent = echo()
    for task in ("=1+1", "lost", "a\nb", "left"):
        agent.run(task)
    sheet = tmp_path / "sheet.csv"
    assert agent.review(everything=True).export(sheet) == 4
    assert '"\'=1+1"' in sheet.read_text(encoding="utf-8")
    filled(sheet, R001={"answer": "billing", "note": "Sums are bills"}, R002={"correct": " Yes"}, R003={"correct": "n"})
    assert ids(agent.review(sheet=sheet)) == ["R-004"]
    said = [agent.ledger.get(f"R-00{number}").feedback for number in (1, 2, 3)]
    assert [(each["correct"], each.get("answer")) for each in said] == [(False, "billing"), (True, None), (False, None)]
    agent.review(sheet=sheet)
    assert [agent.ledger.get(f"R-00{number}").feedback for number in (1, 2, 3)] == said
    with pytest.raises(UsageError, match="people's work"):
        agent.review().export(sheet)


def test_the_sheet_may_be_a_data_frame():
    agent = echo()
    agent.batch(["a", "b"], concurrency=1)
    table = agent.review().to_dataframe()
    table.loc[1, "answer"] = "lost"
    assert ids(agent.review(sheet=table)) == ["R-001"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"correct": "maybe"}, "yes or no"),
        ({"answer": "lsot"}, "not allowed"),
        ({"correct": "no", "id": "R-009"}, "not found"),
        ({"correct": "no", "id": "R-003", "stamp": ""}, "not found"),
        ({"correct": "no", "id": ""}, "no id"),
        ({"correct": "no", "stamp": "s00000000"}, "another ledger"),
        ({"correct": "no", "id": "R-001", "stamp": ""}, "line 2 says something else"),
    ],
)
def test_a_bad_row_of_a_sheet_is_named_and_no_verdict_is_taken(cells, cause, tmp_path):
    agent = echo()
    agent.batch(["a", "b", {"task": "c", "scope": "theirs"}], concurrency=1)
    agent.review().export(sheet := tmp_path / "sheet.csv")
    with pytest.raises((UsageError, NotFoundError), match=f"line 3.*{cause}"):
        agent.review(sheet=filled(sheet, R001={"answer": "lost"}, R002=cells))
    assert ids(agent.review()) == ["R-001", "R-002"]


def only_a_or_b(output):
    assert output in ("a", "b"), f"'{output}' is not a valid label. Use one of: a, b."


def says_more(output):
    assert output == "a", "Refunds always go under a."


@pytest.mark.parametrize(
    ("options", "wrong", "right", "learned"),
    [
        ({"checks": [checks.one_of(["a", *(f"label_{n}" for n in range(77))])]}, "c", "a", False),
        ({"checks": [checks.max_words(1)]}, "far too long", "a", False),
        ({"checks": [checks.contains("a")]}, "x", "a", False),
        ({"checks": [checks.is_json]}, "{x", "{}", False),
        ({"output": Literal["a", "b"]}, '"c"', '"a"', False),
        ({"output": Invoice}, "{}", '{"total": 1}', False),
        ({"checks": [only_a_or_b], "instructions": "Label it a or b."}, "c", "a", False),
        ({"checks": [checks.max_words(1), says_more]}, "far too long", "a", True),
    ],
)
def test_no_lesson_only_repeats_the_prompt(options, wrong, right, learned):
    agent = Agent(ScriptedModel([wrong, right]), ledger=Ledger(), **options)
    assert agent.run("Sort this message").ok
    expected = ["An earlier answer was rejected: Refunds always go under a."] * learned
    assert [lesson.text.partition(" assert")[0] for lesson in agent.ledger.lessons()] == expected


def test_a_note_on_a_paused_run_leaves_its_question_in_the_queue():
    agent = echo(on_give_up="ask", checkpointer=":memory:")
    paused = agent.run("My card is gone")
    agent.feedback(paused.entry.id, note="Cards are never billing")
    assert [entry.question for entry in agent.review()] == [paused.question]
