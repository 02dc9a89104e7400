"""Learning as a user meets it: through `Agent`, down to the prompt that the model gets."""

import pytest
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, checks
from reflectory.ledger import NotFoundError
from reflectory.testing import ScriptedModel


def has_iso_date(output):
    assert output.startswith("2025-"), "Write the date as YYYY-MM-DD"


def agent_on(ledger, *replies, **options):
    model = ScriptedModel(replies)
    return Agent(model, ledger=ledger, **{"judge": False, **options}), model


def test_a_correction_reaches_the_next_similar_task(ledger, run):
    agent, model = agent_on(ledger, "card_arrival", "lost_card", "flour")
    first = run(agent, "Classify: I cannot find my wallet or card")
    agent.feedback(first.entry.id, correct=False, answer="lost_card", note="A missing wallet means a lost card")
    second = run(agent, "Classify: my wallet and card are gone")
    assert list(second.recalled) == [first.entry.id] and second.usage.calls == 1
    assert "lost_card" in model.prompts[1] and "A missing wallet" in model.prompts[1]
    assert "card_arrival" not in model.prompts[1]
    assert not run(agent, "What goes into bread?").recalled


def test_a_new_agent_on_the_same_file_learns_what_a_check_taught(tmp_path):
    agent, _ = agent_on(tmp_path / "runs.db", "3 May", "2025-05-03", checks=[has_iso_date])
    agent.run("When is the May invoice due?")
    later, model = agent_on(tmp_path / "runs.db", "2025-06-03", checks=[has_iso_date])
    later.run("When is the June invoice due?")
    assert "Write the date as YYYY-MM-DD" in model.prompts[0] and "2025-05-03" not in model.prompts[0]
    assert [(lesson.source, lesson.successes) for lesson in later.ledger.lessons()] == [("check", 1)]
    assert (later.ledger.stats().rescued_rate, later.ledger.stats().first_try_rate) == (0.5, 0.5)


@pytest.mark.parametrize("proves", [True, False])
def test_a_success_is_an_example_only_under_a_check_that_proves(proves):
    agent, model = agent_on(None, "2025-05-03", "2025-06-03", checks=[checks.check(has_iso_date, proves=proves)])
    agent.run("When is the May invoice due?")
    assert bool(agent.run("When is the June invoice due?").recalled) is proves
    assert ("2025-05-03" in model.prompts[1]) is proves


def test_a_check_that_never_passed_teaches_nothing():
    agent, _ = agent_on(None, "3 May", "May 3", checks=[has_iso_date], limits=Limits(attempts=2))
    agent.run("When is the May invoice due?")
    assert agent.ledger.lessons() == []


def test_a_lesson_followed_by_three_failures_leaves_the_prompt():
    agent, model = agent_on(None, "3 May", "2025-05-03", *["soon"] * 4, checks=[has_iso_date])
    agent.run("When is the May invoice due?")
    for _ in range(4):
        agent.run("When is the June invoice due?", limits=Limits(attempts=1))
    assert ["YYYY-MM-DD" in prompt for prompt in model.prompts[2:]] == [True, True, True, False]


def test_nothing_crosses_scopes_or_agents_and_forgetting_is_immediate(ledger):
    agent, model = agent_on(ledger, "SECRET-RATE", *["ok"] * 4, name="sales")
    entry = agent.run("What is our discount?", scope="acme").entry
    agent.feedback(entry.id, correct=True, scope="acme")
    with pytest.raises(NotFoundError):
        agent.forget(entry.id, scope="globex")
    for scope in ("acme", "globex", None):
        agent.run("What is our discount?", scope=scope)
    assert not agent_on(ledger, "ok", name="support")[0].run("What is our discount?", scope="acme").recalled
    agent.forget(entry.id, scope="acme")
    agent.run("What is our discount?", scope="acme")
    assert ["SECRET-RATE" in prompt for prompt in model.prompts[1:]] == [True, False, False, False]


def test_what_is_recalled_comes_after_the_constant_part_of_the_prompt():
    agent, model = agent_on(None, "30 days", "14 days", instructions="You answer for the shop.")
    agent.feedback(agent.run("Refund period?").entry.id, correct=True)
    agent.run("Refund period for gifts?")
    assert model.requests[0][0] == model.requests[1][0] and "30 days" in model.prompts[1]


