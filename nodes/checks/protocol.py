"""The check protocol: what a check may return or raise, and what each outcome means."""

import functools
import inspect
import numbers
import operator
import re
import types
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.returns import is_annotated, returns_nothing
from reflectory.nodes.parameters import signature_of
from reflectory.nodes.values import fingerprint


class CheckError(ReflectoryError):
    """A check is broken: it neither passed nor failed the answer."""


OwnName = Literal["complete", "judge", "procedure", "schema", "size"]
"""The names of the verdicts that a run gives by itself. A user's check may have one of them too."""
_OWN_NAMES = get_args(OwnName)


class Verdict(BaseModel):
    """What a check found.

    Attributes:
        passed: Whether the answer passed. `bool(verdict)` is the same.
        score: From 0 to 1. It defaults to 1 for a pass and 0 for a failure.
        feedback: What to change. The retry gets it.
        name: The check's name.
        namesake: The run sets it if your check has the name of one of its own verdicts, such as "judge" or "schema".
    """

    model_config = ConfigDict(frozen=True)

    passed: bool
    score: float
    feedback: str = ""
    name: str = ""
    namesake: bool = Field(default=False, repr=False, exclude_if=operator.not_)

    def __init__(
        self,
        passed: bool,
        score: float | None = None,
        feedback: str | None = "",
        name: str = "",
        *,
        namesake: bool = False,
    ) -> None:
        if not _is_bool(passed):
            raise CheckError(f"Verdict(passed=...) takes True or False, not {passed!r}. Wrap the value in bool().")
        if score is not None and not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
            raise CheckError(f"Verdict(score=...) takes a number from 0 to 1, not {score!r}.")
        text = "" if feedback is None else str(feedback)
        score = float(passed if score is None else score)
        super().__init__(passed=bool(passed), score=score, feedback=text, name=name, namesake=namesake)

    def __bool__(self) -> bool:
        return self.passed


def is_own(verdict: Verdict, name: OwnName) -> bool:
    """Whether this is the run's own verdict of that name, and not that of a user's check."""
    return verdict.name == name and not verdict.namesake


class Ban(NamedTuple):
    """With `word_start`, the text is banned only where a word begins.

    Longer words that begin with it go too. Or a model that had written the word would be forced to add a letter.
    """

    text: str
    ignore_case: bool = False
    word_start: bool = False

    def spellings(self, position: int) -> set[str]:
        one = self.text[position]
        return {each for each in (one, one.lower(), one.upper()) if len(each) == 1} if self.ignore_case else {one}


