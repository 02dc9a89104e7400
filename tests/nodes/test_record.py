"""What a run leaves in the ledger."""

import pytest

from reflectory import Agent, Limits
from reflectory.testing import ScriptedModel

KEY = "sk-" + "a1B2" * 12


@pytest.mark.parametrize(("before", "after"), [(180, 900), (900, 80), (2650, 3000), (3000, 1310)])
def test_no_part_of_a_secret_outlasts_the_cut_of_a_long_text(before, after):
    text = f"{'x' * before} {KEY} {'y' * after}"

    def quotes_it(output):
        assert output == "fine", output

    result = Agent(ScriptedModel([text, "fine"]), checks=[quotes_it]).run("Write")
    failed = Agent(ScriptedModel([text]), checks=[quotes_it], limits=Limits(attempts=1)).run("Write")
    assert "a1B2" not in result.entry.model_dump_json() + failed.entry.model_dump_json()


def test_an_entry_names_the_lessons_that_the_run_was_shown():
    agent = Agent(ScriptedModel(["a", "b", "c"]), judge=False)
    first, second = (agent.run("Total the revenue").entry.id for _ in range(2))
    agent.feedback(first, answer="100")
    agent.feedback(second, note="Revenue excludes refunds")
    entry = agent.run("Total the revenue").entry
    assert (sorted(entry.recalled), entry.recalled_lessons) == ([first, second], [second])
