"""An agent on LangGraph's server. Start it from this folder:

    REFLECTORY_MODEL=openai:NAME REFLECTORY_LEDGER=runs.db langgraph dev

The server keeps the threads, so the agent takes no checkpointer of its own.
"""

from reflectory import Agent, checks

graph = Agent(
    name="support",
    instructions="You answer customers' questions, briefly.",
    checks=[checks.max_words(40)],
    on_give_up="ask",
).graph
