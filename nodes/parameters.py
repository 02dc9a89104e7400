"""The signature of a user's function, whatever its annotations name."""

import inspect
import sys
from typing import Any


def signature_of(fn: Any) -> inspect.Signature:
    """From Python 3.14 on, an annotation may name what is imported only under `TYPE_CHECKING`, without quotes."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, annotation_format=Format.FORWARDREF)
    return inspect.signature(fn)
