"""From what a worker gave back to the attempt's `Execution`. Every model reply in it goes to the one reader."""

import re
from collections.abc import AsyncGenerator, Collection, Generator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from reflectory.ledger.text import clip
from reflectory.nodes.attempts.records import Execution, StepResult
from reflectory.nodes.attempts.turns import Turn
from reflectory.nodes.llm import sources
from reflectory.nodes.llm.failures import chain, describe, issue_from, model_issue
from reflectory.nodes.llm.parsing import without_echoes
from reflectory.nodes.llm.replies import Reply, read_reply
from reflectory.nodes.llm.watcher import Watcher
from reflectory.nodes.runtime.errors import ReplyError, UnsoundCallError
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.results import call_of
from reflectory.nodes.values import as_text
from reflectory.nodes.workers.blame import spoiler

_FENCES = ("feedback", "advice", "sources", "failures", "examples", "lessons")
_FENCED = re.compile(rf"^<({'|'.join(_FENCES)})>$(?:(?!^<\1>$).)*?^</\1>$", re.DOTALL | re.MULTILINE)
# What LangChain's middleware and LangGraph's prebuilt agent say, in the model's name and unmarked, when they give up.
_GAVE_UP = re.compile(
    r"Model call limits exceeded:|(?:Tool|'[^']+' tool) call limit reached:|Sorry, need more steps to process this"
)
_OWN_MARKUP = re.compile(rf"\s*(?:```\w*\s*)?<(?!/?(?:{'|'.join(_FENCES)})>)")
_ECHOED = "The reply had nothing outside the tags of the prompt. Give the answer without them."


def execution_of(
    watcher: Watcher, outcome: Any, steps: Sequence[StepResult] = (), *, where: str = "The executor failed"
) -> Execution:
    """`outcome` is what the user's own code returned or raised, and `watcher` saw the model calls that it made."""
    last, good = watcher.last, watcher.run.setup.good_endings
    try:
        if isinstance(message := getattr(outcome, "ai_message", None), AIMessage):  # A structured reply that misfits.
            execution = _with_faults(Execution(output=message.text, flaw=describe(outcome)), read_reply(message, good))
        elif isinstance(outcome, UnsoundCallError) and isinstance(last, Reply):
            return last.as_answer()
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            execution = read_answer(outcome, good, [step.tool for step in steps])
        as_message = isinstance(outcome, Mapping) and "messages" in outcome and isinstance(execution.output, str)
        bad = spoiler(as_text(execution.output), watcher.calls, as_message=as_message)
        return _with_faults(execution, bad) if bad else execution
    except Exception as error:
        raised = [call.error if isinstance(call, Reply) else call for call in watcher.calls]
        from_model = any(link in raised for link in chain(error)) or (
            isinstance(last, Reply) and last.error is not None and error is not outcome
        )
        return Execution(success=False, error=model_issue(error) if from_model else issue_from(error, where))


def read_answer(value: Any, good_endings: Collection[str] = (), ran: Collection[str | None] = ()) -> Execution:
    """A graph's state, a message, a result with a success flag, or the answer itself. `ReplyError` if it is none.

    `ran` names the tools that were seen to run.
    """
    if isinstance(value, BaseMessage) or (isinstance(value, list) and value and isinstance(value[-1], BaseMessage)):
        value = {"messages": value if isinstance(value, list) else [value]}
    if isinstance(value, Mapping):
        if "__interrupt__" in value:
            raise ReplyError(
                "it paused at an interrupt. Give the checkpointer to the Agent instead of to its executor."
            )
        messages, structured = value.get("messages"), value.get("structured_response")
        if structured is not None or isinstance(messages, list):
            return _last_word(messages if isinstance(messages, list) else [], structured, good_endings, ran)
        return Execution(output=value, success=value.get("success") is not False)
    if value is None or isinstance(value, Generator | AsyncGenerator):
        raise ReplyError(f"it returned {'None' if value is None else 'a generator'}. Return the answer.")
    if hasattr(type(value), "unwrap") and hasattr(value, "stop_reason"):  # Another agent's result.
        return Execution(output=value.output, success=bool(value.ok))
    return Execution(output=value)


