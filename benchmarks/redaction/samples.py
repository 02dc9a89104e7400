"""Texts with a secret, and harmless look-alikes. A model wrote and labelled them, and every value is made up.

In the two files a line is a text, ⏎ is a line break, and «» surround the secret. A value is drawn when the file is
read, so that the repository holds nothing that looks like a live key: ‹H32› stands for 32 hexadecimal digits.
"""

import hashlib
import random
import re
import string
from pathlib import Path
from typing import NamedTuple

_BOTH = string.ascii_letters + string.digits
_ALPHABETS = {
    "A": _BOTH,
    "a": string.ascii_lowercase + string.digits,
    "B": string.ascii_uppercase + "234567",
    "C": string.ascii_uppercase + string.digits,
    "D": string.digits,
    "H": "0123456789abcdef",
    "L": string.ascii_letters,
    "S": _BOTH + "+/",
    "U": _BOTH + "-_",
}
_WORDS = ("maple", "otter", "violet", "harbor", "pickle", "comet", "walnut", "tundra", "falcon", "meadow")


class Sample(NamedTuple):
    text: str
    secret: str
    held_out: bool


def samples(name: str, seed: int = 0) -> list[Sample]:
    """The "secrets" or the "harmless" texts. Half are held out, chosen by a hash of the line."""
    lines = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    held_out = sorted(lines, key=lambda line: hashlib.sha256(line.encode()).digest())[::2]
    return [_filled(line, random.Random(f"{seed}{line}"), line in held_out) for line in lines]


def _filled(line: str, chance: random.Random, held_out: bool) -> Sample:
    text = re.sub(r"‹(\w+)›", lambda mark: _drawn(mark[1], chance), line.replace("⏎", "\n"))
    secret = text.partition("«")[2].partition("»")[0]
    return Sample(text.replace("«", "").replace("»", ""), secret, held_out)


def _drawn(kind: str, chance: random.Random) -> str:
    one, two, three = chance.sample(_WORDS, 3)
    number, sign = chance.randrange(10, 3000), chance.choice("!#$*_-")
    passwords = [f"{one}{number}", f"{one.title()}{number}{sign}", f"{one.title()}{sign}{two}{number}"]
    named = {
        "pw": chance.choice([*passwords, "".join(chance.choices(_BOTH, k=11)) + str(number % 10)]),
        "word": one + two,
        "phrase": f"{one} {two} {three}",
        "private": "private key".upper(),
    }
    return named.get(kind) or "".join(chance.choices(_ALPHABETS[kind[0]], k=int(kind[1:])))
