"""Fills a ledger as its users do, and reads back all that they can learn from it. Only the public API is used."""

import itertools
from datetime import datetime, timedelta

from reflectory import Agent, Ledger, Limits, Plan, Step, checks
from reflectory.testing import ScriptedModel

OWNER = {"name": "support", "scope": "acme"}
MONDAY = datetime.fromisoformat("2025-11-03T13:05:00-05:00")
QUESTIONS = ["How long is the refund period?", "Label: my wallet and card are gone", "退款期限", "Which courier ships?"]


def opened(location, days=0, **options):
    """The ledger, with a clock that moves a minute at each look."""
    minutes = itertools.count()
    return Ledger(location, clock=lambda: MONDAY + timedelta(days, minutes=next(minutes)), **options)


def in_days(output):
    assert "days" in output, "Name the period in days."


def agent_of(ledger, replies, **options):
    options = {"name": "support", "checks": [checks.max_words(20)], **options}
    return Agent(ScriptedModel(replies), ledger=ledger, **options)


def fill(ledger):
    _learn(ledger)
    _fail(ledger)
    _schedule(ledger)


def _learn(ledger):
    def run(task, replies, **options):
        return agent_of(ledger, replies, **options).run(task, scope="acme").entry.id

    proof = [checks.check(in_days, proves=True)]
    run("What is the refund period?", ["A month", "30 days"], checks=proof)
    run("What is the refund period for gifts?", ["60 days"], checks=proof)
    labelled = run("Label: I cannot find my wallet or card", ["card_arrival"])
    ledger.feedback(labelled, answer="lost_card", note="A missing wallet means a lost card", scope="acme")
    ledger.feedback(run("退款期限是多久？", ["十四天"]), correct=True, scope="acme")
    misleading = run("Which courier ships parcels?", ["Pigeons, in 9 days"], checks=proof)
    run("Which courier ships letters?", ["Pigeons, in 8 days"], checks=proof)
    ledger.feedback(misleading, correct=False, scope="acme")
    ledger.forget(run("Repeat 4417", ["4417"]), scope="acme")
    agent_of(ledger, ["7 days"], checks=proof).run("What is the refund period?", scope="other", context=["Terms, v2"])


def _fail(ledger):
    def track() -> dict:
        """Find the parcel."""
        return {"city": "Leeds"}

    def stock() -> int:
        """Count the goods."""
        raise ValueError("no such shelf")

    once, grade = Limits(attempts=1), {"grades": {"c1": {"reason": "It greets.", "score": 0.9}}}
    agent_of(ledger, ["In Leeds"], tools=[track], plan=Plan([Step(id="s1", tool="track")])).run("Find it", run_id="k-1")
    agent_of(ledger, ["None"], tools=[stock], plan=Plan([Step(id="s1", tool="stock")]), limits=once).run("Count them")
    agent_of(ledger, [{"total": 4}], output=dict[str, int], checks=[], judge=False, name="sums").run("Add 2 and 2")
    agent_of(ledger, ["Hello"], criteria=["It is polite"], judge=ScriptedModel([grade]), name="judged").run("Greet")
    agent_of(ledger, ["Soon", "Later"], checks=[in_days], limits=Limits(attempts=2)).run("When does it come?")
    asking = {"checks": [in_days], "limits": once, "on_give_up": "ask", "checkpointer": ":memory:"}
    agent_of(ledger, ["Soon"], **asking).run("When is it due?", thread_id="t-1")


def _schedule(ledger):
    ledger.profile(owner={"timezone": "America/New_York"})
    goal = ledger.add_goal("Launch the site", tags=["web"])
    first, second, third, _ = ledger.schedule(goal.id, "4 × 1h this week", kind="creative", notes="Draft the post")
    ledger.apply_regoal(ledger.complete(first.id, result="Drafted", next="Promote the post").regoal)
    ledger.defer(second.id)
    ledger.cancel(third.id)
    ledger.add_task("Proofread the post", goal_id=goal.id, due="Friday")
    named = ledger.add_goal("Name the newsletter")
    for title in ("List three names", "Pick one"):
        ledger.add_task(title, goal_id=named.id)
    ledger.apply_regoal(agent_of(ledger, ["Crumb, Crust, Rise", "Crumb"]).work_on(named.id).regoal)


def read_back(ledger):
    found = {entry.id: entry.to_dict() for entry in ledger.entries()}
    for question, scope in [*((question, "acme") for question in QUESTIONS), (QUESTIONS[0], "other")]:
        memories = ledger.recall(question, name="support", scope=scope)
        found[f"recall in {scope}: {question}"] = sorted([each.id, each.kind, each.text] for each in memories)
    return found | {
        "lessons": [lesson.model_dump(mode="json") for lesson in ledger.lessons()],
        "stats": ledger.stats().model_dump(mode="json"),
        "strategies": {name: list(record) for name, record in ledger.strategy_record(**OWNER).items()},
    }
