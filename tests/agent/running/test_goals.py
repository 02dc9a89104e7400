import asyncio
from datetime import datetime, timedelta

import pytest
from ledger_samples import STORES, new_location
from schedule_samples import contents, planner

from reflectory import Agent, Ledger, Limits, Plan, RunFailedError, Step, UsageError, once
from reflectory.ledger import NotFoundError
from reflectory.ledger_tools import ledger_tools
from reflectory.testing import ScriptedModel

STEPS = {"tasks": ["Outline it", "Write it", "Trim it"]}
EVENING = datetime.fromisoformat("2025-11-03T19:10-05:00")


class Crash(BaseException):
    """Stands for the end of the process: nothing in a run catches it."""


def is_good(output):
    assert "bad" not in output, "Say something good."


def worker(ledger, *replies, **options):
    model = ScriptedModel(replies)
    return Agent(model, ledger=ledger, checks=[is_good], **{"limits": Limits(attempts=1), **options}), model


def statuses(ledger):
    return [task.status for task in ledger.entries("task")]


@pytest.fixture(params=STORES)
def ledger(request, tmp_path):
    with new_location(request.param, tmp_path) as location, planner(location) as ledger:
        yield ledger


def test_a_run_takes_its_block_through_in_progress_to_done(ledger):
    ledger.schedule("G-001", "2h today", kind="creative")
    ledger.clock = lambda: EVENING

    def write(task):
        status, ledger.clock = ledger.get("S-001").status, lambda: EVENING + timedelta(minutes=20)
        return status

    result = Agent(executor=write, checks=[is_good], ledger=ledger).run("Draft the post", source_id="s-1")
    block, entry = ledger.get("S-001"), result.entry
    assert (result.output, block.status, block.related_entries) == ("in_progress", "done", ["G-001", "R-001"])
    assert (block.actual_start, block.actual_end) == ("2025-11-03T19:10:00-05:00", "2025-11-03T19:30:00-05:00")
    assert (entry.goal_id, entry.related_entries, entry.dispatch_to) == ("G-001", ["S-001", "G-001"], "goal.manager")
    assert (entry.energy_zone, entry.energy_match, entry.notes) == ("peak", True, result.summary)
    assert ledger.profile().learning_metrics == {"peak": {"count": 1, "match": 1, "accuracy": 1.0}}
    assert ledger.dispatch() == []
    assert ledger.apply_regoal(entry.id).status == "done"


def test_a_failed_run_is_linked_and_leaves_its_block_unfinished():
    ledger = planner()
    ledger.schedule("G-001", "2h today", kind="creative")
    agent, _ = worker(ledger, "bad", "fine")
    failed = agent.run("Draft", source_id="S-001").entry
    assert (failed.outcome, failed.energy_match, ledger.get("S-001").status) == ("failure", False, "in_progress")
    ledger.clock = lambda: EVENING
    assert agent.run("Draft", source_id="S-001").entry.energy_match is True
    assert (ledger.get("S-001").status, ledger.get("S-001").related_entries) == ("done", ["G-001", "R-001", "R-002"])


def test_a_resumed_run_completes_its_block_and_counts_once():
    ledger = planner()
    ledger.schedule("G-001", "2h today", kind="creative")
    agent, _ = worker(ledger, "bad", on_give_up="ask", checkpointer=":memory:")
    agent.resume(agent.run("Draft", source_id="S-001").thread_id, answer="fine")
    assert (ledger.get("S-001").status, ledger.profile().learning_metrics["peak"]["count"]) == ("done", 1)


@pytest.mark.parametrize(("source_id", "error"), [("S-404", NotFoundError), ("G-001", UsageError)])
def test_a_source_that_cannot_be_worked_on_costs_no_call(source_id, error):
    agent, model = worker(planner(), "fine")
    with pytest.raises(error, match=source_id):
        agent.run("Draft", source_id=source_id)
    assert model.requests == []


def test_an_agent_schedules_a_goal_with_the_ledgers_tools():
    ledger = planner()
    plans = (
        {"steps": [{"id": "s1", "tool": "schedule_goal", "args": {"goal_id": "G-001", "plan": plan}}]}
        for plan in ("tomorrow 11pm 1h", "tomorrow 3pm 1h")
    )

    def reply(messages):
        return next(plans) if "Plan the steps" in messages[0].text else "Booked."

    agent, model = worker(ledger, *[reply] * 4, tools=ledger_tools(ledger), plan=True, limits=Limits(attempts=2))
    assert agent.run("Book an hour").ok
    assert any("must_stop_by" in prompt for prompt in model.prompts)
    assert [block.start for block in ledger.entries("schedule")] == ["2025-11-04T15:00:00-05:00"]


def test_a_goal_is_broken_into_tasks_that_build_on_each_other(ledger):
    agent, model = worker(ledger, STEPS, "the outline", "the text", "the short text")
    work = agent.work_on("G-001", context=iter(["For engineers."]))
    assert (work.ok, work.why, [task.title for task in work.tasks]) == (True, "", STEPS["tasks"])
    assert work.outputs == {"T-001": "the outline", "T-002": "the text", "T-003": "the short text"}
    assert all(part in model.prompts[-1] for part in ("Launch", "Trim it", "For engineers.", "the outline", "the text"))
    assert [run.entry.related_entries for run in work.runs] == [[task.id, "G-001"] for task in work.tasks]
    assert (work.goal.status, ledger.apply_regoal(work.regoal).status) == ("in_progress", "done")
    assert (agent.work_on("G-001").ok, len(model.requests)) == (True, 4)


