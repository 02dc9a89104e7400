"""Describes the public API as JSON values, and says what a later description has lost."""

import enum
import importlib
import inspect
import typing

import typer.main

from reflectory import Agent, Ledger, Plan, Step, checks
from reflectory.cli import build_app
from reflectory.ledger_tools import ledger_tools
from reflectory.testing import ScriptedModel

WITH_ALL = [
    "",
    ".checks",
    ".events",
    ".ledger",
    ".levels",
    ".middleware",
    ".parts",
    ".prompts",
    ".settings",
    ".testing",
]
WITHOUT_ALL = {".ledger_tools": ["ledger_tools"], ".models": ["resolve_model"]}
PLUMBING = {"job"}  # How the library's own drivers run a part. No page shows it.
POSITIONAL = ("positional_only", "positional_or_keyword")
REQUIRED, COMPUTED = "required", "optional"


def exported(suffixes=(*WITH_ALL, *WITHOUT_ALL)):
    """Each importable name, by its full path."""
    for suffix in suffixes:
        module = importlib.import_module(f"reflectory{suffix}")
        for name in WITHOUT_ALL.get(suffix) or module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def returned():
    """Objects that users are handed but cannot import, by where they come from. Their classes may have any name."""

    def look() -> str:
        return "found"

    ledger, plan = Ledger(), Plan([Step(id="s1", tool="look")])
    options = {"tools": [look], "plan": plan, "checks": [checks.max_words(1)], "ledger": ledger}
    agent = Agent(ScriptedModel(["two words", *["one"] * 4]), **options)
    result, goal = agent.run("Say it"), ledger.add_goal("Launch")
    ledger.add_task("Say it", goal_id=goal.id)
    completion, first = ledger.complete(ledger.add_task("Call").id), result.attempts[0]
    agent.feedback(result.entry.id, correct=True)
    work = agent.work_on(goal.id)
    return {
        "result.attempts": result.attempts,
        "result.attempts[0]": first,
        "result.attempts[0].issues[0]": first.issues[0],
        "result.attempts[0].verdicts[0]": first.verdicts[0],
        "result.attempts[0].steps[0]": first.steps[0],
        "result.memories[0]": agent.run("Say it").memories[0],
        "result.reflection": result.reflection,
        "result.usage": result.usage,
        "agent.batch()": agent.batch(["Say it"], progress=False),
        "agent.work_on()": work,
        "agent.work_on().regoal": work.regoal,
        "ledger.complete()": completion,
        "ledger.stats().strategies[name]": ledger.stats().strategies["repair"],
    }


def names():
    found = described(exported())
    for path, value in returned().items():
        found |= _members(path, type(value))
    return found


def ray_names():
    """Apart from the others, since the module cannot be imported without Ray."""
    return described(exported([".ray"]))


def ledger_tool_arguments():
    return {tool.name: sorted(tool.args) for tool in ledger_tools(Ledger())}


def commands():
    """Each command and each of its flags. Arguments go by their place, since nobody types their names."""
    root, found = typer.main.get_command(build_app()), {}
    for path, command in {"reflectory": root, **{f"reflectory {k}": v for k, v in root.commands.items()}}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[path] = {
            "needs": sorted(each.opts[0] for each in command.params if each.required and each not in arguments)
        }
        found[path]["least_arguments"] = sum(each.required for each in arguments)
        for place, each in enumerate(arguments, 1):
            found[f"{path} ARGUMENT-{place}"] = {"many": each.nargs == -1, "default": _shown(each.default)}
        for each in command.params:
            for flag in () if each in arguments else (*each.opts, *each.secondary_opts):
                facts = {"switch": each.is_flag, "many": each.multiple, "default": _shown(each.default)}
                found[f"{path} {flag}"] = facts
    return found


