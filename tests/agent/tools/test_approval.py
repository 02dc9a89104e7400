"""Approval binds: what was shown is what runs, and nothing else."""

import asyncio
import json
import re
import signal

import forked_commands
import pytest
from embedding_samples import said
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, Limits, Plan, Step, UsageError, checks, outcome
from reflectory.parts import ExecutorNode
from reflectory.testing import ScriptedModel

TWO = turn(call("refund", order="A-1"), call("note"), call("refund", order="A-2", cents=900))
THREAD = {"configurable": {"thread_id": "t"}}


def paused(*replies, shop=None, **options):
    shop, model = shop or Shop(), ScriptedModel(replies)
    options = {"approve": ["refund"], "checks": [anything], "checkpointer": ":memory:"} | options
    agent = Agent(model, tools=shop.tools, **options)
    return agent, agent.run("Refund", thread_id="t"), shop, model


def test_the_display_shows_a_waiting_call_once_and_the_calls_that_were_made():
    waiting, so_far = paused(TWO, "Done.")[1]._repr_html_().split("Calls so far")
    assert "A-2" in waiting
    assert "note(" in so_far and "A-2" not in so_far


@pytest.mark.parametrize("awaited", [False, True])
def test_a_call_waits_and_then_runs_as_it_was_shown(awaited):
    agent, result, shop, model = paused(TWO, "Done.")
    assert (result.ok, result.stop_reason, shop.made) == (False, "needs_input", ["note"])
    assert [(each.tool, each.args) for each in result.waiting] == [
        ("refund", {"order": "A-1", "cents": 100}),
        ("refund", {"order": "A-2", "cents": 900}),
    ]
    assert "A-2" in result.question and "A-2" in result._repr_html_() and json.dumps(result.to_dict())
    assert agent.resume("t").waiting == result.waiting
    done = asyncio.run(agent.aresume("t", approve=True)) if awaited else agent.resume("t", approve=True)
    assert (done.verified, done.waiting, len(model.requests), len(done.attempts)) == (True, [], 2, 1)
    assert (sorted(shop.refunded), shop.made.count("note")) == ([("A-1", 100), ("A-2", 900)], 1)
    assert [entry.outcome for entry in agent.ledger.entries("reflection")] == ["success"]


def test_a_declined_call_is_heard_and_the_run_can_succeed():
    agent, result, shop, model = paused(TWO, "One was refunded.", limits=Limits(attempts=1))
    first, second = (each.id for each in result.waiting)
    done = agent.resume("t", approve={first: True, second: False}, hint="Too much.")
    assert (done.verified, done.errors, shop.refunded) == (True, [], [("A-1", 100)])
    assert "declined" in heard(model)[2] and "Too much." in heard(model)[2]
    assert done.entry.calls is None


def test_a_hint_beside_approve_grants_no_attempt():
    agent, *_ = paused(
        asks("refund", order="A"), "No no.", "Yes.", checks=[checks.max_words(1)], limits=Limits(attempts=1)
    )
    assert agent.resume("t", approve=False, hint="No.").stop_reason == "attempts"


def test_a_call_that_is_not_named_goes_on_waiting():
    agent, result, shop, _ = paused(TWO, "Done.")
    first, second = result.waiting
    assert agent.resume("t", approve={second.id: True}).waiting == [first] and shop.refunded == [("A-2", 900)]
    assert agent.resume("t", approve=[first]).ok and len(shop.refunded) == 2


def test_new_arguments_run_in_place_of_the_old_and_the_model_is_told():
    agent, result, shop, model = paused(asks("refund", order="A", cents=900), "Done.", guards=[checks.known_values()])
    done = agent.resume("t", approve={result.waiting[0].id: {"order": "Z-9", "cents": 5}})
    assert (done.ok, shop.refunded, done.steps[0].args) == (True, [("Z-9", 5)], {"order": "Z-9", "cents": 5})
    assert '"cents": 5' in heard(model)[0]


def test_guards_come_before_the_question_and_hold_for_an_edit():
    big, small = asks("refund", order="A", cents=900), asks("refund", order="A", cents=5)
    agent, result, shop, _ = paused(big, small, *"abc", guards=[lambda call: call.args["cents"] < 500])
    assert [each.args["cents"] for each in result.waiting] == [5]
    assert not agent.resume("t", approve={result.waiting[0].id: {"order": "A", "cents": 700}}).ok and not shop.made