def test_without_learning_runs_are_recorded_but_nothing_is_recalled():
    agent, _ = agent_on(None, "30 days", "30 days", learn=False)
    agent.feedback(agent.run("Refund period?").entry.id, correct=True)
    result = agent.run("Refund period?")
    assert (list(result.recalled), result.entry.id) == ([], "R-002")


def test_a_typed_output_and_its_correction_are_recalled_as_json():
    class Total(BaseModel):
        euros: int

    agent, model = agent_on(None, {"euros": 120}, {"euros": 7}, output=Total)
    agent.feedback(agent.run("Total the May invoice").entry.id, answer=Total(euros=100))
    agent.run("Total the June invoice")
    assert '{"euros": 100}' in model.prompts[1]


def test_a_secret_in_a_task_reaches_the_model_but_not_the_ledger(tmp_path):
    agent, model = agent_on(tmp_path, "Use password=hunter22")
    agent.run("Log in with password=hunter22")
    assert "hunter22" in model.prompts[0]
    assert "hunter22" not in (tmp_path / "reflection.json").read_text(encoding="utf-8")


def test_a_damaged_ledger_does_not_cost_the_answer(tmp_path, run):
    agent, _ = agent_on(Ledger(tmp_path), "4")
    (tmp_path / "reflection.json").write_text("{oops")
    result = run(agent, "What is 2 + 2?")
    assert (result.output, result.entry) == ("4", None)
    assert "reflection.json line 1" in str(result.errors)


def test_feedback_does_not_pass_to_another_task_under_the_same_run_id():
    agent, _ = agent_on(Ledger(), "Lyon", "Lima")
    agent.feedback(agent.run("Capital of France?", run_id="row-1").entry.id, answer="Paris", note="Capital, not city")
    assert "Peru" in agent.run("Capital of Peru?", run_id="row-1").entry.title
    assert agent.ledger.recall("Capital of Peru?", name=agent.name, scope=None) == []


@pytest.mark.parametrize(("again", "counted"), [("Paris", 1), ("Lyon", 0)])
def test_a_rerun_is_withdrawn_only_if_it_gives_the_answer_that_was_called_wrong(again, counted):
    agent, _ = agent_on(Ledger(), "Lyon", again)
    agent.feedback(agent.run("Capital of France?", run_id="row-1").entry.id, correct=False)
    agent.run("Capital of France?", run_id="row-1")
    assert agent.ledger.stats().tasks == counted


def test_an_example_is_matched_and_shown_with_its_context(ledger):
    agent, model = agent_on(ledger, "?", "?", "?")
    for message, label in [("I lost my card", "lost"), ("What is the exchange rate?", "rates")]:
        agent.feedback(agent.run("Label this message", context=[message]).entry.id, answer=label)
    assert agent.run("Label this message", context=["My card is lost"]).recalled == ["R-001", "R-002"]
    assert "Task: Label this message\nI lost my card\nAnswer: lost" in model.prompts[-1]


@pytest.mark.parametrize("learn", [True, False])
def test_the_ledger_keeps_only_a_redacted_glimpse_of_the_context(learn):
    agent, _ = agent_on(Ledger(), "Done", learn=learn)
    kept = agent.run("Task", context=["Notes. Key: sk-" + "a1B2" * 12 + " word" * 5000]).entry.context_excerpt or ""
    assert kept.startswith("Notes.") == learn
    assert len(kept) < 350 and "a1B2" not in kept


def test_a_success_completes_its_source_though_the_run_was_forgotten():
    agent, _ = agent_on(Ledger(), "Secret one", "Secret two")
    task = agent.ledger.add_task("Write it")
    agent.forget(agent.run("Secret task", run_id="row-1").entry.id)
    entry = agent.run("Secret task", run_id="row-1", source_id=task.id).entry
    assert (agent.ledger.get(task.id).status, entry.forgotten) == ("done", True)
    assert "Secret" not in entry.model_dump_json()
