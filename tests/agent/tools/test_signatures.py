"""Arguments whose names LangChain also uses, injected ones, and annotations that Python 3.14 reads late."""

import functools
import sys
import warnings
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackManager, Callbacks
from langchain_core.tools import InjectedToolCallId, StructuredTool, tool
from shop import anything, asks

from reflectory import Agent, UsageError, checks, once
from reflectory.testing import ScriptedModel


def defined(source, **names):
    exec(source, names)
    return names["given"]


def taking(name, more=""):
    source = f"def given({name}: Annotated[str, 'Callbacks or any other text']{more}):\n 'Echo.'\n return {name}"
    return defined(source, Annotated=Annotated, ToolRuntime=ToolRuntime, InjectedToolCallId=InjectedToolCallId)


def result_of(given, *calls):
    model = ScriptedModel([*(asks("given", **args) for args in calls), "Done."])
    return Agent(model, tools=[given], checks=[anything]).run("Go", runtime_context={"user": "ann"})


@pytest.mark.parametrize("more", ["", ", id: Annotated[str, InjectedToolCallId]"], ids=["alone", "beside injected"])
@pytest.mark.parametrize("name", ["callbacks", "run_manager", "config", "self", "args", "runtime", "type"])
def test_a_function_gets_an_argument_of_any_name(name, more):
    result = result_of(taking(name, more), {name: "tool_call"})
    assert (result.errors, result.steps[0].output) == ([], "tool_call")


@pytest.mark.parametrize("name", ["callbacks", "run_manager", "runtime"])
def test_once_tells_calls_apart_by_such_an_argument(name):
    result = result_of(once(taking(name), key=name), {name: "one"}, {name: "two"})
    assert [step.output for step in result.steps] == ["one", "two"]


@pytest.mark.parametrize("name", ["callbacks", "run_manager", "config", "self", "args", "_hidden"])
def test_a_langchain_tool_that_could_never_get_its_argument_is_refused(name):
    with pytest.raises(UsageError, match=f"`{name}` on to the tool given"):
        Agent(ScriptedModel([]), tools=[tool(taking(name))])


def test_so_is_one_with_a_json_schema():
    schema = {"type": "object", "properties": {"run_manager": {"type": "string"}}}
    with pytest.raises(UsageError, match="`run_manager` on to the tool given"):
        Agent(ScriptedModel([]), tools=[StructuredTool(name="given", description="", args_schema=schema, func=dict)])


@pytest.mark.parametrize("wrap", [lambda fn: fn, once, tool])
@pytest.mark.parametrize("parameter", ["callbacks: Callbacks", "callbacks=None"])
def test_a_tool_that_asks_for_langchains_callbacks_gets_them(parameter, wrap):
    given = defined(f"def given({parameter}):\n 'Echo.'\n return type(callbacks)", Callbacks=Callbacks)
    assert issubclass(result_of(wrap(given), {}).steps[0].output, BaseCallbackManager)


@pytest.mark.parametrize("wrap", [lambda fn: fn, once, tool])
def test_a_runtime_context_reaches_a_bare_tool_runtime_in_silence(run, wrap):
    def whoami(greeting: str, runtime: ToolRuntime) -> str:
        """Who asks."""
        return f"{greeting} {runtime.context['user']}"

    agent = Agent(ScriptedModel([asks("whoami", greeting="Hi"), "Done."]), tools=[wrap(whoami)], checks=[anything])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = run(agent, "Go", runtime_context={"user": "ann"})
    assert (result.steps[0].output, [str(each.message) for each in caught]) == ("Hi ann", [])


def test_so_it_does_beside_an_argument_named_callbacks():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert result_of(taking("callbacks", ", runtime: ToolRuntime"), {"callbacks": "a"}).steps[0].output == "a"


def test_once_takes_a_partial():
    def given(made: list, order: str) -> str:
        return made.append(order) or "refunded"

    made = []
    assert result_of(once(functools.partial(given, made)), {"order": "A-1"}, {"order": "A-1"}).verified
    assert made == ["A-1"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Before Python 3.14, such a function cannot be defined.")
class TestNamesThatOnlyATypeCheckerImports:
    @pytest.mark.parametrize("body", ["return output == task", "assert output == task"])
    def test_in_a_check(self, body):
        check = defined(f"def given(output: Answer, task: Text):\n {body}")
        result = Agent(ScriptedModel(["Stop", "Go"]), checks=[check]).run("Go")
        assert (result.verified, len(result.attempts)) == (True, 2)

    def test_in_an_executor_an_evaluator_and_a_score(self):
        agent = Agent(
            executor=defined("def given(task: Text, feedback: Text) -> Answer: return task"),
            checks=[checks.evaluator(defined("def given(*, outputs: Answer) -> Score: return True"))],
        )
        score = defined("def given(output: Answer, expected: Answer) -> Score: return output == expected")
        assert (
            agent.run("Go").verified and agent.evaluate([{"task": "Go", "expected": "Go"}], score=score).accuracy == 1
        )

    def test_in_a_guard_a_rule_and_a_key(self):
        agent = Agent(
            ScriptedModel([asks("given", order="A-1"), "Done."]),
            tools=[once(taking("order"), key=defined("def given(order: Id) -> Id: return order"))],
            guards=[defined("def given(call: Call) -> Flag: return True")],
            approve={"given": defined("def given(call: Call) -> Flag: return False")},
            checks=[anything],
            checkpointer=":memory:",
        )
        assert agent.run("Go").verified

    def test_a_tool_is_refused_since_a_model_must_be_told_its_types(self):
        with pytest.raises(UsageError, match="'Id' is not defined"):
            Agent(ScriptedModel([]), tools=[once(defined("def given(order: Id): pass"))])
