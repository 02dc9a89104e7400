"""A job gives each task its own answer, or says that it cannot tell whose an answer is."""

import sqlite3
import threading
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

import httpx
import pytest
from job_samples import greeting, in_processes, noting, outputs
from langchain_core.runnables import RunnableLambda
from langgraph.config import get_config
from mock_server import MockServer
from pydantic import BaseModel, PrivateAttr, SecretStr

from reflectory import UsageError, checks

pytestmark = pytest.mark.filterwarnings("ignore:The job .* is in memory")
ASK = "Balance?"


@dataclass
class Record:
    name: str = field(repr=False)


class Login(BaseModel):
    token: SecretStr


class Hidden(BaseModel):
    _name: str = PrivateAttr()

    def __init__(self, name):
        super().__init__()
        self._name = name


class Plain:
    def __init__(self, name):
        self._name, self.lock, self.itself = name, threading.Lock(), self

    def __eq__(self, other):
        return True


class Slotted:
    __slots__ = ("name",)

    def __init__(self, name):
        self.name = name


class Session:
    def __init__(self, name):
        self.user_id, self.queries = ord(name[0]), []
        self._name = lambda: name

    def close(self):
        self.queries.clear()


def database(name):
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.execute(f"CREATE VIEW owner AS SELECT '{name}'")
    return connection


def owner_of(connection):
    return connection.execute("SELECT * FROM owner").fetchone()[0]


CONTEXTS = {
    "dict": (lambda name: {"user": name}, itemgetter("user")),
    "set": (lambda name: {"users": {name}}, lambda context: min(context["users"])),
    "dataclass": (Record, attrgetter("name")),
    "secret": (lambda name: Login(token=name), lambda context: context.token.get_secret_value()),
    "private field": (Hidden, attrgetter("_name")),
    "plain object": (Plain, attrgetter("_name")),
    "slots": (Slotted, attrgetter("name")),
    "nested object": (lambda name: {"user": Plain(name)}, lambda context: context["user"]._name),
    "client with an id": (Session, lambda context: context._name()),
    "closure": (lambda name: lambda: name, lambda context: context()),
    "beside a connection": (lambda name: {"user": name, "db": database("all")}, itemgetter("user")),
}


def asked_by(make, *names, **own):
    return [{"task": ASK, "runtime_context": make(name), **own} for name in names]


@pytest.mark.parametrize("kind", CONTEXTS)
def test_each_user_gets_their_own_answer_when_one_more_comes_in_front(kind, batch, ledger):
    (make, name_in), done = CONTEXTS[kind], []
    batch(greeting(done, name_in, ledger=ledger), asked_by(make, "ann", "bob"), job="j")
    results = batch(greeting(done, name_in, ledger=ledger), asked_by(make, "cy", "ann", "bob"), job="j")
    assert (outputs(results), len(done)) == (["cy", "ann", "bob"], 3)


@pytest.mark.parametrize("kind", CONTEXTS)
def test_a_shared_context_is_part_of_every_task(kind, ledger):
    (make, name_in), done = CONTEXTS[kind], []
    agent, names = greeting(done, name_in, ledger=ledger), ["ann", "bob", "ann"]
    assert [agent.batch([ASK], job="j", runtime_context=make(name))[0].output for name in names] == names
    assert len(done) == 2


def test_a_context_is_not_stored(tmp_path):
    noting([], ledger=tmp_path / "runs.db").batch([ASK], job="j", runtime_context={"user": "zanzibar"})
    assert not any(b"zanzibar" in file.read_bytes() for file in tmp_path.iterdir())


AGAIN = """
import dataclasses, decimal, pathlib, sqlite3, uuid, httpx
from reflectory import Agent

@dataclasses.dataclass
class Deps:
    user: uuid.UUID
    rest: object

rest = [set("abcdef"), decimal.Decimal("1.5"), pathlib.Path("a"), sqlite3.connect(":memory:"), httpx.Client(), print]
agent = Agent(executor=lambda task: print("ran") or task, checks=[bool], ledger="runs.db")
assert all(agent.batch(["a"], job="j", runtime_context=Deps(uuid.UUID(int=7), rest), checks=[lambda output: True]))
"""


@pytest.mark.slow
def test_a_context_is_the_same_in_another_process(tmp_path):
    assert [in_processes(AGAIN, tmp_path, "") for _ in range(2)] == [[(0, ["ran"])], [(0, [])]]


@pytest.mark.parametrize("names", [["ann"], ["ann", "bob"]])
def test_users_that_only_a_connection_tells_apart_need_run_ids(names, ledger):
    done = []
    agent = greeting(done, owner_of, ledger=ledger)
    with pytest.raises(UsageError, match=r"Connection.*its own run_id"):
        agent.batch(["Hello", *asked_by(database, *names)], job="j")
    assert done == []
    for users in (names, ["cy", *names]):
        tasks = [{"task": ASK, "runtime_context": database(name), "run_id": name} for name in users]
        assert outputs(agent.batch(tasks, job="j")) == users
    assert len(done) == len(names) + 1


