"""The judge reads the statements whose words passed. It must quote their passages, and code confirms the quotes."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from reflectory.ledger.fields.quoting import Sources, words_in
from reflectory.nodes.citations import Citation, Grounding, Statement
from reflectory.nodes.grounding.holding import A_FAULT
from reflectory.nodes.grounding.passages import Source, around, content_of, nearest
from reflectory.nodes.llm.call import call_for_json
from reflectory.nodes.reflection.reviewers import TEXT, object_of
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run

_AT_ONCE, _PASSAGES_EACH, _SHORT = 12, 6, 2_500
"""Statements in one call; passages for each; and the characters up to which the sources are shown whole."""

_FEWEST_WORDS = 2

_QUOTE = "sentence_in_that_source"
"""Asked for a mere "quote", with no source's number before it, a small judge copies the statement itself."""


def judged(run: Run, grounding: Grounding, texts: Sequence[str]) -> Job[Grounding]:
    sources, statements = list(map(Source, texts)), list(grounding.statements)
    claiming = [place for place, each in enumerate(statements) if not each.is_framing]
    for start in range(0, len(claiming), _AT_ONCE):
        places = claiming[start : start + _AT_ONCE]
        read = yield from _read(run, [statements[place] for place in places], sources)
        for place, statement in zip(places, read, strict=True):
            statements[place] = statement
    return Grounding(statements=statements)


def _read(run: Run, statements: Sequence[Statement], sources: Sequence[Source]) -> Job[list[Statement]]:
    assert run.setup.judge
    named = {f"s{number}": each for number, each in enumerate(statements, 1)}
    shown = _shown(run.state.task, statements, sources)
    question = run.setup.prompts.render(
        "support",
        task=run.state.task,
        sources="\n\n".join(f"[{place + 1}] {text}" for place, text in shown.items()),
        statements={key: each.text for key, each in named.items()},
    )
    finding = object_of({"source": {"type": "integer"}, _QUOTE: TEXT, "supported": {"type": "boolean"}})
    schema = object_of(dict.fromkeys(named, finding))

    def prompt(room: int) -> list[BaseMessage]:
        return [HumanMessage(question)]

    def read(reply: dict[str, Any]) -> list[Statement]:
        for key in named:
            if not (isinstance(said := reply.get(key), dict) and isinstance(said.get("supported"), bool)):
                raise ValueError(f'The JSON needs "{key}", with "{_QUOTE}" and "supported" as true or false.')
        return [_confirmed(each, reply[key], sources) for key, each in named.items()]

    return (yield from call_for_json(run, run.setup.judge, prompt, read, phase="judge", schema=schema))


def _shown(task: str, statements: Sequence[Statement], sources: Sequence[Source]) -> dict[int, str]:
    """Of long sources, the passages nearest to each statement and to the task, with those beside them."""
    if sum(len(each.text) for each in sources) <= _SHORT:
        return {place: each.text for place, each in enumerate(sources) if each.text}
    near = []
    for statement in statements:
        among, own = statement.cites or range(len(sources)), content_of(statement.text)
        near += nearest(sources, among, {*own, *content_of(task)}, _PASSAGES_EACH - 2) + nearest(sources, among, own, 2)
    return around(sources, near, 1)


def _confirmed(statement: Statement, said: dict[str, Any], sources: Sequence[Source]) -> Statement:
    unsupported = functools.partial(Statement, text=statement.text, cites=statement.cites, novelty=A_FAULT)
    if not said["supported"]:
        return unsupported(fault="does not follow from the sources")
    quoted = re.sub(r"^\s*\[\d+\]", "", str(said.get(_QUOTE) or ""))
    pieces = [each for each in re.split(r"\.\.\.|…|\[\d+\]|\n|(?<=[a-z)]{2}[.!?]) ", quoted) if content_of(each)]
    if whole := [at for at in statement.cites or range(len(sources)) if _is_all_of(quoted, sources[at])]:
        citation = Citation(claim=statement.text, quote=sources[whole[0]].text, source=whole[0])
        return statement.model_copy(update={"citations": [citation]})
    citations = []
    for piece in pieces:
        if (at := next((at for at in statement.cites or range(len(sources)) if sources[at].says(piece)), None)) is None:
            break
        citations.append(Citation(claim=statement.text, quote=_as_written(piece, sources[at]), source=at))
    if len(citations) < len(pieces) or sum(len(content_of(each)) for each in pieces) < _FEWEST_WORDS:
        return unsupported(fault="has no passage that bears it out")
    return statement.model_copy(update={"citations": citations})


def _is_all_of(quote: str, source: Source) -> bool:
    """A tool may give a single value, and then one word is quote enough."""
    return len(source.passages) == 1 and words_in(source.text) == words_in(quote) != []


def _as_written(quote: str, source: Source) -> str:
    """The source's own spelling of words that it has."""
    near = nearest([source], [0], content_of(quote), 1)
    for text in (*(each.text for each in near), source.text):
        if found := Sources([text]).quote(quote):
            return found.text
    return quote
