"""The names that the release's manual shows, and what has become of them.

A name that users import is listed by its path. A class that they are only handed is listed by its bare name, and may
be in any module.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from contextlib import suppress
from pathlib import Path

import reflectory
from tests.released import surface

HEADING = re.compile(r"^::: (\S+)\n((?: +.*\n)*)", re.MULTILINE)
ROOTS = ("reflectory", "reflectory.nodes", "reflectory.ledger")  # In a checkout, no folder of these holds another.
# Users build these. Of any other class the fields are pinned and the constructor is not, so fields may be added.
BUILT = {"Agent", "Execution", "Ledger", "Limits", "Plan", "Policy", "Prompts", "ScriptedModel", "Step", "Verdict"}
BUILT |= {"ExecutorNode", "PlannerNode", "RecordNode", "ReflectionMiddleware", "ReflectionNode"}
# The pages filter these out, or they are the library's own bookkeeping.
NOT_SHOWN = {
    "Ledger": {"add_examples", "record_run", "require_run", "strategy_record", "verdict_record"},
    "WorkflowState": {"version", "request", "pending", "effects", "outlook", "spent", "grant", "turns", "r_entry"},
    "Attempt": {"guess"},
}


def names_shown():
    """Describes what the pages under docs/api show, in the checkout that `reflectory` is imported from."""
    importable, found = dict(surface.exported()), {}
    for page in sorted((Path(reflectory.__file__).parents[1] / "docs/api").glob("*.md")):
        for path, options in HEADING.findall(page.read_text(encoding="utf-8")):
            if path == "reflectory.ray":  # It has a fixture of its own.
                continue
            value = _resolved(path)
            if inspect.ismodule(value):
                for name in value.__all__:
                    found |= _shown(f"{path}.{name}", getattr(value, name), options)
            elif inspect.isclass(value) and path not in importable:
                found |= _shown(value.__name__, value, options)
            else:
                found |= _shown(path, value, options)
    return found


def _shown(path, value, options):
    described = surface.described([(path, value)])
    if not inspect.isclass(value):
        return described
    if value.__name__ not in BUILT:
        described[path].pop("parameters", None)
    if not issubclass(value, Exception):  # Only `except` depends on a base.
        del described[path]["bases"]
    return {key: facts for key, facts in described.items() if key == path or _shows(value, key, options)}


def _shows(kind, key, options):
    if " matches " in key:
        return key.startswith("reflectory.events.")
    name = key.rpartition(".")[2]
    if name.startswith("_") or name in NOT_SHOWN.get(kind.__name__, ()):
        return False
    if "members: false" in options or "members: [" in options:
        return bool(re.search(rf"`{name}`|^ +{name}:|\[{name}\]", f"{kind.__doc__}\n{options}", re.MULTILINE))
    return True


def names_now(released):
    """The present description of each name in `released` that is still there."""
    found = {}
    for path in released:
        if path.isidentifier():
            namesakes = [surface.described([(path, kind)]) for kind in _classes().get(path, ())]
            found |= max(namesakes, key=lambda members: len(members.keys() & released.keys()), default={})
        elif path not in found and path.startswith("reflectory.") and " " not in path:
            with suppress(ImportError, AttributeError):
                found |= surface.described([(path, _resolved(path))])
    return found


def _resolved(path):
    value = reflectory
    for name in path.split(".")[1:]:
        is_submodule = inspect.ismodule(value) and not hasattr(value, name)
        value = importlib.import_module(f"{value.__name__}.{name}") if is_submodule else getattr(value, name)
    return value


@functools.cache
def _classes():
    """The library's classes, by name."""
    found = {}
    roots = map(importlib.import_module, ROOTS)
    modules = {each.name for root in roots for each in pkgutil.walk_packages(root.__path__, f"{root.__name__}.")}
    for module in sorted(modules - {"reflectory.__main__"}):
        with suppress(ImportError, reflectory.UsageError):  # It needs an extra.
            for name, kind in vars(importlib.import_module(module)).items():
                if inspect.isclass(kind) and kind.__module__ == module:
                    found.setdefault(name, []).append(kind)
    return found