@dataclass(frozen=True)
class Check:
    """A check function `fn`, with its `name`, `requirement`, `proves` and `fails_on`. Make one with `checks.check`."""

    fn: Callable[..., Any]
    name: str
    requirement: str = ""
    proves: bool = False
    fails_on: tuple[type[Exception], ...] = ()
    _bans: tuple[Ban, ...] = field(default=(), kw_only=True, repr=False)  # Texts that fail it wherever they stand.
    _labels: tuple[str, ...] = field(default=(), kw_only=True, repr=False)  # The only answers that pass it.
    _tools: tuple[str, ...] = field(default=(), kw_only=True, repr=False)  # Those that a guard names.
    _reads_origins: bool = field(default=False, kw_only=True, repr=False)  # A guard whose `context` holds `Origin`s.
    _reads_defaults: bool = field(default=False, kw_only=True, repr=False)  # Its `steps` have every argument.
    _reads_sources: bool = field(
        default=False, kw_only=True, repr=False
    )  # Its `context` has nothing that a model said.
    _needs_a_judge: bool = field(default=False, kw_only=True, repr=False)
    _veto: Callable[..., str | None] | None = field(default=None, kw_only=True, repr=False)
    """Given a run's steps and people's decisions, it says how a person kept this check from passing, if one did."""

    def __call__(
        self,
        output: Any,
        *,
        task: str = "",
        context: Any = (),
        steps: Any = (),
        runtime_context: Any = None,
        state: Any = None,
    ) -> Any:
        """Call the function, with those of these that it takes."""
        offered = {"task": task, "context": list(context), "steps": list(steps)}
        offered |= {"runtime_context": runtime_context, "state": state}
        return self.fn(output, **{name: offered[name] for name in self._wants})

    @functools.cached_property
    def _wants(self) -> tuple[str, ...]:
        return _wanted(self.fn)

    @functools.cached_property
    def version(self) -> str:
        """It changes with the check's name, requirement or code, and with the plain values that it was made with."""
        return fingerprint(self.name, self.requirement, _definition(self.fn))

    @functools.cached_property
    def _none_passes(self) -> bool:
        fn = inspect.unwrap(_function(inspect.unwrap(self.fn)))  # A decorator may be around a partial, or inside it.
        slip = CheckError(f"Check {self.name} returned None. Return True or False, for example with bool(...).")
        if not inspect.isfunction(fn) or fn.__name__ == "<lambda>":
            raise slip
        if returns_nothing(fn):
            return True
        if is_annotated(fn):
            raise slip
        # The feedback goes to the model, which cannot mend a forgotten `return True`.
        warnings.warn(
            f"Check {self.name} returned None, which counts as a failure. Return True or False on every path: "
            "end with `return True` if it found no fault, or wrap the value in bool(...).",
            stacklevel=1,
        )
        return False

    def read(self, value: Any, threshold: float) -> Verdict:
        """Turn what the function returned into a verdict, or raise `CheckError` if it means nothing."""
        if isinstance(value, Verdict):
            return self._signed(value)
        if _is_bool(value) or type(value).__name__ == "Match":
            return self._signed(Verdict(bool(value)))
        if value is None:
            return self._signed(Verdict(self._none_passes))
        if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and 0 <= float(value) <= 1:
            return self._signed(Verdict(float(value) >= threshold, float(value)))
        raise CheckError(
            f"Check {self.name} returned {_said(value, repr)[:80]}. "
            "Return True, False, a float from 0 to 1, or a Verdict."
        )

    def read_as_rule(self, value: Any) -> Verdict:
        """Turn what an approval rule returned into a verdict that passes if a person is to be asked.

        Only False is a no. None, 0 or "" may come from a missing argument or a forgotten `return`, and a score or a
        failing `Verdict` may mean "this call is bad" as well as "do not ask". Those raise `CheckError`.
        """
        if _is_bool(value) or isinstance(value, re.Match):
            return Verdict(bool(value), name=self.name)
        raise CheckError(f"It returned {_said(value, repr)[:80]}. Return True to ask, or False not to.")

    def read_error(self, error: Exception) -> Verdict:
        """Turn what the function raised into a failing verdict, or raise `CheckError` if it is a bug."""
        misuse = isinstance(error, ReflectoryError) and not isinstance(error, self.fails_on)
        if misuse or not isinstance(error, (AssertionError, ValueError, *self.fails_on)):
            raise CheckError(
                f"Check {self.name} raised {type(error).__name__}: {_said(error)}. "
                "If that means a wrong answer, name the type in checks.check(fn, fails_on=...)."
            ) from error
        return self._signed(Verdict(False, feedback=_said(error)))

    def _signed(self, verdict: Verdict) -> Verdict:
        return verdict.model_copy(update={"name": self.name, "namesake": self.name in _OWN_NAMES})


