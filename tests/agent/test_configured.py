"""Styles, settings and built-in checks, through `Agent`."""

import inspect
import sqlite3
from contextlib import closing

import numpy
import pytest
from langchain_core.messages import AIMessage
from mock_server import MockServer
from reflection_samples import calls_of, failing, grades, is_good

from reflectory import Agent, Limits, Policy, UsageError, checks
from reflectory.options.model import Options
from reflectory.settings import Settings
from reflectory.testing import ScriptedModel

DETAIL = "The sources describe this area at some length, and they give figures for each of the last three years"
REPORTS = {
    "concise": "Costs fell. Storage lags.\n\n- Solar is cheaper [1]\n- Storage is dear [2]",
    "comprehensive": f"Costs fell.\n\n## Solar\n{DETAIL} [1].\n\n## Storage\n{DETAIL} [2].",
}


@pytest.mark.parametrize("style", REPORTS)
def test_a_style_improves_a_thin_report_without_rerunning_the_tools(style, run):
    model, tool = ScriptedModel(["It is fine [7].", REPORTS[style]]), failing()
    result = run(Agent(model, style=style, tools=[tool], plan=calls_of("fetch")), "Energy?", context=["Solar fell."])
    assert (result.verified, result.usage.calls, tool.calls) == (True, 2, [0])
    assert "summary" in model.prompts[0]
    assert all(seen in model.prompts[1] for seen in ("It is fine [7].", result.attempts[0].feedback, "page 0"))


def test_a_style_holds_the_answer_to_the_language_of_the_task():
    agent = Agent(ScriptedModel([REPORTS["concise"]]), style="concise", limits=Limits(attempts=1))
    assert "language" in agent.run("能源市场如何变化？", context=["a", "b"]).why


