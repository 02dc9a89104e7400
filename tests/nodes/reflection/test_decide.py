"""Each row of the retry table, the ladder for rejected answers, and loops."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from reflection_samples import anything, calls_of, failing, is_good, kinds, planned, strategies

from reflectory import Agent, Limits, UsageError, Verdict
from reflectory.testing import ScriptedModel


class HttpError(Exception):
    def __init__(self, status_code):
        super().__init__("it failed")
        self.status_code = status_code


def with_tool(tool, replies, steps=1, **options):
    model = ScriptedModel(replies)
    return model, Agent(model, tools=[tool], plan=calls_of("fetch", steps), checks=[is_good], **options)


def test_without_reflection_checks_still_run_and_nothing_is_retried():
    result = Agent(ScriptedModel(["bad", "good"]), checks=[is_good], reflection=False).run("Task")
    assert (result.ok, len(result.attempts), result.reflection.should_retry) == (False, 1, False)


@pytest.mark.parametrize("attempts", [0, -1, 1.5, True, "3", float("nan"), 10**400])
def test_a_number_of_attempts_that_cannot_be_is_refused(attempts):
    with pytest.raises(UsageError, match="use 1 for no retry"):
        Limits(attempts=attempts)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (TimeoutError("invalid argument"), "transient_error"),
        (ValueError("the connection timed out"), "parameter_error"),
        (PermissionError("try again"), "permanent_error"),
        (HttpError(401), "permanent_error"),
        (HttpError(429), "transient_error"),
        (HttpError(503), "transient_error"),
        (HttpError(404), "parameter_error"),
        (ExceptionGroup("in a task group", [ConnectionError()]), "transient_error"),
        (RuntimeError("Rate limit reached"), "transient_error"),
        (RuntimeError("Access denied"), "permanent_error"),
        (RuntimeError("invalid date"), "parameter_error"),
        (RuntimeError("it broke"), "step_error"),
    ],
)
def test_an_error_is_classed_by_its_type_before_its_text(error, kind):
    _, agent = with_tool(failing(error), ["good"], limits=Limits(attempts=1))
    assert kinds(agent.run("Task").reflection) == [kind]


def test_a_permanent_error_stops_the_run():
    _, agent = with_tool(tool := failing(PermissionError("no key")), ["good"], fallbacks=[ScriptedModel()])
    result = agent.run("Task")
    assert (result.ok, result.stop_reason, tool.calls) == (False, "error", [0])


def test_missing_context_is_gathered(run):
    model = ScriptedModel([{"steps": [], "missing": ["the page"]}, planned(("fetch", {"n": 7})), "good"])
    result = run(Agent(model, tools=[failing()], checks=[is_good]), "Task")
    assert (result.ok, strategies(result)) == (True, ["first", "gather"])
    assert "the page" in model.prompts[1]


def test_context_that_nothing_can_fetch_stops_the_run():
    result = Agent(ScriptedModel([{"missing": ["the year"]}] * 9), tools=[failing()], limits=Limits(attempts=9)).run(
        "T"
    )
    assert (result.status, result.stop_reason, len(result.attempts)) == ("need_more_info", "needs_input", 2)


def test_a_transient_error_backs_off_with_jitter_and_is_no_loop(waits):
    _, agent = with_tool(failing(*[ConnectionError("reset")] * 3), ["good"], limits=Limits(attempts=4))
    result = agent.run("Task")
    assert (result.ok, strategies(result), result.usage.calls) == (True, ["first", "wait", "wait", "wait"], 1)
    assert all(0.1 * 2**n <= pause < 0.2 * 2**n for n, pause in enumerate(waits))
    assert len(waits) == 3


def test_a_tools_outage_is_waited_out_and_a_models_goes_to_the_fallback():
    options = {"fallbacks": [ScriptedModel(["good"])], "limits": Limits(attempts=2)}
    _, agent = with_tool(failing(ConnectionError()), ["good"], **options)
    assert strategies(agent.run("Task")) == ["first", "wait"]
    result = Agent(ScriptedModel([ConnectionError()]), checks=[is_good], **options).run("Task")
    assert (result.ok, strategies(result)) == (True, ["first", "reassign"])


def test_bad_parameters_are_adjusted_for_the_failed_step_only(run):
    calls = []

    def fetch(n: int) -> str:
        calls.append(n)
        if n == 1:
            raise ValueError("n must be even")
        return "page"

    model, agent = with_tool(fetch, [planned(("fetch", {"n": 8}), ("fetch", {"n": 2})), "good"], steps=2)
    result = run(agent, "Task")
    assert (result.ok, strategies(result), sorted(calls)) == (True, ["first", "adjust"], [0, 1, 2])
    assert "n must be even" in model.prompts[0]


def test_another_error_gets_a_new_plan_that_keeps_finished_results(run):
    tool = failing(None, RuntimeError("it broke"))
    first = planned(("fetch", {"n": 1}), ("fetch", {"n": 2}))
    first["steps"][1]["depends_on"] = ["s1"]
    model = ScriptedModel([first, planned(("fetch", {"n": 3}), ("fetch", {"n": 1})), "good"])
    result = run(Agent(model, tools=[tool], checks=[is_good]), "Task")
    assert (result.ok, strategies(result), tool.calls) == (True, ["first", "replan"], [1, 2, 3])
    assert all(page in model.prompts[2] for page in ("page 1", "page 3"))


def test_a_new_plan_cannot_succeed_by_dropping_the_failed_step():
    _, agent = with_tool(failing(RuntimeError("it broke")), [{"steps": []}] * 4)
    assert not agent.run("Task").ok


@pytest.mark.parametrize(
    ("feedback", "strategy"), [("Use metres.", "repair"), ("", "resample"), ("Wrong!", "resample")]
)
def test_repair_needs_feedback_that_says_what_to_change(feedback, strategy):
    model = ScriptedModel(["FAILED-ANSWER", "good"])
    result = Agent(model, checks=[lambda output: Verdict(output == "good", feedback=feedback)]).run("Task")
    assert strategies(result) == ["first", strategy]
    assert ("FAILED-ANSWER" in model.prompts[1]) == (strategy == "repair")


@pytest.mark.parametrize(("score", "told"), [(0.71, "polish"), (0.7, "rework")])
def test_a_repair_is_a_polish_above_a_score_of_seven_tenths(score, told):
    model, prompts = ScriptedModel(["a", "b"]), {"repair": "{{ 'polish' if polish else 'rework' }}"}
    Agent(model, checks=[lambda _: Verdict(False, score, "Use metres.")], prompts=prompts).run("Task")
    assert model.requests[1][-1].text == told


def test_a_retry_prompt_holds_the_last_two_attempts_at_most():
    model = ScriptedModel(["ALPHA", "BRAVO " + "x" * 9000, "CHARLIE", "good"])
    Agent(model, checks=[is_good], strategy="repair", limits=Limits(attempts=4)).run("Task")
    assert [name in model.prompts[3] for name in ("ALPHA", "BRAVO", "CHARLIE")] == [False, True, True]
    assert len(model.prompts[3]) < 2000


def test_the_strong_model_is_paid_for_only_before_giving_up():
    strong = ScriptedModel(["good"])
    agent = Agent(ScriptedModel(["good", "bad", "worse"]), checks=[is_good], fallbacks=[strong])
    assert agent.run("Easy").ok
    assert not strong.requests
    assert strategies(agent.run("Hard")) == ["first", "repair", "reassign"]
    assert "Say good" in strong.prompts[0]


def test_pinned_reassign_goes_along_the_fallbacks_in_order_and_reruns_no_tool():
    fallbacks = [lambda task: "worse", ScriptedModel(["good"])]
    _, agent = with_tool(tool := failing(), ["bad"], fallbacks=fallbacks, strategy="reassign")
    result = agent.run("Task")
    assert (result.ok, [attempt.worker for attempt in result.attempts], tool.calls) == (True, [0, 1, 2], [0])


def test_a_resample_is_a_new_request_to_a_model_with_a_cache():
    model = FakeListChatModel(responses=["bad", "worse", "good"], cache=InMemoryCache())
    result = Agent(model, checks=[is_good], strategy="resample").run("Task")
    assert (result.ok, strategies(result)) == (True, ["first", "resample", "resample"])


def test_the_learned_strategy_is_the_one_with_most_wins_per_token(monkeypatch):
    agent = Agent(ScriptedModel(["bad", "good"]), checks=[is_good], strategy="learned", seed=1)
    record = {"repair": (100, 60, 900_000), "resample": (100, 40, 10_000)}
    monkeypatch.setattr(agent.ledger, "strategy_record", lambda **_: record)
    assert strategies(agent.run("Task")) == ["first", "resample"]


def test_a_repeated_output_forces_another_strategy_and_then_stops_the_run():
    result = Agent(ScriptedModel(["bad"] * 9), checks=[is_good], limits=Limits(attempts=9)).run("Task")
    assert (result.stop_reason, strategies(result)[-1], len(result.attempts)) == ("loop", "resample", 3)
    assert "loop" in kinds(result.reflection)
    assert "another approach" in result.reflection.improvements[0]


def test_three_nearly_equal_outputs_force_another_strategy():
    text = " ".join(f"word{n}" for n in range(100))
    model = ScriptedModel([f"{text} a", f"{text} b", f"{text} c", "good"])
    result = Agent(model, checks=[is_good], strategy="repair", limits=Limits(attempts=4)).run("Task")
    assert strategies(result) == ["first", "repair", "repair", "resample"]
    assert result.attempts[2].issue("loop").evidence == "similar_outputs"


def test_the_same_error_twice_forces_another_strategy():
    again = planned(("fetch", {"n": 5}))
    _, agent = with_tool(failing(ValueError("no"), ValueError("no")), [again, planned(("fetch", {"n": 6})), "good"])
    result = agent.run("Task")
    assert (result.ok, strategies(result)) == (True, ["first", "adjust", "replan"])
    assert result.attempts[1].issue("loop").evidence == "same_error"


def test_more_than_five_quick_errors_back_off(waits):
    model = ScriptedModel([*(RuntimeError(f"fault {n}") for n in range(6)), "good"])
    result = Agent(model, checks=[is_good], limits=Limits(attempts=7)).run("Task")
    assert (result.ok, waits, result.attempts[5].issue("loop").evidence) == (True, [2.0], "error_burst")


def test_a_model_that_always_raises_gives_a_failure_with_the_cause(run):
    result = run(Agent(ScriptedModel([RuntimeError("out of memory")] * 3), checks=[anything]), "Task")
    assert (result.status, result.output, result.entry.outcome) == ("failure", None, "failure")
    assert "out of memory" in result.why


def test_the_hundredth_run_behaves_as_the_first(waits):
    agent = Agent(ScriptedModel([ConnectionError("reset"), "good"] * 100), checks=[is_good])
    assert {(result.ok, *strategies(result)) for result in (agent.run("Task") for _ in range(100))} == {
        (True, "first", "wait")
    }
    assert max(waits) <= 0.2