def test_an_approval_covers_one_call_and_not_the_same_one_again():
    agent, result, shop, _ = paused(asks("refund", order="A"), asks("refund", order="A"), "Done.")
    again = agent.resume("t", approve=True)
    assert len(shop.refunded) == 1 and again.waiting[0].id != result.waiting[0].id
    with pytest.raises(UsageError, match="decided already"):
        agent.resume("t", approve={result.waiting[0].id: True})


def out_of_range(call):
    raise ValueError


@pytest.mark.parametrize(
    ("rule", "cents", "waits"),
    [
        (lambda call: call.args["cents"] > 500, 5, False),
        (lambda call: call.args["cents"] > 500, "900", True),
        (lambda call: call.args["euros"] > 5, 5, True),
        (out_of_range, 5, True),
        (False, 900, False),
    ],
)
def test_a_rule_says_which_calls_wait_and_a_broken_one_asks(rule, cents, waits):
    _, result, shop, _ = paused(asks("refund", order="A", cents=cents), "Done.", approve={"refund": rule})
    assert (bool(result.waiting), bool(shop.made)) == (waits, not waits)


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        ({"approve": "no"}, "True, False"),
        ({"approve": 1}, "True, False"),
        ({"approve": {}}, "True, False"),
        ({"approve": {"s1": None}}, "True, False"),
        ({"approve": {"s9": True}}, "These wait: c"),
        ({"approve": []}, "True, False"),
        ({"approve": [3]}, "True, False"),
        ({"approve": True, "by": 7}, "by="),
        ({"approve": True, "stamp": "p0"}, "no longer at the pause"),
        ({"hint": "yes"}, "approve="),
        ({"accept": True}, "approve="),
        ({"approve": True, "answer": "Done."}, "approve="),
    ],
    ids=str,
)
def test_a_reply_that_is_no_decision_is_refused_and_the_call_still_waits(reply, named):
    agent, result, shop, _ = paused(asks("refund", order="A"))
    with pytest.raises(UsageError, match=named):
        agent.resume("t", **reply)
    assert (agent.resume("t").waiting, shop.made) == (result.waiting, [])


@pytest.mark.parametrize(("args", "named"), [({"cents": 5}, "order"), ({"order": "A", "euros": 5}, "euros")])
def test_an_edit_that_does_not_fit_is_refused_and_the_call_still_waits(args, named):
    agent, result, shop, _ = paused(asks("refund", order="A"))
    with pytest.raises(UsageError, match=named):
        agent.resume("t", approve={result.waiting[0].id: args})
    assert (agent.resume("t").waiting, shop.made) == (result.waiting, [])


def test_approval_needs_a_checkpointer_and_a_way_in_that_can_pause():
    agent = Agent(ScriptedModel(), tools=Shop().tools, approve=["refund"])
    for use in (lambda: agent.run("Go"), lambda: agent.graph.invoke(said("Go")), lambda: ExecutorNode(agent)):
        with pytest.raises(UsageError, match="approve="):
            use()


def test_a_run_is_not_resumed_without_its_gates():
    paused(TWO, checkpointer=(saver := InMemorySaver()))
    with pytest.raises(UsageError, match="approval of refund"):
        Agent(ScriptedModel(), tools=Shop().tools, checks=[anything], checkpointer=saver).resume("t", approve=True)


DRAFTED = Plan(
    [
        Step(id="s1", instruction="Draft it."),
        Step(id="s2", tool="refund", args={"order": "$s1"}),
        Step(id="s3", tool="note", args={"text": "$s2"}),
    ]
)


@pytest.mark.parametrize(("approve", "made"), [(True, ["refund", "note"]), (False, [])])
def test_a_plans_step_waits_with_its_draft_and_holds_back_those_that_need_it(approve, made):
    agent, result, shop, _ = paused("Refund 10", "Done.", plan=DRAFTED)
    assert ([each.args for each in result.waiting], shop.made) == ([{"order": "Refund 10", "cents": 100}], [])
    assert agent.resume("t", approve=approve).verified and shop.made == made


def in_a_parent(node):
    return StateGraph(MessagesState).add_node("agent", node).add_edge(START, "agent").compile(InMemorySaver())


