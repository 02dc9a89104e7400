"""From an answer's statements and its sources to what is found of each, and to the check's verdict."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from reflectory.ledger.text import clip
from reflectory.nodes.checks.protocol import Verdict
from reflectory.nodes.citations import Citation, Grounding, Statement
from reflectory.nodes.grounding.declining import DECLINED, is_courtesy, is_declining
from reflectory.nodes.grounding.passages import Source, around, content_of, nearest
from reflectory.nodes.grounding.words import PLAIN, Lack, lack_of

A_FAULT = 2.1
"""The novelty of one made-up fact. It takes the score below a half."""

_MOST_NAMED, _MOST_IN_A_HEADING = 5, 3
_GREETING = re.compile(
    r"(?i:sure|certainly|of course|thanks|thank you|thanks? (?:you )?for (?:asking|your \w+)|(?:good|great) question"
    r"|(?:(?:i'm|i am) )?(?:happy|glad) to help|(?:i )?hope (?:this|that) helps)\W*"
    r"|(?i:hello|hi|hey|dear)(?: there|(?P<name>(?: [A-Z]\w+){1,2}))?\W*"
)
_ASSERTS = re.compile(r"^\W*(?:yes|no)\W\s|\b(?:is|are|can|cannot|will|must|has|have) \w", re.IGNORECASE)
_POINTS_AHEAD = re.compile(r"\b(?:here|there|these|some|follow\w*|below|by|steps?|how|what|why|when)\b", re.IGNORECASE)
_FEWEST_NEW = 3
"""In an answer of this many statements, one with fewer new words is mostly a link between the others."""

_MEND = "Write the whole answer again, and change only that: make it say what the sources say, or leave it out."
_MEND_OR_DECLINE = f'Drop or mend that, and keep the rest. If the sources do not tell, reply only "{DECLINED}"'
"""Only where no statement is sound. A small model that is offered this gives up the sound ones too."""

_LONG, _NEAR, _REACH = 20_000, 12, 4
"""Sources of more characters have most figures and names somewhere, so only the passages near a statement count."""


class Grounded(Verdict):
    """A verdict that knows what it rests on. With `wants_a_judge`, a run has the judge read the statements too."""

    grounding: Grounding = Field(default_factory=Grounding, exclude=True, repr=False)
    wants_a_judge: bool = Field(default=False, exclude=True, repr=False)


def abstains(statements: Sequence[str], task: str) -> bool:
    declining = [is_declining(each, task) for each in statements]
    return any(declining) and all(one or is_courtesy(each) for one, each in zip(declining, statements, strict=True))


def by_words(statements: Sequence[tuple[str, str, Sequence[int]]], texts: Sequence[str], task: str) -> Grounding:
    """Each statement comes as it is written, without its marks, and with the places of the sources that it cites."""
    if abstains([bare for _, bare, _ in statements], task):
        return Grounding(abstained=True)
    sources = list(map(Source, texts))
    claiming = [each for each in statements if not is_declining(each[1], task)]
    fewest = 1 if len(claiming) < _FEWEST_NEW else _FEWEST_NEW
    held = [_held(*each, sources, task, fewest, may_frame=True) for each in claiming]
    if all(each.is_framing for each in held):
        held = [_held(*each, sources, task, fewest, may_frame=False) for each in claiming]
    return Grounding(statements=held)


def verdict_on(grounding: Grounding, *, wants_a_judge: bool = False) -> Grounded:
    faults = [f'"{clip(each.text, 200)}" {each.fault}.' for each in grounding.statements if each.fault]
    remedy = _MEND if any(not (each.fault or each.is_framing) for each in grounding.statements) else _MEND_OR_DECLINE
    more = [f"So do {len(faults) - _MOST_NAMED} more."] if len(faults) > _MOST_NAMED else []
    feedback = "\n".join([*faults[:_MOST_NAMED], *more, remedy]) if faults else ""
    score = 2 / (2 + sum(each.novelty for each in grounding.statements))
    known: dict[str, Any] = {"grounding": grounding, "wants_a_judge": wants_a_judge}
    return Grounded(passed=not faults, score=round(score, 4), feedback=feedback).model_copy(update=known)


def _is_a_greeting(said: str, task: str) -> bool:
    greeting = _GREETING.fullmatch(said)
    return greeting is not None and (greeting["name"] or "").strip().lower() in task.lower()


def _is_a_lead_in(said: str, lack: Lack) -> bool:
    """One such as "Returns are free:" is a claim."""
    is_short = lack.own <= _MOST_IN_A_HEADING and not any(map(str.isdigit, "".join(lack.facts)))
    asserts = _ASSERTS.search(said) and not _POINTS_AHEAD.search(said)
    return said.rstrip("* ").endswith(":") and is_short and not asserts


def _held(
    text: str, bare: str, cites: Sequence[int], sources: Sequence[Source], task: str, fewest: int, *, may_frame: bool
) -> Statement:
    """Other words than facts are a fault if they are half of the statement's, and `fewest` or more."""
    if unknown := [place + 1 for place in cites if not 0 <= place < len(sources)]:
        return Statement(text=text, fault=f"cites [{unknown[0]}], and there is no such source", novelty=A_FAULT)
    places = list(cites) or range(len(sources))
    said, held_to = {stem for stem in content_of(bare) if stem not in PLAIN}, [sources[place] for place in places]
    if sum(len(each.text) for each in held_to) > _LONG:
        near = nearest(sources, places, said, _NEAR) + nearest(sources, places, {*said, *content_of(task)}, _NEAR // 2)
        held_to = list(map(Source, around(sources, near, _REACH).values()))
    lack = lack_of(bare, held_to, task)
    where = " or ".join(f"[{place + 1}]" for place in cites[:5]) or "the sources"
    novelty = len(lack.words) ** 2 / (lack.size + 1) + A_FAULT * min(len(lack.facts), 2)
    if may_frame and (_is_a_greeting(bare, task) or _is_a_lead_in(bare, lack)):
        return Statement(text=text, cites=tuple(cites), is_framing=True, novelty=min(novelty, A_FAULT / 2))
    fault = None
    if not any(each.passages for each in sources):
        fault = "has no source, since none was given"
    elif lack.facts:
        fault = f"has {', '.join(repr(clip(each, 60)) for each in lack.facts[:4])}, which is not in {where}"
    elif len(lack.words) >= max(fewest, lack.size / 2):
        fault = f"says what is not in {where}"
    if fault and cites and not _held(text, bare, (), sources, task, fewest, may_frame=False).fault:
        fault += ". Another source has it, so only the number is wrong"
    if fault:
        return Statement(text=text, cites=tuple(cites), fault=fault, novelty=max(novelty, A_FAULT))
    passages = nearest(sources, places, said, 2)
    if passages[1:] and len(said.intersection(content_of(passages[1].text)) - set(content_of(passages[0].text))) < 2:
        del passages[1]
    citations = [Citation(claim=text, quote=each.text, source=each.source) for each in passages]
    return Statement(text=text, cites=tuple(cites), novelty=novelty, citations=citations)
