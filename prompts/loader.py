"""Loads the templates, and the user's replacements for them."""

import difflib
import functools
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import SandboxedEnvironment

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import decoded

_FOLDER = Path(__file__).parent
_ESSENTIAL = {"task", "answer", "work"}  # Without one, a model would answer or approve what it has not seen.


def fence(text: str, tag: str) -> str:
    """Data between tags that it cannot close."""
    inner = re.sub(rf"<(?=\s*/\s*{tag}\b)", "&lt;", text, flags=re.IGNORECASE)
    return f"<{tag}>\n{inner}\n</{tag}>"


_EDITION = "ea307bb088897b8c42392bb25d71f02c8f817084142da029e33755c4da806c93"
"""Change it when a built-in template changes what most workers answer. It raises every agent's audits for a while."""

_ENVIRONMENT = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_ENVIRONMENT.filters["fence"] = fence


class Prompts:
    """The templates of one agent. `replacements` maps names to Jinja text, or is a folder of `NAME.jinja` files.

    `version` changes with the templates that you replace, and with a release that changes how answers are asked for.
    """

    def __init__(self, replacements: Mapping[str, str] | str | os.PathLike[str] | None = None) -> None:
        if isinstance(replacements, str | os.PathLike):
            replacements = _read_folder(Path(replacements).expanduser())
        if not isinstance(replacements, Mapping | None):
            raise UsageError(f"prompts= takes a mapping of names to templates, or a folder, not {replacements!r}.")
        self._replaced = {name: _compile(name, text) for name, text in (replacements or {}).items()}
        built_in = _read_all()
        own = sorted((name, text) for name, text in (replacements or {}).items() if text != built_in[name])
        self.version = hashlib.sha256(ascii([_EDITION, *own]).encode()).hexdigest() if own else _EDITION

    def replaces(self, *names: str) -> bool:
        """Whether any of these templates is your own."""
        return any(name in self._replaced for name in names)

    def render(self, name: str, /, **values: Any) -> str:
        """A template's text with these values."""
        try:
            return (self._replaced.get(name) or _built_in(name)).render(values).strip()
        except (jinja2.TemplateError, TypeError, ArithmeticError) as error:
            raise UsageError(f"The prompt {name!r} cannot be filled in: {error}.") from error

    @staticmethod
    def names() -> list[str]:
        """The names of all templates."""
        return sorted(path.stem for path in _FOLDER.glob("*.jinja"))

    @staticmethod
    def source(name: str) -> str:
        """The built-in template, as a start for your own."""
        if name not in (names := Prompts.names()):
            nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0)[0]
            raise UsageError(f"There is no prompt {name!r}. Did you mean {nearest!r}? Prompts: {', '.join(names)}.")
        return (_FOLDER / f"{name}.jinja").read_text(encoding="utf-8")

    @staticmethod
    def variables(name: str) -> set[str]:
        """The variables that a template is given."""
        return meta.find_undeclared_variables(_ENVIRONMENT.parse(Prompts.source(name)))


@functools.cache
def _built_in(name: str) -> jinja2.Template:
    template = _ENVIRONMENT.from_string(Prompts.source(name))
    template.globals = {}  # Ours use none, and copying Jinja's costs more than rendering a prompt.
    return template


@functools.cache
def _read_all() -> dict[str, str]:
    """Now, and not on an event loop: LangGraph's server fails a run that touches a file there."""
    for name in Prompts.names():
        _built_in(name)
    return {name: Prompts.source(name) for name in Prompts.names()}


def _compile(name: str, text: str) -> jinja2.Template:
    offered = Prompts.variables(name)
    if not isinstance(text, str):
        raise UsageError(f"The prompt {name!r} must be text, not {text!r}.")
    try:
        used, template = meta.find_undeclared_variables(_ENVIRONMENT.parse(text)), _ENVIRONMENT.from_string(text)
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(f"The prompt {name!r}, line {error.lineno}, is not Jinja: {error.message}") from None
    if unknown := sorted(used - offered):
        raise UsageError(f"The prompt {name!r} uses {unknown[0]!r}. It has: {', '.join(sorted(offered)) or 'nothing'}.")
    if lacking := sorted(_ESSENTIAL & (offered - used)):
        raise UsageError(f"The prompt {name!r} leaves out the {lacking[0]}. Put {{{{ {lacking[0]} }}}} in it.")
    return template


def _read_folder(folder: Path) -> dict[str, str]:
    paths = [path for path in sorted(folder.glob("*.jinja")) if not path.name.startswith(".")]
    if not paths:
        raise UsageError(f"{folder} is not a folder of NAME.jinja files. Prompts: {', '.join(Prompts.names())}.")
    try:
        return {path.stem: decoded(path.read_bytes(), path) for path in paths}
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be read ({error.strerror}). Check the path.") from None
