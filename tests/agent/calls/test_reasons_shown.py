"""Wherever a waiting call is shown, a person sees why it waits, and where its arguments came from."""

import csv
import json
import sys
from pathlib import Path

import pytest
from late_orders import LateOrders
from pages import MARKUP, Page
from shop import asks
from typer.testing import CliRunner

from reflectory.cli import build_app

NOWHERE = "`order_id` is in neither the task nor any result."
APP = """
from late_orders import LateOrders

desk = LateOrders(ledger="runs.db", checkpointer="threads.db", max_error={"refund": 0.2})
agent = desk.agent
"""


def made_up(late, other):
    return {"order_id": "Z-9", "cents": late["total"]}


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("orders_app.py").write_text(APP)
    yield __import__("orders_app").desk
    del sys.modules["orders_app"]


def command(*words):
    return CliRunner().invoke(build_app(), [*words, "--agent", "orders_app:agent"], catch_exceptions=False)


def test_every_page_puts_an_origin_beside_its_argument_and_tells_the_doubt_once(desk):
    result = desk.ask(made_up)
    CliRunner().invoke(build_app(), ["report", "report.html", "--ledger", "runs.db"])
    for page in map(Page, (result, desk.agent.review(), Path("report.html").read_text(encoding="utf-8"))):
        assert "order_id: Z-9 · order_id is in neither the task nor any result." in page.text
        assert "<code>order_id</code> is in neither" in page.html
        assert page.text.replace("`", "").count(result.waiting[0].doubt.replace("`", "")) == 1
    assert "agent.feedback" not in Page(result).text


def test_markup_that_an_origin_quotes_stays_text():
    desk = LateOrders(shown=lambda orders: [{f"`{MARKUP}`": each["total"], "id": each["id"]} for each in orders])
    result = desk.ask()
    assert "</pre>" in result.waiting[0].origins["cents"]
    assert Page(result).active == Page(desk.agent.review()).active == []


def test_a_sheet_has_the_reasons_under_why_and_only_the_call_under_waiting(desk):
    (call,) = desk.ask(made_up).waiting
    desk.agent.review().export("review.csv")
    (row,) = csv.DictReader(Path("review.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True))
    assert row["why"].splitlines() == ["It waits for approval.", call.doubt, NOWHERE, call.origins["cents"]]
    assert row["waiting"] == f"{call.id}: {call}"


def test_run_review_and_show_give_the_reasons_and_resume_goes_on(desk):
    desk.script(asks("refund", order_id="Z-9", cents=5), "Done.")
    ran = command("run", "Refund Ann.")
    (entry,) = desk.agent.review()
    (call,) = entry.waiting
    shown = CliRunner().invoke(build_app(), ["show", entry.id, "--ledger", "runs.db"])
    for output in (ran.stderr, command("review").stdout, shown.stdout):
        assert (output.count(call.doubt), output.count(NOWHERE)) == (1, 1)
    assert (ran.exit_code, command("resume", entry.thread_id, "--approve").exit_code) == (3, 0)
    assert desk.refunded == [("Z-9", 5)]


def test_eval_and_calibrate_take_an_agent_whose_answer_has_no_bound(desk):
    args = {"order_id": "A-1", "cents": 5}
    case = {"task": "Refund 5 cents on A-1.", "calls": [{"tool": "refund", "args": args}]}
    Path("cases.jsonl").write_text(json.dumps(case))
    desk.script(*[asks("refund", **args)] * 3)
    state = "No account is open yet. The first call that is sure enough opens it."
    with pytest.warns(UserWarning, match="really runs"):
        assert command("eval", "cases.jsonl").exit_code == 0
    assert f"The balance for calls of refund is 0.00. {state}" in command("calibrate", "cases.jsonl").stdout
    told = json.loads(command("calibrate", "cases.jsonl", "--json").stdout)
    assert (told["account"], told["call_accounts"]["refund"]["state"]) == (None, state)


def test_an_agents_card_has_its_bounds_and_its_read_only_tools():
    card = Page(LateOrders(max_error={"answer": 0.05, "refund": 0.01}).agent).text
    assert "Read-only orders Error bound 5% of answers · 1% of calls of refund" in card


def test_a_call_that_was_made_alone_does_not_put_a_doubtful_answer_on_trial():
    desk = LateOrders()
    desk.earn(25)
    desk.agent = desk.made(max_error=0.2, ledger=desk.agent.ledger)
    result = desk.approve(desk.ask())
    assert result.weighed_calls[0].is_vouched and "❔ In doubt" in Page(result).text


@pytest.mark.parametrize(
    ("field", "secret"),
    [("id", "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv"), ("id", "ghp_" + "Ab3dEf6hI9" * 9), ("api_key", "ZQ81H7K2M9X")],
)
def test_a_record_is_not_named_by_a_secret(field, secret):
    def shown(orders):
        return [
            {field: f"{secret}{place}", "order": each["id"], "total": each["total"], "late": each["late"]}
            for place, each in enumerate(orders)
        ]

    desk = LateOrders(shown=shown)
    desk.earn(3)
    [waiting] = desk.ask(lambda late, other: {"order_id": other["id"], "cents": other["total"]}).waiting
    name = waiting.args["order_id"]
    assert waiting.doubt.startswith(f"{name} from `orders` has `late` False")
    assert waiting.origins["cents"].startswith(f"`cents` is the `total` of {name}, ")
    assert secret[-8:] not in str(waiting.reasons)


def test_a_page_masks_an_argument_that_only_its_name_shows_to_be_a_secret():
    def refund(order_id: str, password: str) -> str:
        """Refund an order."""

    page = Page(LateOrders(refund=refund).ask(lambda late, other: {"order_id": late["id"], "password": "hunter22x"}))
    assert "password: [REDACTED]" in page.text and "hunter22x" not in page.html