@pytest.mark.parametrize(
    ("decision", "refunded"),
    [
        ({"type": "approve"}, [("A", 100)]),
        ({"type": "edit", "edited_action": {"name": "refund", "args": {"order": "B"}}}, [("B", 100)]),
        ({"type": "reject", "message": "No."}, []),
        ({"type": "respond", "message": "I did it by hand."}, []),
    ],
)
def test_in_a_parent_the_question_and_reply_are_those_of_langchains_middleware(decision, refunded):
    shop, replies = Shop(), [asks("refund", order="A", cents=100), "Done."]
    parent = in_a_parent(Agent(ScriptedModel(replies), tools=shop.tools, approve=["refund"], checks=[anything]).graph)
    review = HumanInTheLoopMiddleware({"refund": True})
    peer = create_agent(ScriptedModel(replies), shop.tools, middleware=[review], checkpointer=InMemorySaver())
    ours, theirs = (graph.invoke(said("Refund"), THREAD)["__interrupt__"][0].value for graph in (parent, peer))
    for value in (ours, theirs):
        assert value["action_requests"][0].pop("description")
    assert ours == theirs
    for unclear in (True, {"decisions": [{"type": "yes"}]}, {"decisions": [decision] * 2}):
        assert "problem" in parent.invoke(Command(resume=unclear), THREAD)["__interrupt__"][0].value and not shop.made
    assert outcome(parent.invoke(Command(resume={"decisions": [decision]}), THREAD)["messages"][-1]).ok
    assert shop.refunded == refunded


@pytest.mark.parametrize("approve", [True, False])
@pytest.mark.parametrize("inner", ["executor", "tool"])
def test_the_waiting_calls_of_an_inner_agent_are_decided_from_outside(inner, approve):
    shop, model = Shop(), ScriptedModel([asks("refund", order="A", cents=5), "Done."])
    options = {"checks": [anything], "checkpointer": ":memory:"}
    if inner == "executor":
        review = HumanInTheLoopMiddleware({"refund": True})
        agent = Agent(executor=create_agent(model, shop.tools, middleware=[review]), **options)
    else:
        clerk = Agent(model, tools=shop.tools, approve=["refund"], checks=[anything]).as_tool("clerk")
        agent = Agent(ScriptedModel([asks("clerk", task="Refund A"), "Done."]), tools=[clerk], **options)
    assert [each.args for each in agent.run("Refund", thread_id="t").waiting] == [{"order": "A", "cents": 5}]
    assert agent.resume("t", approve=approve).verified and len(shop.refunded) == approve


def test_the_runtime_context_outlasts_a_pause_in_this_process_and_is_asked_for_in_another():
    seen, saver = [], InMemorySaver()

    def refund(order: str, runtime: ToolRuntime[object]) -> str:
        return seen.append(runtime.context) or "refunded"

    def made(*replies):
        return Agent(ScriptedModel(replies), tools=[refund], approve=[refund], checks=[anything], checkpointer=saver)

    first = made(asks("refund", order="A"), asks("refund", order="B"))
    first.run("Refund", thread_id="t", runtime_context="secret-user")
    second = first.resume("t", approve=True).waiting
    with pytest.raises(UsageError, match="runtime_context"):
        made().resume("t", approve=second)
    assert made("Done.").resume("t", approve=second, runtime_context="again").ok and seen == ["secret-user", "again"]
    assert "secret-user" not in repr([saver.storage, saver.writes, saver.blobs])


def test_a_draft_that_a_tools_own_interrupt_showed_is_the_one_that_is_sent():
    sent = []

    def send(text: str) -> str:
        interrupt({"text": text})
        return sent.append(text) or "sent"

    plan = Plan([Step(id="s1", instruction="Draft it."), Step(id="s2", tool="send", args={"text": "$s1"})])
    model = ScriptedModel(["Refund 10", "Refund 900"])
    agent = Agent(model, tools=[send], plan=plan, checks=[anything], checkpointer=":memory:")
    assert agent.run("Go", thread_id="t").interrupt == {"text": "Refund 10"}
    assert agent.resume("t", answer="yes").ok and sent == ["Refund 10"]


@pytest.mark.parametrize("answers", [("no", "yes", "yes"), ("yes", "no", "yes"), ("no", "no", "yes")])
def test_each_call_that_interrupts_is_asked_about_whatever_became_of_the_others(answers):
    made = []

    def pay(order: str) -> str:
        if interrupt(order) != "yes":
            raise RuntimeError("declined")
        return made.append(order) or "paid"

    model = ScriptedModel([turn(*(call("pay", order=order) for order in "ABC")), "Done."])
    agent = Agent(model, tools=[pay], checks=[anything], checkpointer=":memory:", limits=Limits(attempts=1))
    result, asked = agent.run("Pay", thread_id="t"), []
    for answer in answers:
        asked.append(result.interrupt)
        result = agent.resume("t", answer=answer)
    assert (asked, result.question) == (list("ABC"), None)
    assert made == [order for order, answer in zip("ABC", answers, strict=True) if answer == "yes"]


