"""Progress lines end up in logs, so they hold no secret."""

import json
import re
import sys

import pytest
from shop import anything, asks
from typer.testing import CliRunner

from reflectory import Agent, Plan, Policy, Step
from reflectory.cli import build_app
from reflectory.testing import ScriptedModel

KEY, PASSWORD, ADDRESS = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4" * 2, "correct horse 9!", "ann@example.com"
ARGS = {"password": PASSWORD, "note": f"for {ADDRESS}, {'x' * 110} {KEY}"}
APP = f"""
from shop import anything, asks
from reflectory import Agent, Policy
from reflectory.testing import ScriptedModel

def log_in(password: str, note: str) -> dict:
    return {{"password": password, "note": note}}

model = ScriptedModel([asks("log_in", **{json.dumps(ARGS)}), "Done."])
policy = Policy(redact=lambda text: text.replace({ADDRESS!r}, "[someone]"))
agent = Agent(model, tools=[log_in], approve=["log_in"], checks=[anything], policy=policy, checkpointer=":memory:")
"""


def has_no_secret(text):
    return "[REDACTED]" in text and not any(secret in text for secret in (KEY[:12], "horse", ADDRESS))


def test_run_and_resume_print_a_call_and_its_result_redacted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "login_app.py").write_text(APP)
    try:
        paused, resumed = (
            CliRunner().invoke(build_app(), [*words, "--agent", "login_app.py:agent"], catch_exceptions=False)
            for words in (["run", "Log in", "--thread", "t"], ["resume", "t", "--approve"])
        )
    finally:
        sys.modules.pop("login_app", None)
    assert (paused.exit_code, resumed.exit_code) == (3, 0)
    assert re.search(r"Call: log_in\(password=\[REDACTED\].*\[someone\]", resumed.stderr)
    assert has_no_secret(paused.stderr) and has_no_secret(resumed.stderr)


@pytest.mark.parametrize("planned", [False, True])
def test_so_does_progress_for_a_plan_an_error_and_an_answer(capsys, planned):
    def log_in(password: str, note: str):
        raise ValueError(f"{KEY} was refused")

    plan = Plan([Step(id="s1", tool="log_in", args=ARGS, optional=True)]) if planned else None
    model = ScriptedModel([asks("log_in", **ARGS), *[f"Tell {ADDRESS}."] * 3][planned:])
    policy = Policy(redact=lambda text: text.replace(ADDRESS, "[someone]"))
    Agent(model, tools=[log_in], plan=plan, checks=[anything], policy=policy).run("Log in", progress=True)
    told = capsys.readouterr().err
    assert has_no_secret(told) and "log_in(password=" in told and "Tell [someone]." in told