def direct_answer(run: Run, turns: Sequence[Turn]) -> Any:
    """What the last turn's `return_direct` tools gave. Several texts are paragraphs, and several values a list.

    A turn of such calls goes on only if one of them failed, so the others' results still belong to the answer.
    """
    direct = {name for name, tool in run.setup.tools.items() if tool.return_direct}
    steps = list(turns[-1].results)
    for turn in reversed(turns[:-1]):
        if turn.attempt != turns[-1].attempt or not all(step.tool in direct for step in turn.results):
            break
        later = set(map(call_of, steps))
        steps = [step for step in turn.results if step.ok and call_of(step) not in later] + steps
    outputs = [step.output for step in steps]
    if len(outputs) == 1:
        return outputs[0]
    return "\n\n".join(outputs) if all(isinstance(output, str) for output in outputs) else outputs


def without_our_tags(run: Run, execution: Execution, steps: Sequence[StepResult]) -> Execution:
    """The answer without the fences of its prompt.

    It stays as it is if the user's own words ask for such a tag, if their code wrote it, or if it is markup itself.
    """
    written = execution.output
    used = [tag for tag in _FENCES if isinstance(written, str) and (f"<{tag}>" in written or f"</{tag}>" in written)]
    if not (used and run.exchanges and written.strip() in run.exchanges[-1].reply) or _OWN_MARKUP.match(written):
        return execution
    sent = run.exchanges[-1].messages
    prompt = "\n".join(content for _, content in sent)
    own = [run.state.task, *run.state.hints, *sources.for_checks(run, steps)]
    own += [content if role == "system" else _FENCED.sub("", content) for role, content in sent if role != "ai"]
    own += [memory.text for memory in run.state.recalled if memory.kind == "example"]
    asked = "\n".join([*own, *(attempt.feedback for attempt in run.state.attempts)])
    ours = [tag for tag in used if f"\n</{tag}>" in prompt and f"<{tag}" not in asked]
    text = without_echoes(written, ours, prompt)
    if text or execution.flaw:
        return execution.model_copy(update={"output": text or written})
    said = next((attempt.feedback for attempt in reversed(run.state.attempts)), "").removesuffix(_ECHOED)
    return execution.model_copy(update={"flaw": f"{said.strip()}\n{_ECHOED}".strip()})  # No check will say it again.


def _last_word(
    messages: Sequence[Any], structured: Any, good_endings: Collection[str], ran: Collection[str | None]
) -> Execution:
    """The last reply decides, also where a structured response or its tools' results stand after it."""
    results: list[BaseMessage] = []
    reply = Reply("")
    for message in (convert_to_messages([each])[0] for each in reversed(messages)):
        if message.type != "human":
            results.append(message)
        if message.type != "tool":
            reply = read_reply(message, good_endings)
            break
    inner = results[0].response_metadata.get("reflectory") if results else None  # Another agent's result.
    success = not isinstance(inner, Mapping) or bool(inner.get("ok"))
    if structured is not None:
        return _with_faults(Execution(output=structured, success=success), reply)
    if not results:
        raise ReplyError("it added no message")
    if getattr(results[0], "status", None) == "error" or _GAVE_UP.match(results[0].text):
        raise ReplyError(f"it ended with an error: {clip(str(results[0].text), 2000)}")
    # Tools with `return_direct` end the work with their results, which may be several.
    direct = [each.text for each in reversed(results) if each.type == "tool" and getattr(each, "status", "") != "error"]
    execution = (read_reply(AIMessage("\n\n".join(direct))) if direct else reply).as_answer()
    # Beside a real call, `create_agent` answers a structured one that misfits, marks no error, and ends.
    said = {each.name in ran: str(each.text) for each in results if each.type == "tool"}
    misfit = said[False] if len(said) == 2 else ""
    return _with_faults(execution.model_copy(update={"success": success, "flaw": misfit or execution.flaw}), reply)


def _with_faults(execution: Execution, reply: Reply) -> Execution:
    if reply.error:
        raise reply.error
    return execution.model_copy(update={"flaw": reply.flaw}) if reply.flaw else execution