APP = """
import os, signal
from langgraph.checkpoint.sqlite import SqliteSaver
from reflectory import Agent, once
from reflectory.testing import ScriptedModel
from shop import anything, asks

left = [int(os.environ.get("WRITES", -1))]

def dying(write):
    def counted(*args, **options):
        left[0] -= 1
        if left[0] == -1:
            os.kill(os.getpid(), signal.SIGKILL)
        return write(*args, **options)
    return counted

SqliteSaver.put, SqliteSaver.put_writes = dying(SqliteSaver.put), dying(SqliteSaver.put_writes)

@once
def refund(order: str, cents: int) -> str:
    with open("refunds.txt", "a") as file:
        print(order, cents, file=file)
    return "refunded"

def reply(messages):
    return "Done." if messages[-1].type == "tool" else asks("refund", order="A", cents=os.getpid())

agent = Agent(ScriptedModel([reply] * 2), tools=[refund], approve=[refund], checks=[anything], checkpointer="t.db")
"""


def command(folder, *words, **environment):
    return forked_commands.command(folder, *words, "--agent", "app.py:agent", **environment)


@pytest.mark.slow
def test_the_command_line_shows_a_waiting_call_and_takes_new_arguments(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    shown = command(tmp_path, "run", "Refund", "--thread", "t")
    assert shown.returncode == 3 and "--approve" in shown.stderr
    edit = [
        "--approve",
        "--call",
        re.search(r"(\w+): refund\(order='A'", shown.stderr)[1],
        "--args",
        '{"order": "B", "cents": 5}',
    ]
    assert command(tmp_path, "resume", "t", *edit).returncode == 0
    assert (tmp_path / "refunds.txt").read_text() == "B 5\n"


@pytest.mark.slow
def test_an_approved_call_runs_once_and_as_shown_wherever_its_process_is_killed(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    [waiting] = json.loads(command(tmp_path, "run", "Refund", "--thread", "t", "--json").stdout)["waiting"]
    stored = {file: file.read_bytes() for file in tmp_path.glob("t.db*")}
    for writes in range(7):
        for file in [*tmp_path.glob("t.db*"), *tmp_path.glob("refunds.txt")]:
            file.unlink()
        for file, content in stored.items():
            file.write_bytes(content)
        assert command(tmp_path, "resume", "t", "--approve", WRITES=str(writes)).returncode == -signal.SIGKILL
        ended = command(tmp_path, "resume", "t")
        if ended.returncode == 3:
            truth = "--happened" if (tmp_path / "refunds.txt").exists() else "--not-happened"
            ended = command(tmp_path, "resume", "t", "--approve" if "--approve" in ended.stderr else truth)
        assert ended.returncode == 0, ended.stderr
        assert (tmp_path / "refunds.txt").read_text() == f"A {waiting['args']['cents']}\n"


def test_an_evaluation_makes_no_call_that_needs_approval():
    shop = Shop()
    agent = Agent(ScriptedModel([asks("refund", order="A")]), tools=shop.tools, approve=["refund"], checks=[anything])
    with pytest.warns(UserWarning, match="really runs"):
        assert (agent.evaluate([{"task": "Refund", "expected": "Done."}]).accuracy, shop.made) == (0, [])


def test_a_call_that_waits_in_the_chat_graph_is_decided_through_the_agent():
    shop, model = Shop(), ScriptedModel([asks("refund", order="A"), "Done."])
    agent = Agent(model, tools=shop.tools, approve=["refund"], checks=[anything], checkpointer=":memory:")
    agent.graph.invoke(said("Refund"), THREAD)
    assert agent.resume("t", approve=True).verified and len(shop.refunded) == 1
    assert agent.graph.get_state(THREAD).values["messages"][-1].text == "Done."


def test_an_agent_with_approvals_can_refine_a_draft_which_calls_no_tool():
    agent = Agent(ScriptedModel(["Short."]), tools=Shop().tools, approve=["refund"], checks=[checks.max_words(1)])
    assert agent.reflect("Far too long.", task="Write").output == "Short."