def test_the_sql_check_states_the_schema_and_its_error_reaches_the_retry(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE sale (city, total)")
    model = ScriptedModel(["SELECT amount FROM sale", "SELECT total FROM sale"])
    assert Agent(model, checks=[checks.sql(tmp_path / "shop.db", show_schema=True)]).run("Totals?").verified
    assert "city" in model.prompts[0]
    assert "no such column: amount" in model.prompts[1]


def test_an_evaluator_works_as_a_check():
    def polite(*, inputs, outputs, **kwargs):
        return {"key": "polite", "score": "please" in outputs, "comment": f"Add please to {inputs}."}

    model = ScriptedModel(["Go", "Go, please"])
    assert Agent(model, checks=[polite]).run("the order").verified
    assert "Add please to the order." in model.prompts[1]


def test_an_argument_wins_over_a_variable_which_wins_over_the_file(tmp_path, monkeypatch):
    (path := tmp_path / "agent.toml").write_text("[limits]\nattempts = 4\n")

    def attempts(**arguments):
        agent = Agent(ScriptedModel(map(str, range(9))), checks=[is_good], settings=path, **arguments)
        return len(agent.run("Task").attempts)

    assert attempts() == attempts(limits=Limits(tokens=9000)) == 4
    monkeypatch.setenv("REFLECTORY_ATTEMPTS", "2")
    assert (attempts(), attempts(limits=Limits(attempts=3))) == (2, 3)


@pytest.mark.parametrize(("enabled", "scores"), [("true", [0.4, 0.6]), ("false", [0.4])])
def test_the_workflows_section_drives_the_run(enabled, scores, tmp_path):
    section = f"enabled: {enabled}, max_retries: 1, confidence_threshold: 0.6, criteria: [brief], timeout_ms: 30000"
    (path := tmp_path / "agent.yaml").write_text(f"workflows:\n  reflection: {{{section}}}\n")
    result = Agent(ScriptedModel(["a", grades(0.4), "b", grades(0.6)]), settings=path).run("Task")
    assert ([attempt.score for attempt in result.attempts], result.ok) == (scores, enabled == "true")
    assert result.best.judgement.grades[0].criterion == "brief"


def test_a_whole_agent_can_come_from_a_file(tmp_path):
    with MockServer(["bad", "good", grades(1)]) as server:
        (path := tmp_path / "agent.toml").write_text(f"""
            model = "openai:cheap"
            fallbacks = ["openai:strong"]
            judge = "openai:strict"
            base_url = "{server.url}"
            criteria = ["kind"]
            strategy = "reassign"
            ledger = "runs"
            prompts = {{answer = "Q: {{{{ task }}}}"}}
        """)
        assert Agent(checks=[is_good], settings=path).run("Task").ok
    assert [request["model"] for request in server.requests] == ["cheap", "strong", "strict"]
    assert ("Q: Task" in server.prompts[0], (tmp_path / "runs").is_dir()) == (True, True)


def test_an_ending_is_good_once_the_user_declares_it(monkeypatch):
    def ok(**arguments):
        model = ScriptedModel([AIMessage("good", response_metadata={"finish_reason": "all_said"})])
        return Agent(model, checks=[is_good], limits=Limits(attempts=1), **arguments).run("Task").ok

    assert (ok(), ok(good_endings=["all_said"]), ok(good_endings="ALL_SAID")) == (False, True, True)
    monkeypatch.setenv("REFLECTORY_GOOD_ENDINGS", "over, all_said")
    assert ok()


@pytest.mark.parametrize("endings", ["", [" "], [None], 3, {"done": True}, b"done"])
def test_good_endings_are_texts(endings):
    with pytest.raises(UsageError, match="good_endings="):
        Agent(ScriptedModel(), good_endings=endings)


def test_every_argument_is_an_option_and_every_setting_an_argument():
    arguments = set(inspect.signature(Agent).parameters) - {"settings"}
    assert arguments - {"base_url", "api_key"} == set(Options.model_fields) - {"addresses", "hosted"}
    assert set(Settings.__annotations__) <= arguments


def test_the_limits_know_which_of_them_the_user_set(tmp_path, monkeypatch):
    assert Agent(ScriptedModel())._setup.limits.model_fields_set == set()
    (path := tmp_path / "agent.toml").write_text("[limits]\nattempts = 3\n")
    monkeypatch.setenv("REFLECTORY_SECONDS", "600")
    limits = Agent(ScriptedModel(), limits=Limits(tokens=100_000), settings=path)._setup.limits
    assert (limits, limits.model_fields_set) == (Limits(), {"attempts", "seconds", "tokens"})


def test_fallbacks_may_come_from_a_generator():
    fallbacks = (ScriptedModel([reply]) for reply in ["good"])
    assert Agent(ScriptedModel(["bad"]), checks=[is_good], fallbacks=fallbacks, strategy="reassign").run("Task").ok


def test_numbers_and_names_may_come_in_their_usual_python_forms():
    assert Limits(attempts=numpy.int64(2), tokens=1e3) == Limits(attempts=2, tokens=1000)
    assert Policy(allowed_tools={"look": print}) == Policy(allowed_tools="look") == Policy(allowed_tools=["look"])
    assert Agent(ScriptedModel(), threshold=numpy.float32(0.5))._setup.threshold == 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Agent("local", threshold="0.5"), "threshold= takes a number from 0 to 1, not '0.5'. Correct"),
        (lambda: Agent("local", learn="no"), "learn= takes true or false, not 'no'"),
        (lambda: Agent("local", criteria=["kind", 7]), "criteria= takes a list of texts for the judge, not 7"),
        (lambda: Agent("local", fallbacks=[{"api_key": "hunter2"}]), "or a graph, not this dict"),
        (lambda: Agent("local", style="postgresql://me:hunter2@127.0.0.1"), "not this str"),
        (lambda: Limits(attempts=0), "not 0. It counts the first"),
        (lambda: Limits(seconds=True), "Limits(seconds=...) takes a finite number"),
        (lambda: Limits(retries=1), "Limits has no 'retries'"),
        (lambda: Policy(forbidden_keywords=None), "Policy(forbidden_keywords=...) takes a list"),
        (lambda: Policy(max_feedback_chars=0), "a whole number from 1 up, not 0"),
    ],
)
def test_a_wrong_value_is_refused_with_its_place_and_no_secret(make, message):
    with pytest.raises(UsageError) as caught:
        make()
    assert message in str(caught.value) and "hunter2" not in str(caught.value)


def test_a_wrong_setting_is_not_blamed_on_an_argument(monkeypatch):
    monkeypatch.setenv("REFLECTORY_STRATEGY", "harder")
    with pytest.raises(UsageError, match="strategy in the settings"):
        Agent(ScriptedModel())
