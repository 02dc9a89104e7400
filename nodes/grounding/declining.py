"""Whether a statement says only that the sources do not tell. The words that it knows are English."""

import re

from reflectory.ledger.terms import terms
from reflectory.nodes.grounding.facts import figures_in, names_in
from reflectory.nodes.grounding.passages import content_of

DECLINED = "The sources do not say."
"""What a model is told to reply."""

_SOURCES = r"(?:sources?|passages?|documents?|context|texts?|information|articles?|materials?|results?)"
_NOT = r"(?:(?:do|does|did|can|could|am|is|are|was) ?(?:not|n't)|can't|cannot|unable to)"
_SAY = "say|tell|state|mention|specify"
_TELL = f"{_SAY}|provide|contain|include|give|cover|answer|address|indicate|explain|offer|have|list"
_HAS = "there is|there's|there was|have|has|found|find|contains?|provides?|gives?|offers?|includes?|makes?"
_NOT_A_SUBJECT = r"(?! (?:is|was|will be) (?!available|provided|given|found))"
"""As it is in "No information is shared", which is a claim."""

_DECLINES = re.compile(
    rf"\bi(?:'m)?(?: \w+)? {_NOT} (?:\w+ )?(?:know|tell|say|answer|find|determine|have|sure|see)\b"
    rf"|\b(?P<subject>{_SOURCES})(?: (?:provided|given|above))? {_NOT} (?:\w+ly )?(?P<verb>{_TELL})\b"
    rf"|\b(?:they|it|this) {_NOT} (?:\w+ly )?(?:{_SAY})\b"
    rf"|\bnone of the (?:\w+ )?{_SOURCES} (?:{_TELL})"
    rf"|\b{_SOURCES}(?: (?:provided|given|above))? (?:lacks?|says? nothing|(?:is|are) silent)\b"
    rf"|(?:^|\b(?:{_HAS}) )(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b{_NOT_A_SUBJECT}"
    rf"|\b(?!do){_NOT} (?:be )?(?:answer|determine|possible to (?:answer|determine|say|tell))(?:d|ed)?\b"
    rf"|(?:\bnot|n't) (?:\w+ly )?(?:stated|mentioned|specified)\b(?! (?:in|on|by|at) (?!(?:\w+ ){{0,4}}{_SOURCES}))"
    rf"|(?:\bnot|n't) (?:\w+ly )?(?:\w+ )?(?:in|by) the (?:\w+ )?{_SOURCES}\b|^unknown\W*$"
)
_ASKING = "whether|if|about|regarding|on|how|what|when|where|which|who|why"
_A_NEW_CLAUSE = rf" (?:and|because|since) (?!{_ASKING}).{{0,200}}?\b(?:it|you|we|they|is|are|was|has|have|can)\b"
_TOPIC = re.compile(rf"[\w ]{{0,40}}? (?:{_ASKING}) (?:(?!{_A_NEW_CLAUSE})[^,;:(–—])*")
_AFTERTHOUGHT = re.compile(r"[,;:(–—](.*)")
_YES_OR_NO = re.compile(r"\W*(?:yes|no)\s*(?:[^\w\s]|$)", re.IGNORECASE)
_HEDGES = re.compile(
    r"\b(?:but|however|though|although|yet|probably|likely|perhaps|maybe|guess|think|believe|assume|presumably|usually"
    r"|typically|generally|except|yes|seems?|suggests?|might|should|would|so)\b"
)
_CONSEQUENCE = re.compile(r",? (?:so|therefore) (?:i|it)(?:'m)?(?: \w+)? " + _NOT + r" [\w ]{0,40}\W*$")
_OF_DECLINING = terms(
    f"{_TELL.replace('|', ' ')} source passage document context text information article material result above given "
    "based sorry afraid unfortunately apologize apologies not no none don doesn didn isn aren couldn anything "
    "cannot unable able lack nothing silent "
    "possible enough insufficient sufficient find found determine sure see question specific specifically explicitly "
    "directly exact exactly detail details whether unknown relevant available regarding about"
)


def is_declining(statement: str, task: str) -> bool:
    """A hedge is not, nor is a sentence that brings a word of its own, unless it only says what is not known."""
    said = " ".join(statement.casefold().replace("’", "'").split())
    said = re.sub(r"^(?:however|(?:i'm |i am )?sorry,? but|i apologi[sz]e,? but|so|therefore)\b,? ", "", said)
    if (ending := _CONSEQUENCE.search(said)) and is_courtesy(ending[0].replace("therefore", ""), task):
        said = said[: ending.start()]  # "..., so I cannot answer."
    if not (declines := _DECLINES.search(said)) or _HEDGES.search(said):
        return False
    if _is_a_denial(declines, said, task):
        return False
    if (more := _AFTERTHOUGHT.match(said, declines.end())) and not is_courtesy(more[1]):  # "Not sure, 30 days."
        return False
    facts = " ".join([*names_in(statement), *(each.text for each in figures_in(said))])
    names_a_topic = _TOPIC.fullmatch(said, declines.end()) is not None
    return is_courtesy(f"{said[: declines.end()]} {facts}" if names_a_topic else said, task)


def _is_a_denial(declines: re.Match[str], said: str, task: str) -> bool:
    """Asked whether the material has latex, "The material does not contain latex" is an answer."""
    is_asked_about = bool(declines["subject"]) and terms(declines["subject"], whole=True) <= terms(task, whole=True)
    speaks_of_telling = re.search(rf"\b(?:{_SAY}|information|details?|answer)\b", said[declines.start("verb") :])
    return is_asked_about and not speaks_of_telling


def is_courtesy(statement: str, task: str = "") -> bool:
    """Whether it has no word but the task's and those of an apology."""
    known = _OF_DECLINING | terms(task, whole=True)
    return known.issuperset(content_of(statement)) and not _YES_OR_NO.match(statement)