def check(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    requirement: str | None = None,
    proves: bool | None = None,
    fails_on: type[Exception] | tuple[type[Exception], ...] | None = None,
) -> Check:
    """Describe a check function. A plain function is a check too, so you need this only for the options.

    A check is a sync or async function of the output, and may run on any thread. It may also take these by name:
    `task`; `context`, a list of the sources and then the tools' results; `runtime_context`; and `steps` and
    `state`, if it gives those no default. `state` is that of the graph around [`as_node`](../guide/apps.md).

    - It passes by returning `True`, a regular expression's match or a passing `Verdict`.
    - It fails by returning `False` or a failing `Verdict`, or by raising `AssertionError` or `ValueError`, whose
      message is the feedback.
    - A float from 0 to 1 is a score, which is held against the agent's `threshold`.
    - Anything else is a bug in the check, and the run stops as `reflection_error`.

    `None` passes only from a function that returns nothing: one that has no `return` with a value, as when it only
    asserts, or that is annotated `-> None`. From a function that does return values, it is a failure with a warning.
    From a lambda, or under another annotation, it is a bug.

    Args:
        name: What verdicts call it. It defaults to the function's name.
        requirement: A sentence for the first prompt, so that the model knows the rule before it breaks it.
        proves: Whether a pass proves the answer right, so that it may be recalled as an example.
        fails_on: More exceptions that mean a wrong answer, such as `KeyError`.
    """
    require_switches(proves=proves)
    made = fn if isinstance(fn, Check) else Check(fn, _validated_name(fn))
    if fails_on is not None:
        fails_on = tuple(fails_on) if isinstance(fails_on, tuple | list) else (fails_on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in fails_on):
            raise UsageError(f"fails_on takes exception types, such as KeyError, not {fails_on!r}.")
    given: Mapping[str, Any] = {"name": name, "requirement": requirement, "proves": proves, "fails_on": fails_on}
    changes = {key: value for key, value in given.items() if value is not None}
    return replace(made, **changes) if changes else made


def parameters_of(fn: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return signature_of(fn).parameters
    except (TypeError, ValueError):
        return {}


def accepted_names(fn: Callable[..., Any], names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `names` that `fn` takes by name, after its first argument."""
    later = list(parameters_of(fn))[1:]
    return tuple(name for name in names if name in later)


def _wanted(fn: Callable[..., Any]) -> tuple[str, ...]:
    """A `steps` or `state` parameter with a default is the function's own option, and is left alone."""
    names = accepted_names(fn, ("task", "context", "steps", "runtime_context", "state"))
    return tuple(
        n for n in names if n not in ("steps", "state") or parameters_of(fn)[n].default is inspect.Parameter.empty
    )


def _validated_name(fn: Any) -> str:
    if not callable(fn):
        raise UsageError(f"A check is a function of the output, not {fn!r}. Put wording for the judge in criteria=.")
    inner = fn.func if isinstance(fn, functools.partial) else fn
    name = str(getattr(inner, "__name__", type(inner).__name__))
    try:
        signature = signature_of(fn)
    except (TypeError, ValueError):
        return name
    try:
        signature.bind("", **dict.fromkeys(_wanted(fn)))
    except TypeError as error:
        raise UsageError(
            f"Check {name} cannot be called with an output ({error}). "
            "A check takes the output, and by name any of `task`, `context`, `steps`, `state` and `runtime_context`."
        ) from None
    return name


def _definition(value: Any, depth: int = 4) -> Any:
    """What stays the same from one process to the next. Lists and other objects may change in use, and are left out."""
    parts: Iterable[Any]
    if isinstance(value, str | int | float | re.Pattern | None):
        return repr(value)
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, tuple):
        parts = value
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, tuple(value.keywords.items())
    elif isinstance(value, types.CodeType):
        parts = value.co_code.hex(), value.co_names, value.co_consts
    elif callable(value) and inspect.isfunction(fn := _function(value)):
        parts = fn.__code__, fn.__defaults__, *map(_content, fn.__closure__ or ())
    else:
        return type(value).__qualname__
    return [_definition(part, depth - callable(value)) for part in parts] if depth else None


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # A variable that has no value yet.
        return None


def _said(value: Any, show: Callable[[Any], str] = str) -> str:
    try:
        return show(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool) or (type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_"))


def _function(fn: Any) -> Any:
    """The Python function behind a partial, a method or a callable object, if there is one."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return getattr(fn, "__func__", fn) if inspect.isroutine(fn) else type(fn).__call__
