"""How a partial or a callable object is shown to a model: as a function of the arguments that are still free."""

import functools
import inspect
from typing import Any


def inner_of(fn: Any) -> Any:
    return fn.func if isinstance(fn, functools.partial) else fn


def name_of(fn: Any) -> str:
    return str(getattr(inner_of(fn), "__name__", type(inner_of(fn)).__name__))


def standing_for(fn: Any, wrapper: Any) -> Any:
    """`wrapper`, with the name, the docstring and the free arguments of `fn`."""
    signature, fixed = inspect.signature(fn, eval_str=True), getattr(fn, "keywords", {})
    free = [each for each in signature.parameters.values() if each.name not in fixed]
    wrapper.__name__, wrapper.__doc__ = name_of(fn), inner_of(fn).__doc__
    wrapper.__signature__ = signature.replace(parameters=free)
    wrapper.__annotations__ = {each.name: Any if each.annotation is each.empty else each.annotation for each in free}
    return wrapper
