"""The example service, as a real server on loopback with a scripted model."""

import asyncio
import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn
from shop import asks

from reflectory.testing import ScriptedModel

desk = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "desk" / "app.py"))["desk"]
OTHER = {"X-Tenant": "other"}


@contextmanager
def serving(folder, *replies):
    server = uvicorn.Server(uvicorn.Config(desk(ScriptedModel(replies), folder), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        (thread := threading.Thread(target=server.run, args=([listening],), daemon=True)).start()
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, headers={"X-Tenant": "acme"}, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(120)


def events(client, text, **more):
    return [json.loads(line) for line in client.post("/questions", json={"text": text, **more}).iter_lines()]


def test_a_refund_waits_through_a_restart_for_its_own_tenants_approval(tmp_path):
    with serving(tmp_path, asks("refund", order_id="A-1042", euros=40)) as client:
        paused = events(client, "Refund A-1042 for zanzibar.")[-1]["result"]
        assert [call["args"] for call in paused["waiting"]] == [{"order_id": "A-1042", "euros": 40}]
    with serving(tmp_path, "It is refunded.", "Forty euros.") as client:
        [waiting], thread = client.get("/reviews").json(), f"/threads/{paused['thread_id']}"
        assert (waiting["thread_id"], client.post(thread).json()["waiting"]) == (paused["thread_id"], paused["waiting"])
        assert client.get("/reviews", headers=OTHER).json() == []
        assert client.post(thread, json={"approve": True}, headers=OTHER).status_code == 404
        assert client.get("/refunds").json() == []
        done = client.post(thread, json={"approve": True}).json()
        assert (done["text"], client.get("/refunds").json()) == ("It is refunded.", ["A-1042"])
        assert client.post(thread, json={"approve": True}).status_code == 409
        assert events(client, "How much?", history=done["messages"])[-1]["result"]["text"] == "Forty euros."
        assert client.delete("/tenant").json()["threads"] == 2 and client.get("/refunds").json() == []
    assert not any(b"zanzibar" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.fixture(params=[1, 2], ids=["in sequence", "at once"])
def twice(request):
    """Sends a request as Ann and as Bob, and gives both responses, the better one first."""

    def send(client, path, body):
        with ThreadPoolExecutor(request.param) as pool:
            sent = pool.map(lambda user: client.post(path, json=body, headers={"X-User": user}), ["ann", "bob"])
            return sorted(sent, key=lambda response: response.status_code)

    return send


def result_in(response):
    return json.loads(response.text.splitlines()[-1])["result"]


def test_with_every_request_sent_twice_there_is_one_thread_one_refund_and_one_approver(tmp_path, twice):
    replies = (
        asks("find_order", order_id="A-1042"),
        asks("refund", order_id="A-1042", euros=40),
        "It is refunded.",
        "At nine.",
    )
    question = {"id": "q-1", "text": "Please refund order A-1042."}
    with serving(tmp_path, *replies) as client:
        paused, again = map(result_in, twice(client, "/questions", question))
        [shown] = client.get("/reviews").json()
        assert paused == again and shown["waiting"] == paused["waiting"]
        assert "kettle" in shown["evidence"]["steps"][0]["result"]
        won, lost = twice(client, f"/threads/{shown['thread_id']}", {"approve": True, "stamp": shown["stamp"]})
        winner = won.request.headers["X-User"]
        assert (won.json()["ok"], lost.status_code, lost.json()["by"]) == (True, 409, winner)
        decisions = f"/reviews/{paused['entry']}/decisions"
        assert [(each["type"], each["by"]) for each in client.get(decisions).json()] == [("approve", winner)]
        assert client.get(decisions, headers=OTHER).status_code == 404
        assert [result_in(each)["text"] for each in twice(client, "/questions", question)] == ["It is refunded."] * 2
        assert client.get("/refunds").json() == ["A-1042"]
        assert client.post("/questions", json=question | {"text": "When do you open?"}).status_code == 409
        assert result_in(client.post("/questions", json=question, headers=OTHER))["text"] == "At nine."


def test_two_questions_refund_an_order_once(tmp_path):
    with serving(tmp_path, *[asks("refund", order_id="A-1042", euros=40), "Done."] * 2) as client:
        for _ in range(2):
            thread = events(client, "Please refund order A-1042.")[-1]["result"]["thread_id"]
            assert client.post(f"/threads/{thread}", json={"approve": True}).json()["ok"]
        assert client.get("/refunds").json() == ["A-1042"]


def test_nobody_is_asked_whether_the_refund_of_an_unknown_order_happened(tmp_path):
    with serving(tmp_path, asks("refund", order_id="Z-999", euros=40), *["There is no such order."] * 3) as client:
        thread = events(client, "Please refund order Z-999.")[-1]["result"]["thread_id"]
        assert client.post(f"/threads/{thread}", json={"approve": True}).json()["stop_reason"] != "needs_input"
        assert client.get("/refunds").json() == []


def test_reviews_come_in_pages_and_a_verdict_on_what_was_shown_is_taken_once(tmp_path, twice):
    with serving(tmp_path, *(f"blah{n} " * 99 for n in range(6))) as client:
        events(client, "When do you open?"), events(client, "When do you close?")
        [first] = client.get("/reviews", params={"limit": 1}).json()
        assert [each["task"] for each in client.get(f"/reviews?after={first['id']}").json()] == ["When do you close?"]
        won, lost = twice(client, f"/reviews/{first['id']}", {"answer": "At nine.", "stamp": first["stamp"]})
        assert (won.status_code, lost.status_code, lost.json()["by"]) == (200, 409, won.request.headers["X-User"])


def test_a_rejected_answer_reaches_the_review_queue_and_not_the_customer(tmp_path):
    with serving(tmp_path, *(f"blah{n} " * 99 for n in range(3))) as client:
        sent = events(client, "When do you open?")
        assert not sent[-1]["result"]["ok"] and "blah" not in json.dumps(sent)
        [waiting] = client.get("/reviews").json()
        assert client.post(f"/reviews/{waiting['id']}", json={"answer": "At nine."}, headers=OTHER).status_code == 404
        assert client.post(f"/reviews/{waiting['id']}", json={"answer": "At nine."}).status_code == 200
        assert client.get("/reviews").json() == []
        assert client.post("/questions", json={"text": " "}).status_code == 400


def test_a_client_that_goes_away_stops_its_run_which_can_still_be_erased(tmp_path, monkeypatch):
    began, cancelled = threading.Event(), threading.Event()

    async def never(*args, **options):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with serving(tmp_path, "At nine.") as client:
        with monkeypatch.context() as patch:
            patch.setattr(ScriptedModel, "_agenerate", never)
            with client.stream("POST", "/questions", json={"text": "Is zanzibar open?"}):
                assert began.wait(120)
            assert cancelled.wait(120)
        assert events(client, "When do you open?")[-1]["result"]["ok"]
        assert client.delete("/tenant").json()["threads"] == 2
    assert not any(b"zanzibar" in file.read_bytes() for file in tmp_path.iterdir())
