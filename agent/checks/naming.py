"""Whether a text gives a value as an id, or only happens to hold those words.

"A-1042" is an id wherever it stands. "alice" is one in "Lock the user alice", but "late" is none in "Refund the late
order". The words around the value tell them apart, and the rules know English only.
"""

import re

from reflectory.nodes.origins.identifiers import is_key, words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NUMBERED = _words("order invoice ticket booking payment transaction refund shipment")
"""Things that have a code, and seldom a name."""
_MUST_HOLD = {"email": "@", "url": "[./:]", "uri": "[./:]", "iban": r"\d", "phone": r"\d"}
_PEOPLE = _words("user member account owner assignee")
_LABELS = _words("id ids name username login handle slug code sku number named called use")
_ARTICLES = _words("the a an this that these those my your his her its our their every each any some no")
_BEFORE_A_NAME = _words("for of to from in into on with by as and or am is was")
_BEFORE_A_VERB = _words("please you to and then")
_COMMON = (_ARTICLES | _BEFORE_A_NAME | _BEFORE_A_VERB | _LABELS | _NUMBERED | _PEOPLE) | _words(
    "i me we us he him she it they them who what which when where why how not yes ok all both one other at but if so "
    "are were be been has have had do does did can could will would should must now today tomorrow yesterday again "
    "first last latest next new old late too also here there thanks asap string object"
)
_NEARBY = 80
_QUOTES = ('""', "''", "``", "“”", "‘’", "«»", "「」")
_UNIT = re.compile(r" ?(?:%|[$€£¥]|(?:cent|dollar|euro|pound|minute|hour|day|week|month)s?\b)", re.I)


def gives_id(place: re.Match[str], argument: str, tool: str, *, is_data: bool) -> bool:
    """Whether the text gives the words at `place` as a value for this argument of this tool."""
    value, text = place[0], place.string
    before, after = text[max(place.start() - _NEARBY, 0) : place.start()], text[place.end() : place.end() + _NEARBY]
    *kinds, last = words_of(argument)
    things = set(kinds or words_of(tool))  # What a bare `id` stands for is in the tool's name.
    numbered = last in _NUMBERED or not _NUMBERED.isdisjoint(things)
    if last in _MUST_HOLD:
        return is_data or bool(re.search(_MUST_HOLD[last], value))
    if not (is_key(argument) or last in _NUMBERED):
        return True  # A street or a recipient is made of plain words.
    if _looks_like_a_code(value):
        return is_data or not (value.isdigit() and (before.endswith(tuple("$€£¥")) or _UNIT.match(after)))
    if value.lower() in {tool.lower(), "string", "object"}:  # A tool's description has these in quotes.
        return False
    if before[-1:] + after[:1] in _QUOTES and not after.startswith('":'):  # That would be a field's name in JSON.
        return True
    if value.lower() in _COMMON or value.lower() in words_of(tool) or not re.fullmatch(r"\w+(?:-\w+)*", value):
        return False
    return is_data or _is_used_as_a_name(value, before, after, things | {last}, numbered=numbered)


def _looks_like_a_code(value: str) -> bool:
    """Such as A-1042, ord_abc, jim.bob, ABC-DEF or "AB 1234". In a script without capitals, nobody can tell."""
    code = r"\d|\w[_./:@]\w|^[A-Z]+-[A-Z]"
    if len(words := value.split()) > 1:
        return bool(re.search(r"\d", value)) and not any(word.isalpha() and not word.isupper() for word in words)
    return bool(re.search(code, value)) or value.lower() == value.upper()


def _is_used_as_a_name(word: str, before: str, after: str, things: set[str], *, numbered: bool) -> bool:
    """Whether a sentence uses a plain word as the name of one of `things`, such as "user" for `user_id`."""
    sentence = re.split(r"[.!?;]\s|\n", before)[-1].lower()
    *_, third, second, previous = ["", "", "", *re.findall(r"[\w'’-]+", sentence)]
    next_word = re.split(r"[^\w'’]", after.lstrip(" ").lower())[0]
    if before.endswith(("@", "#")) or not (before + after).strip(" .\n"):
        return True  # "@alice", or "alice" as a whole reply
    if previous in _LABELS or (previous == "is" and second in _LABELS):
        return True  # "id: alpha", "my username is alice"
    if previous in things and (not numbered or word.isupper() or sentence.rstrip().endswith(":")):
        return True  # "the user alice", "my booking XKCDQP"
    if previous in things:
        return not (_is_article(second) or _is_article(third))  # "Refund order alpha", but not "my order arrived"
    if _is_article(previous):
        return not numbered and next_word in things and word.islower()  # "the apollo project"
    if numbered:
        return "-" in word and next_word.removesuffix("s") not in things  # "blue-kettle", not "long-overdue orders"
    if not (word.islower() or things & _PEOPLE):
        return False  # "Ann" is a customer's name, and not her id.
    if not previous:
        is_subject = word.islower() or next_word in ("'s", "’s", "is", "has")
        return is_subject and next_word not in _ARTICLES  # "alice forgot", but not "cancel the meeting"
    if previous == "to":
        return next_word not in _ARTICLES  # "to alice", but not "to cancel the meeting"
    follows_a_verb = previous not in _COMMON and (not second or second in _BEFORE_A_VERB)
    return previous in _BEFORE_A_NAME or follows_a_verb  # "for alice", "Please lock alice"


def _is_article(word: str) -> bool:
    return word in _ARTICLES or word.endswith(("'s", "’s"))