def test_clients_beside_the_same_values_need_run_ids(ledger):
    with httpx.Client(headers={"user": "ann"}) as ann, httpx.Client(headers={"user": "bob"}) as bob:
        tasks = asked_by(lambda client: {"region": "eu", "client": client}, ann, bob)
        with pytest.raises(UsageError, match="its own run_id"):
            noting([], ledger=ledger).batch(tasks, job="j")


def test_one_connection_for_all_tasks_is_harmless(ledger):
    done = []
    agent = noting(done, ledger=ledger)
    agent.batch(["a", "b"], job="j", runtime_context=database("all"))
    shared = database("all")
    results = agent.batch([{"task": task, "runtime_context": shared} for task in "cab"], job="j")
    assert (outputs(results), sorted(done)) == (list("CAB"), list("abc"))


def test_a_context_that_the_runs_have_changed_is_refused_until_it_is_as_at_first(ledger):
    done, context = [], {"user": "ann", "log": []}
    agent = greeting(done, lambda context: context["log"].append(1) or context["user"], ledger=ledger)
    with pytest.warns(UserWarning, match="runtime_context changed"):
        agent.batch(["a", "b"], job="j", runtime_context=context)
    with pytest.raises(UsageError, match="pass it as it was at first"):
        agent.batch(["c", "a", "b"], job="j", runtime_context=context)
    assert outputs(agent.batch(["a", "b"], job="j", runtime_context={"user": "ann", "log": []})) == ["ann"] * 2
    assert len(done) == 2


@pytest.mark.filterwarnings("error:The runtime_context changed")
@pytest.mark.slow
def test_a_client_is_the_same_one_after_it_has_been_used(ledger):
    from langchain_openai import ChatOpenAI

    done = []
    agent = greeting(done, lambda context: context["model"].invoke("Hello").text, ledger=ledger)
    with MockServer(then="fine") as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="k")
        context = {"model": model, "client": model.root_client}
        assert all(all(agent.batch(list(tasks), job="j", runtime_context=context)) for tasks in ("a", "ba"))
    assert done == ["a", "b"]


@pytest.mark.parametrize("name", ["user", "scope", "reflectory_scope"])
def test_configurable_values_tell_tasks_apart_also_from_a_parent(name, ledger):
    done = []
    agent = noting(done, lambda task: get_config()["configurable"][name], ledger=ledger)
    for users in (["ann", "bob"], ["cy", "ann", "bob"]):
        tasks = [{"task": ASK, "config": {"configurable": {name: user}}} for user in users]
        assert outputs(agent.batch(tasks, job="j")) == users
    parent = RunnableLambda(lambda _: agent.batch([ASK], job="j")[0].output)
    for user in ("bob", "di", "di"):
        assert parent.invoke(None, {"configurable": {name: user, "thread_id": len(done)}}) == user
    assert len(done) == 4


@pytest.mark.parametrize(
    ("lenient", "strict"),
    [
        ({"checks": [checks.one_of("A")]}, {"checks": [checks.one_of("B")]}),
        ({"threshold": 0.4}, {"threshold": 0.6}),
    ],
)
def test_an_answer_is_not_served_under_checks_that_it_did_not_pass(lenient, strict, ledger):
    agent = noting([], checks=[lambda output: 0.5], threshold=0.1, ledger=ledger)
    assert agent.batch([{"task": "a", **lenient}], job="j")[0].ok
    assert outputs(agent.batch([{"task": "a", **strict}, {"task": "a", **lenient}], job="j")) == [None, "A"]
    assert not agent.batch(["a"], job="j", **strict)[0].ok


def test_tasks_that_differ_only_inside_their_checks_need_run_ids(ledger):
    def among(allowed):
        return lambda output: output in allowed

    with pytest.raises(UsageError, match="tasks 1 and 2 apart"):
        noting([], ledger=ledger).batch([{"task": "a", "checks": [among([each])]} for each in "AB"], job="j")


@pytest.mark.parametrize(
    "change", [{"task": "Other"}, {"context": "Other"}, {"runtime_context": {"user": "bob"}}, {"scope": "other"}]
)
def test_a_run_id_is_not_served_to_another_task(change, ledger):
    done, task = [], {"task": ASK, "run_id": "r", "runtime_context": {"user": "ann"}}
    agent = noting(done, ledger=ledger)
    agent.batch([task], job="j")
    other, same = (agent.batch([each], job="j")[0] for each in (task | change, task))
    assert (other.ok, other.text, other.entry, same.ok, len(done)) == (False, None, None, True, 1)
    assert "give it a new run_id" in other.why


