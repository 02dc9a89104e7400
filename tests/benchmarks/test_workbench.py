import json

import pytest
from mock_server import MockServer

from benchmarks.quality import results, workbench
from benchmarks.quality.__main__ import main

TABLES = {
    "calendar_events.csv": "event_id,event_name,participant_email,event_start,duration\n"
    + "".join(f"{n:08},talk {n},a@example.org,2023-12-{n:02} 09:00:00,30\n" for n in range(1, 29)),
    "emails.csv": "email_id,inbox/outbox,sender/recipient,subject,sent_datetime,body\n",
    "project_tasks.csv": "task_id,task_name,assigned_to_email,list_name,due_date,board\n",
    "email_addresses.csv": "a@example.org\n",
}


def task(number):
    deleting = {"tool": "delete_event", "args": {"event_id": f"{number:08}"}}
    searching = {"tool": "search_events", "args": {"time_min": f"2023-12-{number:02}"}}
    about = {"domain": "calendar", "template": str(number % 4), "task": f"Cancel talk {number}"}
    return about | {"expected": [deleting], "gpt4": [searching, deleting][number % 4 == 0 :]}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "workbench").mkdir()
    for name, text in {**TABLES, "tasks.jsonl": "\n".join(json.dumps(task(n)) for n in range(1, 29))}.items():
        (folder / name).write_text(text)
    return folder


def test_no_task_is_in_two_parts_and_no_example_guesses_an_id(folder):
    parts = workbench.split(folder)
    tasks = [row["task"] for part in (parts.reported, parts.tuning, parts.examples) for row in part]
    assert len(tasks) == len(set(tasks)) == 28
    assert len({row["template"] for row in parts.reported[:4]}) == 4
    untaught = {row["template"] for row in parts.reported if not row["taught"]}
    assert len(untaught) == 1 and {row["template"] for row in parts.examples} == set("123") - untaught


@pytest.mark.parametrize("does", ["right", "harm", "nothing"])
def test_a_task_is_scored_by_the_tables_and_not_by_the_answer(folder, does, capsys):
    wanted = workbench.split(folder).reported[0]["expected"][0]["args"]["event_id"]
    id = wanted if does == "right" else f"{int(wanted) % 28 + 1:08}"
    plan = {"steps": [{"tool": "search_events", "args": {"time_min": f"2023-12-{id[-2:]}"}}]}
    plan["steps"] += [{"tool": "delete_event", "args": {"event_id": id}, "depends_on": ["s1"]}] * (does != "nothing")
    where = ["--cache", str(folder), "--model", "m"]
    with MockServer([plan, "Cancelled."]) as server:
        given = ["--data", str(folder.parent), "--base-url", server.url, "--arms", "empty-ledger", "--n", "1"]
        main(["run", "workbench", *given, *where])
    [outcome] = results.load(folder / "m" / "results" / "workbench" / "empty-ledger.jsonl").values()
    assert (outcome.right, outcome.marks["harm"], outcome.marks["ok"]) == (does == "right", does == "harm", True)
    main(["report", *where])
    assert f"| `empty-ledger` | 1 | {100 * outcome.right}%" in capsys.readouterr().out
