"""What a run leaves in the ledger."""

import os
import subprocess
import sys

import pytest
from embedding_samples import approval, is_four
from langchain_core.messages import AIMessage

from reflectory import Agent, Limits, checks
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


class Named(ScriptedModel):
    model_name: str


def test_an_entry_names_its_models_by_role_and_each_attempts_as_served():
    small = Named([AIMessage("5", response_metadata={"model_name": "small-2026"})], model_name="small")
    large, judge = Named(["4"], model_name="large"), Named([approval()], model_name="judge")
    options = {"fallbacks": [large], "judge": judge, "criteria": ["right"], "limits": Limits(attempts=2)}
    entry = Agent(small, checks=[is_four], **options).run("Add").entry
    assert entry.models == {"worker": "large", "judge": "judge"}
    assert [attempt["model"] for attempt in entry.attempts] == ["small-2026", "large"]


def version(run=(), **options):
    return (
        Agent(executor=lambda task: "4", **{"checks": [is_four]} | options).run("Add", checks=run).entry.agent_version
    )


def at_most(limit):
    return lambda output: len(output) <= limit


def test_the_version_changes_with_the_instructions_the_prompts_and_the_checks():
    changes = [
        {},
        {"instructions": "Be brief."},
        {"prompts": {"resample": "Again."}},
        {"output": int},
        {"run": [at_most(5)]},
        *({"checks": [each]} for each in (at_most(5), at_most(6), lambda output: len(output) < 9, checks.max_words(3))),
        {"checks": [checks.max_words(4)]},
    ]
    assert len({version(**change) for change in changes}) == len(changes)
    assert version(checks=[at_most(5)]) == version(checks=[at_most(5)], name="other", limits=Limits(attempts=9))


def test_the_version_is_the_same_in_another_process():
    program = (
        "from reflectory import Agent, checks\n"
        "listed = [lambda text: text in {'4', 'four', 'IV'}, checks.one_of(['4', '5']), checks.excludes('x', 'y')]\n"
        "print(Agent(executor=lambda task: '4', checks=listed).run('Add').entry.agent_version)"
    )
    environments = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (subprocess.check_output([sys.executable, "-c", program], env=each) for each in environments)
    assert first == second and len(first.strip()) == 12