def losses(released, current):
    """A sentence for each thing that is gone or changed. Additions that no caller can notice are not losses."""
    for path, facts in released.items():
        if path not in current:
            yield f"{path} is gone"
            continue
        for key, was in facts.items():
            now = current[path].get(key)
            if key == "parameters" and now is not None:
                yield from (f"{path}: {loss}" for loss in _lost_parameters(was, now))
            elif not (set(was) <= set(now or ()) if key == "bases" else was == now):
                yield f"{path}: {key} was {was}, and is {now}"


def _lost_parameters(released, current):
    for place, (name, (kind, default)) in enumerate(released.items()):
        if name not in current:
            yield f"{name} is gone"
            continue
        new_kind, new_default = current[name]
        if new_kind not in (kind, "positional_or_keyword"):
            yield f"{name} was {kind}, and is {new_kind}"
        elif kind in POSITIONAL and list(current).index(name) != place:
            yield f"{name} has moved"
        if default not in (REQUIRED, new_default) and (default != COMPUTED or new_default == REQUIRED):
            yield f"the default of {name} was {default}, and is {new_default}"
    yield from (f"{name} is new and required" for name in current.keys() - released if current[name][1] == REQUIRED)


def described(values):
    found = {}
    for path, value in values:
        found[path] = _describe(value)
        if inspect.isclass(value):
            found |= _members(path, value)
    return found


def _describe(value):
    if not inspect.isclass(value):
        return {"parameters": _parameters(value), **_manner(value)} if inspect.isfunction(value) else {}
    public = [kind for _, kind in exported()]
    bases = [
        base.__name__
        for base in value.__mro__[1:-1]
        if base in public or base.__module__ == "builtins" or base.__name__ in _FOREIGN_BASES
    ]
    facts = {"bases": bases}
    if not issubclass(value, enum.Enum) and (inspect.isfunction(value.__init__) or issubclass(value, tuple)):
        facts["parameters"] = _parameters(value)
    return facts


_FOREIGN_BASES = {"AgentMiddleware", "BaseChatModel", "BaseModel", "Enum", "ModelError", "Runnable"}
_PROTOCOLS = {"__bool__", "__call__", "__contains__", "__enter__", "__exit__", "__getitem__", "_repr_html_"}


def _members(path, kind):
    if issubclass(kind, enum.Enum):
        return {f"{path}.{name}": {"value": member.value} for name, member in kind.__members__.items()}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("reflectory")]
    inherited = {name for base in kind.__mro__ if base not in ours for name in _own_names(base)}
    found = {}
    for name in sorted({name for base in ours for name in _own_names(base)} - inherited - PLUMBING):
        member = getattr(kind, name, None)
        if name == "__match_args__":
            found |= {f"{path} matches {place}": {"value": field} for place, field in enumerate(member)}
        elif name in _PROTOCOLS:
            found[f"{path}.{name}"] = {}
        elif not name.startswith("_"):  # A field and a property read alike, so neither has facts.
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            found[f"{path}.{name}"] = {"parameters": _parameters(member), **_manner(member)} if is_method else {}
    return found


def _own_names(kind):
    return {*vars(kind), *inspect.get_annotations(kind)}


def _manner(function):
    return {"awaited": inspect.iscoroutinefunction(function)}


def _parameters(function):
    found = {}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind is each.VAR_KEYWORD and typing.get_origin(each.annotation) is typing.Unpack:
            (options,) = typing.get_args(each.annotation)
            found |= {key: ["keyword_only", COMPUTED] for key in options.__annotations__}
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found["*" if each.kind is each.VAR_POSITIONAL else "**"] = [each.kind.name.lower(), COMPUTED]
        elif name != "self":
            found[name] = [each.kind.name.lower(), REQUIRED if each.default is each.empty else _shown(each.default)]
    return found


def _shown(default):
    if isinstance(default, enum.Enum):
        return repr(default.value)
    plain = isinstance(default, str | int | float | tuple | list | frozenset | None) or default is ...
    return repr(default) if plain else COMPUTED
