"""Other libraries' retry loops, from their real packages, with the same check and the same number of attempts."""

import os
from functools import partial
from typing import Annotated, Any

from openai import DefaultHttpxClient, OpenAI
from pydantic import AfterValidator, create_model

from benchmarks.quality.arms import PATIENCE, Arm, chat_model
from benchmarks.quality.problem import ATTEMPTS, Task
from benchmarks.quality.relay import Line

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or importing it fetches a price list.


def dspy_module(name: str, task: Task, line: Line) -> str:
    import dspy

    def reward(_: dict[str, Any], prediction: Any) -> float:
        return float(not task.complaints(prediction[task.field]))

    model = dspy.LM(
        f"openai/{line.model}",
        model_type="chat",
        api_base=line.base_url,
        api_key=line.api_key,
        cache=False,
        num_retries=0,
        timeout=PATIENCE,
    )
    with dspy.context(lm=model):
        module = getattr(dspy, name)(dspy.Predict(f"task -> {task.field}"), N=ATTEMPTS, reward_fn=reward, threshold=1.0)
        return str(module(task=task.text)[task.field])


def instructor_reask(task: Task, line: Line) -> str:
    """In JSON-schema mode, which a server without tool calls can follow."""
    import instructor
    from instructor.core import IncompleteOutputException, InstructorRetryException

    seen = []

    def passes(answer: str) -> str:
        seen.append(answer)
        if complaints := task.complaints(answer):
            raise ValueError("\n".join(complaints))
        return answer

    reply = create_model("Reply", **{task.field: Annotated[str, AfterValidator(passes)]})
    http = DefaultHttpxClient(trust_env=False)
    with OpenAI(base_url=line.base_url, api_key=line.api_key, max_retries=0, timeout=PATIENCE, http_client=http) as api:
        create = instructor.from_openai(api, mode=instructor.Mode.JSON_SCHEMA).chat.completions.create
        messages = [{"role": "user", "content": task.text}]
        try:
            create(model=line.model, messages=messages, response_model=reply, max_retries=ATTEMPTS - 1)
        except (InstructorRetryException, IncompleteOutputException):
            if not seen:
                raise
    return seen[-1]


def deepagents_rubric(task: Task, line: Line) -> str:
    """On a plain agent, so that it does not pay for a deep agent's prompt. Its grader gets the check as a tool."""
    from deepagents import RubricMiddleware
    from langchain.agents import create_agent

    def run_check(answer: str) -> str:
        """Run the task's check on an answer."""
        return "\n".join(task.complaints(answer)) or "The check passes."

    model, grades = chat_model(line), []
    rubric = RubricMiddleware(model=model, tools=[run_check], max_iterations=ATTEMPTS, on_evaluation=grades.append)
    given = {"messages": [("user", task.text)], "rubric": "- The answer passes run_check."}
    messages = create_agent(model, middleware=[rubric]).invoke(given)["messages"]
    if grades and grades[-1]["result"] == "grader_error":
        raise RuntimeError(grades[-1]["explanation"])
    return str(next(message for message in reversed(messages) if message.type == "ai").text)


PEERS: dict[str, Arm] = {
    "dspy-best-of-n": partial(dspy_module, "BestOfN"),
    "dspy-refine": partial(dspy_module, "Refine"),
    "instructor": instructor_reask,
    "deepagents": deepagents_rubric,
}