def interrupted(name_in, tasks, **options):
    """An agent whose unnamed batch of these tasks was stopped by Ctrl-C after the last of them, and what it did."""
    done, presses = [], [KeyboardInterrupt]

    def answer(context):
        if len(done) == len(tasks) and presses:
            raise presses.pop()
        return name_in(context)

    agent = greeting(done, answer)
    with pytest.raises(KeyboardInterrupt):
        agent.batch([*tasks, "One more"], concurrency=1, **options)
    return agent, done


@pytest.mark.parametrize("kind", ["dict", "secret", "slots"])
def test_after_ctrl_c_each_user_keeps_their_own_answer(kind):
    make, name_in = CONTEXTS[kind]
    agent, done = interrupted(name_in, asked_by(make, "ann", "bob"))
    assert (outputs(agent.batch(asked_by(make, "cy", "ann", "bob"))), len(done)) == (["cy", "ann", "bob"], 3)


def test_after_ctrl_c_a_context_that_was_changed_is_another_users():
    context = {"user": "ann"}
    agent, _ = interrupted(itemgetter("user"), [ASK], runtime_context=context)
    context["user"] = "bob"
    assert outputs(agent.batch([ASK], runtime_context=context)) == ["bob"]


def test_after_ctrl_c_another_connection_is_refused_once():
    agent, done = interrupted(owner_of, [ASK], runtime_context=database("ann"))
    with pytest.raises(UsageError, match="may be somebody else's"):
        agent.batch([ASK], runtime_context=database("bob"))
    assert (outputs(agent.batch([ASK], runtime_context=database("bob"))), len(done)) == (["bob"], 2)


# The ids under which the first release kept the first and the second ASK of the job "march".
FIRST, SECOND = "march-dfecd58d7889a5a866017538591c6a6b", "march-059b7fbaeba69d1580780c1e7fd59bc9"


def as_user(name):
    return {"user": name}


def test_a_released_job_does_not_guess_whose_its_runs_are(ledger):
    done = []
    agent = greeting(done, lambda context: (context or as_user("nobody"))["user"], ledger=ledger)
    for run_id, name in ((FIRST, "ann"), (SECOND, "bob")):
        agent.run(ASK, run_id=run_id, runtime_context=as_user(name))
    cy, ann, bob = asked_by(as_user, "cy", "ann", "bob")
    results = agent.batch([cy, ann, bob, ASK, "New"], job="march")
    assert (outputs(results), len(done)) == ([None] * 4 + ["nobody"], 3)
    assert FIRST in results[0].why and not any(result.entry for result in results[:4])
    assert not agent.batch([ASK], job="march", runtime_context=as_user("cy"))[0].ok
    for tasks in ([cy, ann | {"run_id": FIRST}, bob | {"run_id": SECOND}], [cy, ann, bob]):
        assert (outputs(agent.batch(tasks, job="march")), len(done)) == (["cy", "ann", "bob"], 4)


@pytest.mark.parametrize("options", [{}, {"checks": [bool]}, {"threshold": 0.5}, {"runtime_context": threading.Lock()}])
def test_a_released_job_goes_on_where_its_runs_can_be_nobody_elses(options, ledger):
    done = []
    agent = noting(done, ledger=ledger)
    agent.run(ASK, run_id=FIRST, **options)
    for _ in range(2):
        results = agent.batch([ASK, ASK], job="march", **options)
        assert (all(results), results[0].run_id, len(done)) == (True, FIRST, 2)


def test_a_released_job_refuses_a_task_only_for_a_run_in_its_own_scope(ledger):
    done = []
    agent = noting(done, ledger=ledger)
    for run_id, scope in ((FIRST, "ann"), (SECOND, "bob")):
        agent.run(ASK, run_id=run_id, scope=scope)
    tasks = [{"task": ASK, "config": {"configurable": {"scope": scope}}} for scope in ("cy", "bob", "ann")]
    cy, bob, ann = agent.batch(tasks, job="march")
    assert (cy.ok, SECOND in bob.why, FIRST in ann.why, len(done)) == (True, True, True, 3)


@pytest.mark.parametrize(("change", "ok"), [({}, True), ({"task": "Other"}, False), ({"context": "Other"}, False)])
def test_a_run_from_outside_the_job_is_served_only_for_the_same_task(change, ok, ledger):
    done, task = [], {"task": "Use password=hunter2!x", "context": "Notes", "run_id": "r"}
    agent = noting(done, lambda task: "Done", ledger=ledger)
    agent.run(**task)
    assert (agent.batch([task | change], job="j")[0].ok, len(done)) == (ok, 1)
