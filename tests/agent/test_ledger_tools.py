import json

import pytest
from langchain_core.tools import ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from schedule_samples import planner, work_days

from reflectory.ledger_tools import ledger_tools


def caller(ledger, **options):
    tools = {tool.name: tool for tool in ledger_tools(ledger, **options)}
    return lambda name, **arguments: json.loads(tools[name].invoke(arguments))


def test_the_tools_cover_the_loop():
    call = caller(planner())
    goal = call("add_goal", title="Write the guide")["id"]
    (block,) = call("schedule_goal", goal_id=goal, plan="1h today")
    assert block.pop("read_as") == "1h, on Mon 2025-11-03"
    task = call("add_task", title="Outline", goal_id=goal)["id"]
    assert call("show_agenda", period="today") == [block]
    assert call("defer_entry", entry_id=block["id"])["start"] == "2025-11-04T19:00:00-05:00"
    steps = ("cancel_entry", "reopen_entry", "start_entry")
    assert [call(step, entry_id=task)["status"] for step in steps] == ["canceled", "open", "in_progress"]
    done = call("complete_entry", entry_id=task, result="Outlined", next_goal="Translate it")
    assert call("apply_regoal", reflection_id=done["reflection_id"])["title"] == "Translate it"
    assert [entry["status"] for entry in call("show_goal", goal_id=goal)["entries"]] == ["deferred", "done"]
    assert [entry["id"] for entry in call("list_entries", kind="goal", status="open")["entries"]] == ["G-003", "G-001"]


def test_a_refusal_tells_the_model_what_to_change():
    with pytest.raises(ToolException, match="09:00 or 21:00"):
        caller(planner())("schedule_goal", goal_id="G-001", plan="tomorrow at 9 for 1h")


def test_the_tools_see_only_their_scope():
    ledger = planner()
    theirs, mine = caller(ledger, scope="a"), caller(ledger, scope="b")
    goal = theirs("add_goal", title="Private")["id"]
    theirs("schedule_goal", goal_id=goal, plan="tomorrow 3pm 1h")
    assert mine("show_agenda") == mine("list_entries", kind="goal")["entries"] == []
    with pytest.raises(ToolException, match="not found"):
        mine("cancel_entry", entry_id=goal)
    with pytest.raises(ToolException, match="runs into") as refusal:
        mine("schedule_goal", goal_id=mine("add_goal", title="Mine")["id"], plan="tomorrow 3pm 1h")
    assert "Private" not in str(refusal.value)


def test_every_tool_has_a_schema_that_a_model_can_be_given():
    schemas = [convert_to_openai_tool(tool)["function"] for tool in ledger_tools(planner())]
    assert all(schema["description"] and schema["parameters"]["properties"] for schema in schemas)
    assert not any("scope" in schema["parameters"]["properties"] for schema in schemas)


def test_the_tools_show_and_rebook_only_their_scopes_missed_work():
    ledger = planner()
    for scope in ("a", "b"):
        goal = ledger.add_goal("Report", due="Friday", scope=scope)
        ledger.schedule(goal.id, "1h today", now="2025-11-02T08:00")
    call = caller(ledger, scope="b")
    assert [(row["id"], row["notice"][:7]) for row in call("show_agenda")] == [
        ("G-003", "at risk"),
        ("S-002", "missed:"),
    ]
    assert call("review_week", period="last week")["blocks"] == 1
    assert [entry["id"] for entry in call("rebook_missed")["moved"]] == ["S-002"]


def test_only_tools_without_a_scope_change_the_shared_profile():
    ledger = planner()
    work_days(ledger, ["10"] * 7, first=-8)
    call = caller(ledger)
    (suggestion,) = call("profile_suggestions")
    assert call("complete_entry", entry_id="S-007")["suggestions"] == [suggestion]
    for name, window in (("apply_profile_suggestion", "10:00-12:00"), ("undo_profile_suggestion", "19:00-22:00")):
        assert call(name, suggestion_id=suggestion["id"])["energy_curve"]["peak_creativity"]["time"] == window
    assert not [tool for tool in ledger_tools(ledger, scope="a") if "profile" in tool.name]
