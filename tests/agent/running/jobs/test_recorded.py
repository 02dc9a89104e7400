"""A job that is run again gives a recorded answer as `ok` only while that answer stands."""

import json

import pytest
from bound_samples import STRANGE, taught
from job_samples import noting, outputs
from pydantic import BaseModel
from shop import anything, asks

from reflectory import Agent, Policy, checks
from reflectory.testing import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:The job .* is in memory")
SECRET = "Your password=hunter2!x"


class Total(BaseModel):
    cents: int


def once_more(agent, task="a", **options):
    return agent.batch([task], job="j", **options)[0]


@pytest.mark.parametrize(
    ("answer", "policy"), [(SECRET, Policy()), ("Ann Lee", Policy(redact=lambda text: text.replace("Lee", "L.")))]
)
def test_an_answer_that_redaction_changed_is_not_ok(answer, policy, batch, ledger):
    done = []
    agent = noting(done, lambda task: answer, policy=policy, ledger=ledger)
    first, again = (batch(agent, ["a"], job="j")[0] for _ in range(2))
    assert (first.output, again.ok, again.output, done) == (answer, False, None, ["a"])
    assert "secrets" in again.why
    assert once_more(agent, retry_failed=True).unwrap() == answer


def test_an_answer_that_only_quotes_the_mark_is_ok(ledger):
    agent = noting([], lambda task: "It says [REDACTED]", ledger=ledger)
    assert once_more(agent).ok and once_more(agent).ok


def test_a_run_that_acted_is_not_repeated_for_the_sake_of_its_answer(ledger):
    resets = []

    def reset() -> str:
        """Reset the password."""
        resets.append(1)
        return "done"

    agent = Agent(ScriptedModel([asks("reset"), SECRET] * 2), tools=[reset], checks=[anything], ledger=ledger)
    assert [once_more(agent, retry_failed=True).ok for _ in range(2)] == [True, False]
    assert resets == [1]


def test_an_answer_that_was_called_wrong_is_not_ok_even_if_it_comes_again(ledger):
    answers = ["wrong", "wrong", "right"]
    agent = noting([], lambda task: answers.pop(0), ledger=ledger)
    agent.feedback(once_more(agent).entry.id, correct=False)
    results = [once_more(agent, retry_failed=retry) for retry in (False, True, True, False)]
    assert outputs(results) == [None, None, "right", "right"] and "called wrong" in results[0].why


@pytest.mark.parametrize("cents", [1, -1], ids=["succeeded", "failed"])
def test_a_correction_comes_back_as_the_persons_answer(cents, ledger):
    done = []
    options = {"output": Total, "checks": [lambda total: total.cents > 0], "ledger": ledger}
    agent = noting(done, lambda task: {"cents": cents}, **options)
    agent.feedback(once_more(agent).entry.id, answer=Total(cents=2))
    result = once_more(agent, retry_failed=True)
    assert (result.unwrap(), result.source, result.verified, done) == (Total(cents=2), "person", False, ["a"])


@pytest.mark.filterwarnings("ignore:Redaction changed")
@pytest.mark.parametrize(("output", "answer"), [(Total, "two"), (None, SECRET)])
def test_a_correction_that_cannot_be_used_is_not_ok(output, answer, ledger):
    agent = noting([], lambda task: '{"cents": 1}', output=output, ledger=ledger)
    agent.ledger.feedback(once_more(agent).entry.id, answer=answer)
    assert not once_more(agent).ok


def test_an_unsure_answer_is_ok_once_a_person_confirms_it(ledger):
    agent = taught(count=6, ledger=ledger)
    unsure = once_more(agent, STRANGE)
    assert (unsure.stop_reason, once_more(agent, STRANGE).ok) == ("unsure", False)
    agent.feedback(unsure.entry.id, correct=True)
    result = once_more(agent, STRANGE)
    assert (result.unwrap(), result.source, result.needs_review, result.doubt) == (unsure.output, "person", False, None)


def test_an_answer_that_drew_on_a_withdrawn_one_waits_for_a_person(ledger):
    agent = Agent(ScriptedModel(["Paris"] * 2), checks=[checks.one_of("Paris")], ledger=ledger)
    example = agent.run("What is the capital of France?").entry
    agent.feedback(example.id, correct=True)
    entry = once_more(agent, "What is the capital of France, please?").entry
    agent.feedback(example.id, correct=False)
    assert example.id in once_more(agent, entry.task).why
    agent.feedback(entry.id, correct=True)
    assert once_more(agent, entry.task).ok


@pytest.mark.parametrize("trust", [True, False])
def test_an_imported_answer_is_ok_only_if_its_ledger_is_trusted(trust, ledger, tmp_path):
    done = []
    once_more(noting(done, ledger=tmp_path / "theirs"))
    ledger.load(tmp_path / "theirs", trust=trust)
    assert (once_more(noting(done, ledger=ledger)).ok, done) == (trust, ["a"])


@pytest.mark.parametrize(
    "edit",
    [
        {"output": "Other"},
        {"output": None},
        {"output": 5},
        {"outcome": "done"},
        {"stop_reason": "attempts"},
        {"usage": "much"},
        {"feedback": {"correct": "no"}},
        {"feedback": {"answer": 5}},
    ],
    ids=json.dumps,
)
def test_an_entry_that_was_edited_by_hand_is_not_ok_and_stops_no_other(edit, tmp_path):
    done, file = [], tmp_path / "runs" / "reflection.json"
    noting(done, ledger=file.parent).batch(["a", "b"], job="j", concurrency=1)
    stored = json.loads(file.read_text())
    stored["data"][0] |= edit
    file.write_text(json.dumps(stored))
    assert (outputs(noting(done, ledger=file.parent).batch(["a", "b"], job="j")), done) == ([None, "B"], ["a", "b"])
