import genai_prices
import pytest
from langchain_core.messages import AIMessage
from mock_server import MockServer

from reflectory import Agent, Limits, UsageError, checks
from reflectory.nodes.attempts.records import Usage
from reflectory.testing import ScriptedModel

PRICES = {"ScriptedModel": {"input": 1000, "output": 2000, "cached": 100}}


def reply(text="no", cached=0):
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20, "input_token_details": {"cache_read": cached}}
    return AIMessage(text, usage_metadata=usage)


def test_a_listed_model_costs_its_list_price_and_prices_override_it():
    with MockServer(then="4") as server:
        options = {"base_url": server.url, "api_key": "k", "judge": False}
        usage = Agent("openai:gpt-4.1", **options).run("Add").usage
        own = Agent("openai:gpt-4.1", prices={"openai:gpt-4.1": (1e6, 0)}, **options).run("Add")
    counted = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    assert usage.dollars == float(genai_prices.calc_price(counted, "gpt-4.1").total_price) > 0
    assert own.usage.dollars == own.entry.usage["dollars"] == usage.input_tokens


def test_every_call_counts_and_cached_input_costs_less(run):
    agent = Agent(ScriptedModel([reply(), reply("yes", cached=10)]), checks=[checks.one_of("yes")], prices=PRICES)
    result = run(agent, "Agree")
    assert [attempt.usage.dollars for attempt in result.attempts] == pytest.approx([0.03, 0.021])
    assert result.usage.dollars == pytest.approx(0.051)


def test_an_unknown_price_is_none_and_makes_every_sum_none():
    assert Agent(ScriptedModel(["4"]), judge=False).run("Add").usage.dollars is None
    assert (Usage(calls=1, dollars=2) + Usage.model_validate({"calls": 1})).dollars is None
    assert Agent(executor=lambda task: task, judge=False).run("Add").usage.dollars == 0


@pytest.mark.parametrize("own_code", [False, True])
def test_a_run_stops_at_its_limit_in_dollars(own_code, run):
    model = ScriptedModel([reply(f"no {number}") for number in range(50)])
    worker = {"executor": lambda task: model.invoke(task)} if own_code else {"model": model}
    agent = Agent(**worker, checks=[checks.one_of("yes")], prices=PRICES, limits=Limits(attempts=50, dollars=0.2))
    result = run(agent, "Agree")
    assert (result.ok, result.stop_reason) == (False, "dollars") and 0 < result.usage.dollars <= 0.2


def test_a_reply_is_capped_at_what_is_left():
    with MockServer(then="4") as server:
        options = {"base_url": server.url, "api_key": "k", "judge": False, "prices": {"m": (0, 1000)}}
        Agent("openai:m", limits=Limits(dollars=0.0505), **options).run("Add")
    (request,) = server.requests
    assert (request.get("max_completion_tokens") or request["max_tokens"]) == 50


def test_a_limit_in_dollars_needs_every_price():
    limits, model = Limits(dollars=1), ScriptedModel(["4"])
    with pytest.raises(UsageError, match=r"price of 'ScriptedModel' is unknown.*prices="):
        Agent(model, limits=limits)
    with pytest.raises(UsageError, match="is unknown"):
        Agent(model).run("Add", limits=limits)
    result = Agent(executor=lambda task: model.invoke(task), checks=[bool], limits=limits).run("Add")
    assert (result.ok, model.requests) == (False, []) and "is unknown" in result.why


@pytest.mark.parametrize(
    "given", [3, {"m": 2}, {"m": {"input": 1}}, {"m": (-1, 2)}, {"m": {"input": 1, "output": 1, "cache": 1}}]
)
def test_prices_that_cannot_be_read_are_refused(given):
    with pytest.raises(UsageError, match="price"):
        Agent(ScriptedModel(), prices=given)


def test_prices_and_the_limit_may_be_settings(tmp_path, monkeypatch):
    (tmp_path / "agent.yaml").write_text("prices:\n  ScriptedModel: {input: 1000, output: 2000.0}\n")
    monkeypatch.setenv("REFLECTORY_DOLLARS", "0.5")
    agent = Agent(ScriptedModel([reply()]), judge=False, settings=tmp_path / "agent.yaml")
    assert (agent.run("Add").usage.dollars, agent._setup.limits.dollars) == (pytest.approx(0.03), 0.5)
