"""What commands read: the user's own Python objects, and text from files."""

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import decoded

if TYPE_CHECKING:
    from reflectory.agent import Agent

_LARGEST_FILE = 40_000_000


def python_object(spec: str, option: str) -> Any:
    """The object that `module:name` or `path/to/file.py:name` names, looked for from the current folder."""
    place, _, name = spec.rpartition(":")
    if not place or not name.isidentifier():
        raise UsageError(f"{option} takes MODULE:NAME or FILE.py:NAME, such as app.py:agent, not {spec!r}.")
    folder, module = (Path(place).parent, Path(place).stem) if place.endswith(".py") else (Path(), place)
    sys.path.insert(0, os.path.abspath(folder))
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"{option} {spec} cannot be loaded: {type(error).__name__}: {error}") from None


def own_agent(spec: str, beside: Mapping[str, object]) -> "Agent[Any]":
    """The agent that --agent names. `beside` holds the options that would set up an agent, which it cannot heed."""
    from reflectory.agent import Agent

    if clash := next((name for name, value in beside.items() if value is not None), None):
        raise UsageError(f"--agent brings its own set-up. Leave out --{clash.replace('_', '-')}, or set it there.")
    if not isinstance(own := python_object(spec, "--agent"), Agent):
        raise UsageError(f"--agent {spec} is a {type(own).__name__}, not an Agent.")
    return own


def text_of(name: str) -> str:
    """The text of a file, or of standard input for `-`."""
    shown = "Standard input" if name == "-" else name
    try:
        if name == "-":
            data = sys.stdin.buffer.read(_LARGEST_FILE + 1)
        else:
            with open(os.path.expanduser(name), "rb") as file:
                data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"{shown} cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > _LARGEST_FILE:
        raise UsageError(f"{shown} is over {_LARGEST_FILE // 10**6} MB. Pass the part that matters.")
    return decoded(data, shown).strip()