def test_work_stops_at_a_failure_and_another_agent_goes_on_from_there(tmp_path):
    planner(tmp_path)
    stopped = worker(tmp_path, STEPS, "the outline", "bad")[0].work_on("G-001")
    assert (bool(stopped), stopped.regoal.action) == (False, "continue")
    assert stopped.why.startswith("T-002 is in_progress.") and "Say something good." in stopped.why
    assert statuses(Ledger(tmp_path)) == ["done", "in_progress", "open"]

    agent, model = worker(tmp_path, "the text", "the short text")
    work = asyncio.run(agent.awork_on("G-001"))
    assert (work.ok, work.breakdown, len(work.runs)) == (True, None, 2)
    assert "the outline" in model.prompts[0]


def test_a_crash_within_a_task_does_not_repeat_its_side_effect(tmp_path):
    ledger, charges = planner(tmp_path / "plans"), []
    ledger.add_task("Pay", goal_id="G-001")

    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        return "charged"

    options = {"tools": [once(charge)], "plan": Plan([Step(id="s1", tool="charge")]), "checkpointer": tmp_path / "t.db"}
    with pytest.raises(Crash):
        worker(ledger, Crash(), **options)[0].work_on("G-001")
    assert worker(ledger, "Paid.", **options)[0].work_on("G-001").ok
    assert (charges, len(list(ledger.entries("reflection")))) == ([1], 1)


def test_a_paused_task_waits_for_its_person():
    ledger = planner()
    agent, model = worker(ledger, {"tasks": ["A", "B"]}, "bad", "second", on_give_up="ask", checkpointer=":memory:")
    (paused,), (again,) = agent.work_on("G-001").runs, agent.work_on("G-001").runs
    assert (again.thread_id, again.question, len(model.requests)) == (paused.thread_id, paused.question, 2)
    agent.resume(paused.thread_id, answer="first")
    assert agent.work_on("G-001").outputs == {"T-001": "first", "T-002": "second"}


def test_a_task_whose_run_has_ended_in_failure_gets_a_new_one():
    agent, _ = worker(planner(), {"tasks": ["A"]}, "bad", "fine", checkpointer=":memory:")
    assert [agent.work_on("G-001").ok for _ in range(2)] == [False, True]


def test_a_persons_own_tasks_and_changes_are_followed():
    ledger = planner()
    for title in ("Ask Sam", "Drop this", "Sum up", "Later", "Last"):
        ledger.add_task(title, goal_id="G-001")
    ledger.complete("T-001", result="Sam agrees")
    ledger.cancel("T-002")
    ledger.defer("T-004")
    agent, model = worker(ledger, "a slip", "later", "last")
    work = agent.work_on("G-001")
    assert (work.why, "Sam agrees" in model.prompts[0]) == ("T-004 is deferred.", True)

    agent.feedback(work.runs[0].entry.id, correct=False, answer="the true sum")
    ledger.reopen("T-004")
    assert agent.work_on("G-001").outputs["T-003"] == "the true sum"
    assert "a slip" not in model.prompts[-1]


@pytest.mark.parametrize("reply", ["I would rather not.", {"tasks": []}, {"tasks": [" "]}, STEPS])
def test_a_breakdown_that_will_not_do_adds_no_task(reply):
    ledger = planner()
    work = worker(ledger, reply)[0].work_on("G-001", max_tasks=2)
    assert (work.ok, statuses(ledger)) == (False, [])
    assert work.breakdown.why and work.breakdown.why in work.why
    with pytest.raises(RunFailedError):
        worker(ledger, reply, on_give_up="raise")[0].work_on("G-001", max_tasks=2)


def test_a_goal_is_broken_down_once_even_if_somebody_else_is_quicker():
    ledger = planner()

    def slow(messages):
        ledger.add_task("Theirs", goal_id="G-001")
        return STEPS

    assert [task.title for task in worker(ledger, slow, "fine")[0].work_on("G-001").tasks] == ["Theirs"]


def test_a_task_that_adds_tasks_does_not_keep_the_call_going():
    ledger = planner()
    ledger.add_task("First", goal_id="G-001")
    agent = Agent(executor=lambda task: ledger.add_task("More", goal_id="G-001").id, checks=[is_good], ledger=ledger)
    assert (agent.work_on("G-001").why, statuses(ledger)) == ("T-002 is open.", ["done", "open"])


def test_nothing_crosses_from_one_scope_to_another():
    ledger = planner()
    agent, model = worker(ledger, "private answer", "fine")
    with pytest.raises(NotFoundError):
        agent.work_on(ledger.add_goal("Theirs", scope="a").id, scope="b")
    agent.run("Shared", source_id=ledger.add_task("Shared", goal_id="G-001").id, scope="a")
    ledger.add_task("private task", goal_id="G-001", scope="a")
    ledger.add_task("Mine", goal_id="G-001", scope="b")
    assert agent.work_on("G-001", scope="b").outputs == {"T-003": "fine"}
    assert "private" not in model.prompts[-1]


@pytest.mark.parametrize(
    ("goal_id", "options", "cause"),
    [
        ("G-001", {}, "no model to break it down"),
        ("G-001", {"max_tasks": 0}, "max_tasks"),
        ("G-001", {"thread_id": "t"}, "Leave it out"),
        ("G-001", {"contxt": []}, "Did you mean 'context'"),
        ("G-002", {}, "Reopen it first"),
        ("P-001", {}, "not a goal"),
    ],
)
def test_misuse_is_refused_before_anything_changes(goal_id, options, cause):
    ledger = planner()
    ledger.cancel(ledger.add_goal("Dropped").id)
    before = contents(ledger)
    with pytest.raises(UsageError, match=cause):
        Agent(executor=str.upper, checks=[is_good], ledger=ledger).work_on(goal_id, **options)
    assert contents(ledger) == before
