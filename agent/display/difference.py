"""How an answer differs from the one before, word by word."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from markupsafe import Markup, escape

from reflectory.ledger.display.markup import readable

_CHARS = 2000
# Marks help where half of the text stays, in stretches long enough to read.
_ALIKE, _STRETCH = 0.5, 12
# Chinese and Japanese have no spaces, so each character is a word.
_WORD = re.compile(r"[぀-ヿ㐀-鿿]|[^\W぀-ヿ㐀-鿿]+|\s+|.", re.DOTALL)


class Difference(NamedTuple):
    """`marked` is the new text with <del> and <ins>. It is worth reading in place of the text only if `alike`."""

    same: bool
    alike: bool
    marked: Markup


def difference(before: str, after: str) -> Difference:
    if before == after:
        return Difference(same=True, alike=True, marked=Markup())
    old, new = (_WORD.findall(readable(text, _CHARS)) for text in (before, after))
    pieces: list[Markup] = []
    removed, added, kept = "", "", 0
    # On long, repetitive texts the exact match is cubic; difflib's own shortcut keeps it quick.
    changes = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > 250_000).get_opcodes()
    for index, (kind, old_start, old_end, start, end) in enumerate(changes):
        piece = "".join(new[start:end])
        # A lone space between two changes belongs to them, or a new phrase would be shown in shreds.
        if kind != "equal" or (piece == " " and 0 < index < len(changes) - 1):
            removed, added = removed + "".join(old[old_start:old_end]), added + piece
        else:
            pieces += [_changed(removed, added), escape(piece)]
            removed, added, kept = "", "", kept + len(piece)
    pieces.append(_changed(removed, added))
    shorter = min(sum(map(len, words)) for words in (old, new))
    marks = sum(map(bool, pieces[::2]))
    return Difference(same=False, alike=kept >= max(_ALIKE * shorter, _STRETCH * marks), marked=Markup().join(pieces))


def _changed(removed: str, added: str) -> Markup:
    parts = (("del", removed), ("ins", added))
    return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, text) for tag, text in parts if text)
