"""What `once` takes for the same tool, and for a call that may have happened."""

import functools
import http.client
import smtplib
import urllib.error

import pytest

from reflectory import Agent, once


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (smtplib.SMTPServerDisconnected("Bye"), 1),
        (http.client.IncompleteRead(b""), 1),
        (RuntimeError("server closed the connection unexpectedly"), 1),
        (caused(RuntimeError("The payment failed"), ConnectionResetError()), 1),
        (caused(urllib.error.URLError("try again"), ConnectionRefusedError()), 2),
    ],
)
def test_a_call_is_repeated_only_if_it_surely_did_not_arrive(error, calls):
    made = []

    @once
    def send():
        made.append(1)
        if len(made) == 1:
            raise error
        return "Sent"

    result = Agent(executor=lambda task: send(), judge=False).run("Task")
    assert (len(made), result.stop_reason) == (calls, "needs_input" if calls == 1 else "unchecked")


@pytest.mark.parametrize(
    ("people", "keyed", "reached", "ok"),
    [("ab", False, "a", False), ("ab", True, "ab", True), ("aa", False, "a", True)],
)
def test_one_tool_never_gets_the_result_of_another_with_its_name(people, keyed, reached, ok):
    sent = []

    def send(person, text):
        sent.append(person)
        return "Sent"

    def executor(task):
        return " ".join(
            once(functools.partial(send, each), key=f"to {each}" if keyed else None)("hi") for each in people
        )

    result = Agent(executor=executor, judge=False).run("Task")
    assert ("".join(sent), result.ok) == (reached, ok)
    assert ok or "Two different tools are both named send" in result.why
