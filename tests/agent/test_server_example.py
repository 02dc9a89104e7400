import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mock_server import MockServer

from reflectory import Agent

EXAMPLE = Path(__file__).parents[2] / "examples" / "server"

# LangGraph's development server fails a run that reads a file on its event loop. Imports are let off.
SERVING = """
import asyncio, runpy, sys, threading
from langgraph.checkpoint.memory import InMemorySaver
from reflectory import outcome

path, name = sys.argv[1].split(":")
graph = runpy.run_path(path)[name].copy({"checkpointer": InMemorySaver()})

def watch(event, arguments):
    on_the_loop = event in ("open", "os.scandir") and threading.current_thread() is threading.main_thread()
    if on_the_loop and "prompts" in str(arguments[0]):
        print("read", arguments[0])

sys.addaudithook(watch)
state = asyncio.run(graph.ainvoke({"messages": [("user", "Where is it?")]}, {"configurable": {"thread_id": "t"}}))
print(outcome(state["messages"][-1]).unwrap())
"""


@pytest.mark.slow
def test_the_example_repairs_an_answer_and_reads_no_template_on_the_event_loop():
    served = json.loads((EXAMPLE / "langgraph.json").read_text())["graphs"]["support"]
    with MockServer(["word " * 50, "On its way."]) as server:
        model = {"REFLECTORY_MODEL": "openai:any", "REFLECTORY_BASE_URL": server.url, "REFLECTORY_API_KEY": "none"}
        command = [sys.executable, "-c", SERVING, served]
        assert subprocess.check_output(command, cwd=EXAMPLE, env=os.environ | model, text=True) == "On its way.\n"


def test_a_server_can_describe_what_the_graph_takes_and_gives():
    graph = Agent(executor=str.upper, judge=False).graph
    for schema in (graph.get_input_jsonschema(), graph.get_output_jsonschema()):
        assert list(schema["properties"]) == ["messages"]
