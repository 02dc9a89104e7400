"""Runs a task with the installed wheel: scripted, or with --real on the model that REFLECTORY_MODEL names."""

import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

import reflectory
from reflectory import Agent, checks
from reflectory.testing import ScriptedModel

assert Path(reflectory.__file__).is_relative_to(sys.prefix), "this is the checkout, not the wheel"
assert importlib.resources.files("reflectory").joinpath("py.typed").is_file()

model = None if "--real" in sys.argv else ScriptedModel(["Lyon", "Paris"])
agent = Agent(model, checks=[checks.matches("Paris")], ledger="runs.db")
result = agent.run("What is the capital of France?", progress=True)
assert result.verified, result
assert not result.usage.estimated and result.usage.calls == len(result.attempts)

command = Path(sys.executable).with_name("reflectory")
shown = subprocess.check_output([command, "show", result.entry.id, "--ledger", "runs.db", "--json"])
assert json.loads(shown)["output"] == result.output
subprocess.check_call([command, "report", "--ledger", "runs.db"])
print(result.summary)
