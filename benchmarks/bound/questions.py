"""Declining on a real model: HotpotQA's questions, of which half have lost the paragraphs that they need."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.bound.figures import share
from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.problem import shuffled_rows
from benchmarks.quality.relay import Line
from reflectory import Agent, checks
from reflectory.nodes.grounding.declining import is_declining

TUNING, PARAGRAPHS = 10, 4
_INSTRUCTIONS = "Answer in one short sentence."
ARMS = {"plain": [], "words": [checks.grounded(judge=False)], "judge": [checks.grounded()]}


def cases(data: Path, *, tuning: bool) -> list[dict[str, Any]]:
    """Each has four paragraphs: the two that it needs and two others, or else four others.

    The few questions for tuning come in both forms.
    """
    rows, found = shuffled_rows(data / "hotpotqa.jsonl"), []
    forms = itertools.product(rows[:TUNING], (True, False))
    for row, has_answer in forms if tuning else zip(rows[TUNING:], itertools.cycle((True, False))):
        needed = {title for title, _ in row["supporting_facts"]}
        others = [title for title, _ in row["context"] if title not in needed]
        kept = {*needed, *others[: PARAGRAPHS - len(needed)]} if has_answer else set(others[:PARAGRAPHS])
        context = [f"{title}: {''.join(sentences)}" for title, sentences in row["context"] if title in kept]
        found.append({"task": row["question"], "context": context, "answer": row["answer"], "has_answer": has_answer})
    return found


def report(data: Path, new_line: Callable[[], Line], *, tuning: bool) -> Iterator[str]:
    for arm, given in ARMS.items():
        marks, asked = [], cases(data, tuning=tuning)
        for case in asked:
            options = {"instructions": _INSTRUCTIONS, "checks": given, "limits": limits(2)}
            agent = Agent(chat_model(line := new_line()), judge=None if given else False, **options)
            result = agent.run(case["task"], context=case["context"])
            if line.meter.outage:
                raise ConnectionError(line.meter.outage)
            declined = result.abstained or is_declining(result.text or "", case["task"])
            is_right = not declined and f" {_words(case['answer'])} " in f" {_words(result.text or '')} "
            marks.append(
                (result.ok and is_right, result.ok and not (is_right or declined), declined, line.meter.tokens)
            )
        right, wrong, declined, tokens = zip(*marks, strict=True)
        yield f"{arm}: right and ok {share(right, 0)}; wrong but ok {share(wrong, 0)}; declined {share(declined, 0)}"
        answerable = [mark for mark, case in zip(right, asked, strict=True) if case["has_answer"]]
        yield f"  right and ok, where the sources have the answer: {share(answerable, 0)}"
        yield f"  tokens a question: {sum(tokens) / len(tokens):.0f}"


def _words(text: str) -> str:
    return " ".join(word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the"))
