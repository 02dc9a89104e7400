"""Kinds of work, and the energy zone that suits each."""

import re
from collections import Counter

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.times.notation import plain

ZONES = {"creative": "peak", "implementation": "stable", "warmup": "low"}
UNCLASSIFIED = "unclassified"

_WORDS = {
    "peak": "creative write writing draft design brainstorm ideate sketch compose essay story 写作 创作 创意 设计",
    "stable": "implement code coding build fix debug refactor test deploy develop migrate 实现 开发 编码 测试 调试",
    "low": "warm-up warmup review plan read email inbox admin tidy triage 预热 回顾 规划 整理",
}


def read_kind(kind: str, profile: Profile) -> str:
    """A kind as the user typed it: one of `ZONES`, or the name of one of the profile's zones."""
    name = plain(kind)
    name = "warmup" if name in ("warm-up", "warm up", "warm_up") else name
    if name not in ZONES and name not in profile.zones:
        raise UsageError(f"There is no kind of work {kind!r:.80}. Use one of {', '.join([*ZONES, *profile.zones])}.")
    return name


def zone_for(kind: str) -> str:
    return ZONES.get(kind, kind)


def kind_for(zone: str) -> str:
    return next((kind for kind in ZONES if ZONES[kind] == zone), zone)


def classify(profile: Profile, *texts: str) -> str | None:
    """The kind of the first text that says what it is. The profile's words come before the built-in ones."""
    built_in = {word: zone for zone, words in _WORDS.items() for word in words.split() if zone in profile.zones}
    for text in texts:
        stems = _stems(text)
        for activities in (profile.activities, built_in):
            if zone := _vote(stems, activities):
                return kind_for(zone)
    return None


def _vote(stems: str, activities: dict[str, str]) -> str | None:
    """A phrase outweighs a word within it ("strategic planning", "planning"); of equals, the first wins."""
    phrases = {_stems(activity): zone for activity, zone in activities.items() if _stems(activity).strip()}
    found = sorted((phrase for phrase in phrases if phrase in stems), key=stems.index)
    votes = Counter(phrases[phrase] for phrase in found if not any(phrase in other != phrase for other in found))
    return votes.most_common(1)[0][0] if votes else None


def _stems(text: str) -> str:
    """Words without their endings, between spaces. Chinese has no spaces, so each character is a word."""
    words = re.findall(r"[㐀-鿿]|[^\W㐀-鿿]+", plain(text[:5000]))
    stems = (re.sub(r"(?<=...)(?:ation|ing|ed|es|e|s)$", "", word) for word in words)
    return " " + " ".join(re.sub(r"(.)\1$", r"\1", stem) for stem in stems) + " "
