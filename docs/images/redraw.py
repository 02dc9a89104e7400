"""Draw graph.svg from the agent's real graph: python docs/images/redraw.py"""

from pathlib import Path

from reflectory import Agent
from reflectory.display.drawing import graph_svg

graph = Agent(executor=str, judge=False).graph.get_graph()
Path(__file__).with_name("graph.svg").write_text(f"{graph_svg(graph, standalone=True)}\n", encoding="utf-8")
