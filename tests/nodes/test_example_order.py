from enum import StrEnum
from typing import Literal

import pytest
from mock_server import MockServer
from pydantic import create_model

from reflectory import Agent, checks

SMALL = {"reflectory_small": True}
LABEL = {"output": create_model("Label", kind=Literal["lost", "fee"])}


@pytest.mark.parametrize(
    ("metadata", "options", "after"),
    [
        (SMALL, LABEL, True),
        (SMALL, {"output": create_model("Label", kind=StrEnum("Kind", ["lost", "fee"]))}, True),
        (SMALL, {"checks": [checks.one_of('{"kind": "lost"}', "fee")]}, True),
        (SMALL, {"output": create_model("Note", kind=str)}, False),
        (SMALL, {}, False),
        (None, LABEL, False),
    ],
)
def test_examples_follow_the_task_only_where_a_small_model_chooses_a_label(metadata, options, after):
    with MockServer(then={"kind": "lost"}) as server:
        agent = Agent(server.chat_model(metadata=metadata), judge=False, **options)
        agent.feedback(agent.run("card lost today").entry.id, correct=True)
        agent.run("card lost again")
    prompt = server.prompts[1]
    assert prompt.count("<examples>\nTask: card lost today") == 1
    assert (prompt.index("card lost today") > prompt.index("card lost again")) == after
