"""A plan's words, from which each reader takes those that it understands."""

import re

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.plans.chinese import translated
from reflectory.ledger.schedule.plans.english import rewritten
from reflectory.ledger.schedule.times.notation import plain

_EXAMPLES = "'2 × 2h this week', '5 hours by Friday' or 'tomorrow 3pm for 1h'"
_FILLER = (
    r"\b(?:for|on|at|of|in|the|an?|and|each|long|from|over|during|only|just|oclock|sharp"
    r"|(?:block|carve) (?:out|off)|sessions?|blocks?|slots?"
    r"|about|around|roughly|approx(?:imately)?|maybe|or so|some ?time|any ?time|some point|asap|as soon as possible"
    r"|please|pls|thanks|can|could|you|i(?:['’]d|['’]ll)?|we|me|let['’]?s|like|want|need|would|will|to|do|done|spend"
    r"|book|schedule|plan|put|set aside|reserve|find|give|time|it|this|spread|split|(?:deep )?work|focus(?:ed)?"
    r")\b|[,.;:()@!?]"
)


def simplified(text: str) -> str:
    return rewritten(translated(plain(text)))


class Words:
    """`rest` is the part of a plan that has not been understood yet. A semicolon marks what was taken."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.whole = self.rest = simplified(text)

    def take_all(self, pattern: str) -> list[re.Match[str]]:
        found = list(re.finditer(pattern, self.rest))
        self.replace(pattern, " ; ")
        return found

    def take(self, pattern: str) -> re.Match[str] | None:
        found = self.take_all(pattern)
        if len(found) > 1:
            raise self.refuse(f"says both {found[0][0]!r} and {found[1][0]!r}", "Schedule each part by itself")
        return found[0] if found else None

    def replace(self, pattern: str, replacement: str) -> None:
        self.rest = " ".join(re.sub(pattern, replacement, self.rest).split())

    def finish(self) -> None:
        """Refuse the plan if a word that may matter is left."""
        unread = re.sub(_FILLER + "|-" * (" - " in self.whole), " ", self.rest).split()
        if unread:
            raise self.refuse(
                f"has {' '.join(unread)!r}, which is not a length, a day or a time",
                f"Write it like {_EXAMPLES}, and say what the work is in the notes",
            )

    def refuse(self, fact: str, remedy: str = f"Write it like {_EXAMPLES}") -> UsageError:
        return UsageError(f"The plan {self.text!r} {fact}. {remedy}.")
