"""Whether a function returns nothing, as a check made of `assert`s does. Only such a check passes with None."""

import dis
from itertools import pairwise
from types import FunctionType

from typing_extensions import Format, get_annotations


def returns_nothing(fn: FunctionType) -> bool:
    """Whether it is annotated `-> None` or, without an annotation, has no `return` with a value.

    A call cannot tell `assert answer in known` from `return known.get(answer)`, since both may give None. The compiled
    function can, also one that was typed at a prompt and so has no source.
    """
    if is_annotated(fn):
        return _annotations(fn)["return"] in (None, "None", type(None))
    return not any(_returns_a_value(*pair) for pair in pairwise(dis.get_instructions(fn)))


def is_annotated(fn: FunctionType) -> bool:
    return "return" in _annotations(fn)


def _annotations(fn: FunctionType) -> dict[str, object]:
    return get_annotations(fn, format=Format.FORWARDREF)  # They may name what only a type checker imports.


def _returns_a_value(before: dis.Instruction, step: dis.Instruction) -> bool:
    if step.opname == "RETURN_CONST":  # Python 3.12 and 3.13
        return step.argval is not None
    # In `return found or None`, a jump brings the value past the None.
    is_none = (before.opname, before.argval) == ("LOAD_CONST", None) and not step.is_jump_target
    return step.opname == "RETURN_VALUE" and not is_none
