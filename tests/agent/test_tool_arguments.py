"""A tool gets the arguments that the plan gave it."""

import asyncio

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

from reflectory import Agent, Plan, Step, UsageError, once
from reflectory.testing import ScriptedModel


def outputs(tools, *steps, **options):
    agent = Agent(ScriptedModel(["Done"]), tools=tools, plan=Plan(steps), judge=False)
    return [step.output for step in asyncio.run(agent.arun("Task", **options)).attempts[-1].steps]


def deploy(args: list[str], config: str = "default", kwargs: int = 0):
    return [args, config, kwargs]


async def adeploy(args: list[str], config: str = "default", kwargs: int = 0):
    return deploy(args, config, kwargs)


@pytest.mark.parametrize("fn", [deploy, adeploy, once(deploy)])
def test_names_that_langchain_reserves_are_ordinary_arguments(fn):
    step = Step(id="s1", tool=fn.__name__, args={"args": ["-v"], "config": "prod", "kwargs": "2"})
    assert outputs([fn], step) == [[["-v"], "prod", 2]]


def test_a_runnable_config_is_still_handed_over():
    def who(args: str, config: RunnableConfig):
        return args + config["configurable"]["user"]

    step = Step(id="s1", tool="who", args={"args": "user "})
    assert outputs([who], step, config={"configurable": {"user": "7"}}) == ["user 7"]


def test_an_argument_that_would_be_dropped_is_refused():
    def search(query: str, **filters):
        return filters

    @tool
    def release(config: str = "default"):
        """Release."""

    with pytest.raises(UsageError, match="search has no argument 'year'"):
        outputs([search], Step(id="s1", tool="search", args={"query": "q", "year": 2020}))
    with pytest.raises(UsageError, match="`config` on to the tool release"):
        outputs([release])


@pytest.mark.parametrize("reference", ["$s1.1.id", "$s1[1].id", "$s1[-1]['id']", '${s1[1]["id"]}'])
def test_a_reference_may_index(reference):
    def users():
        return [{"id": 6}, {"id": 7}]

    def notify(user):
        return user

    steps = Step(id="s1", tool="users"), Step(id="s2", tool="notify", args={"user": reference})
    assert outputs([users, notify], *steps)[1] == 7
