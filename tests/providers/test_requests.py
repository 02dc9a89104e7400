"""What each provider is sent: the schema, the temperature, the length cap and the history."""

import itertools
import json

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import ConfigurableField
from provider_wires import WIRES
from pydantic import BaseModel, Field

from reflectory import Agent, Limits

GOOD, BAD = '{"total": 4}', '{"total": 5}'
WRAPPERS = {
    "bare": lambda chat: chat,
    "with_retry": lambda chat: chat.with_retry(),
    "with_fallbacks": lambda chat: chat.with_fallbacks([chat]),
    "with_config": lambda chat: chat.with_config(tags=["mine"]),
    "configurable": lambda chat: chat.configurable_fields(temperature=ConfigurableField(id="heat")),
    "nested": lambda chat: chat.bind(stop=["END"]).with_retry().with_fallbacks([chat]).with_config(tags=["mine"]),
}

every_provider = pytest.mark.parametrize("provider", WIRES)


class Sum(BaseModel):
    total: int = Field(ge=0)


class Counts(BaseModel):
    by_city: dict[str, int]


def is_four(output):
    return output.total == 4


def resampled(through, way, model):
    return through(way, model, output=Sum, checks=[is_four], strategy="resample", limits=Limits(tokens=3000))


def assert_equipped(server):
    (schema, _, cap), (_, temperature, _) = map(server.wire.options, server.requests)
    assert (list(schema["properties"]), temperature) == (["total"], 1)
    assert 1000 < cap < 3000


@pytest.mark.parametrize("wrapper", WRAPPERS)
@every_provider
def test_the_schema_the_temperature_and_the_cap_arrive(provider, wrapper, serve, through):
    for way in ("run", "arun", "stream") if wrapper in ("bare", "nested") else ("run",):
        server = serve(provider, BAD, GOOD)
        assert resampled(through, way, WRAPPERS[wrapper](server.chat)).verified, way
        assert_equipped(server)


def test_they_arrive_at_the_model_that_a_runs_config_chooses(serve):
    server = serve("anthropic", BAD, GOOD)
    model = init_chat_model(configurable_fields=["model"], base_url=server.url, api_key="mock-key")
    agent = Agent(model, output=Sum, checks=[is_four], strategy="resample", limits=Limits(tokens=3000))
    agent.graph.invoke({"messages": [("user", "Task")]}, {"configurable": {"model": "anthropic:mock"}})
    assert_equipped(server)


def test_an_alternative_that_the_wrapper_chooses_gets_its_own_options(serve, through):
    other = serve("ollama", BAD, GOOD)
    either = serve("openai").chat.configurable_alternatives(ConfigurableField(id="llm"), local=other.chat)
    assert resampled(through, "run", either.with_config(configurable={"llm": "local"})).verified
    assert_equipped(other)


@pytest.mark.parametrize(("first", "second"), list(itertools.pairwise([*WIRES, "openai"])))
def test_a_fallback_of_another_provider_gets_its_own_options_and_no_others(first, second, serve, through):
    alone = serve(second, BAD, GOOD)
    resampled(through, "run", alone.chat)
    keys = [request.keys() for request in alone.requests]
    down, up = serve(first, WIRES[first].error(500, "Down")), serve(second, BAD, GOOD)
    result = resampled(through, "run", down.chat.with_fallbacks([up.chat]))
    assert (result.verified, len(down.requests), [request.keys() for request in up.requests]) == (True, 2, keys)
    assert_equipped(up)


def test_a_wrappers_own_settings_still_hold(serve, through):
    class Tags(BaseCallbackHandler):
        def on_chat_model_start(self, *args, tags, **more):
            seen.append("mine" in tags)

    seen, server = [], serve("openai", WIRES["openai"].error(500, "Down"), BAD, GOOD)
    model = server.chat.with_retry(wait_exponential_jitter=False).with_config(tags=["mine"], callbacks=[Tags()])
    result = resampled(through, "run", model.bind(temperature=0, seed=7))
    assert (len(result.attempts), seen) == (2, [True] * 3)
    assert [(request["temperature"], request["seed"]) for request in server.requests] == [(0, 7), (0, 7), (1, 7)]


def test_ollama_keeps_its_own_options_beside_ours(serve, through):
    server = serve("ollama", BAD, GOOD)
    resampled(through, "run", server.model(num_ctx=16384, num_predict=-1, temperature=0))
    assert [request["options"]["num_ctx"] for request in server.requests] == [16384] * 2
    assert_equipped(server)


@pytest.mark.parametrize("wrapper", ["bare", "with_fallbacks", "configurable"])
@every_provider
def test_a_refused_schema_is_left_out_from_then_on(provider, wrapper, serve):
    server = serve(provider, WIRES[provider].error(400, "This model does not support that."), GOOD)
    agent = Agent(WRAPPERS[wrapper](server.chat), output=Sum)
    assert [agent.run("Task").output for _ in range(2)] == [Sum(total=4)] * 2
    assert [bool(server.wire.options(request)[0]) for request in server.requests] == [True, False, False]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_a_schema_is_not_sent_where_it_would_forbid_a_dicts_keys(provider, serve):
    server = serve(provider, '{"by_city": {"Lyon": 2}}')
    assert Agent(server.chat, output=Counts).run("Task").output == Counts(by_city={"Lyon": 2})
    assert server.wire.options(server.requests[0])[0] is None


@every_provider
def test_the_planner_and_the_judge_get_their_schemas(provider, serve):
    def double(number: int) -> int:
        """Twice the number."""
        return 2 * number

    plan = json.dumps({"steps": [{"id": "s1", "tool": "double", "args": {"number": 2}}]})
    server = serve(provider, plan, "It is 4.", "{}")
    Agent(server.chat, tools=[double], plan=True, criteria=["kind"], limits=Limits(attempts=1)).run("Task")
    assert [bool(server.wire.options(request)[0]) for request in server.requests[:3]] == [True, False, True]


@pytest.mark.parametrize("tokens", [100_000, 900])
@every_provider
def test_a_history_begins_with_the_user_and_alternates(provider, tokens, serve):
    calls = [{"name": "find", "args": {}, "id": name} for name in "ab"]
    turn = [HumanMessage("Where is it? " * 20), AIMessage("", tool_calls=calls)]
    turn += [ToolMessage("In Lyon. " * 20, tool_call_id=name) for name in "ab"]
    turn += [AIMessage("Found. " * 20), AIMessage(" "), AIMessage("More?"), HumanMessage("Wait.")]
    server = serve(provider, "It is 4.")
    agent = Agent(server.chat, checks=[lambda output: True], limits=Limits(tokens=tokens))
    agent.graph.invoke({"messages": [AIMessage("Hello."), *(m.model_copy() for m in turn * 9), HumanMessage("Task")]})
    turns = [(role, text) for role, text in server.wire.turns(server.requests[0]) if role != "system"]
    assert [role for role, _ in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    assert all(text.strip() for _, text in turns) and turns[-1][1] == "Wait.\n\nTask"
    assert {(role, "A tool returned" in text) for role, text in turns if "Lyon" in text} == {("assistant", True)}
