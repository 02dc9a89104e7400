"""The program that runs in the child process: it loads the model's code, runs the tests and reports each step.

Its source is handed to a bare interpreter, so it imports only the standard library.
"""

import ast
import contextlib
import importlib
import json
import os
import re
import reprlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxset = _SHORT.maxdict = 20
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = 120
_USUAL_MODULES = ("collections", "itertools", "functools", "math", "heapq", "bisect", "typing")
_Step = tuple[str, bool, Callable[[], Any]]  # Its label, whether it tests, and how to run it.


class _Watcher(ast.NodeTransformer):
    """Rewrites asserts to note the values they compare, so that nothing is evaluated twice to explain a failure."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}
        self.unrun: dict[int, str] = {}  # The functions that hold an assert and have not been entered.
        self.statement = ""

    def begin(self, statement: str) -> None:
        self.seen, self.statement = {}, statement

    def note(self, label: str, value: Any) -> Any:
        self.seen[label] = value
        return value

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        begin, node.test = ast.parse(f"__watcher__.begin({ast.unparse(node)!r})").body, self._watched(node.test)
        return [*begin, node]

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        decorators, _, text = ast.unparse(node).partition("def ")
        if "skip" not in decorators and re.search(r"\n\s+(?:assert (?!False|0\b)|\w+\.assert)", text):
            self.unrun[node.lineno] = node.name
            node.body[:0] = ast.parse(f"__watcher__.unrun.pop({node.lineno}, None)").body
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """A script's last line: a runner's `main` would find no test, and an exit with success would be a failure."""
        if re.match(r"(?:[\w.]*exit\()?(?:unittest|pytest)\.main\(", text := ast.unparse(node)):
            return ast.Pass()
        return ast.parse(f"assert not {text.partition('exit')[2]}").body[0] if text.startswith("sys.exit(") else node

    def _watched(self, test: ast.expr) -> ast.expr:
        match test:
            case ast.BoolOp():
                test.values = [self._watched(value) for value in test.values]
            case ast.UnaryOp():
                test.operand = self._watched(test.operand)
            case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
                first, second = ("expected", "got") if _is_literal(left) else ("got", "expected")
                test.left, test.comparators = _noted(left, first), [_noted(right, second)]
            case ast.Compare():
                test.left, *test.comparators = map(_noted, [test.left, *test.comparators])
            case ast.Call() if any(isinstance(argument, ast.Call) for argument in test.args):
                test.args = [*map(_noted, test.args)]
            case _:
                return _noted(test)
        return test


def _noted(node: ast.expr, label: str = "") -> ast.expr:
    if not label and (_is_literal(node) or isinstance(node, ast.Starred | ast.GeneratorExp)):
        return node
    note = ast.parse("__watcher__.note", mode="eval").body
    return ast.Call(note, [ast.Constant(label or f"{ast.unparse(node)[:100]} is"), node], [])


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def _shown(value: Any) -> str:
    with contextlib.suppress(Exception):
        return _SHORT.repr(value)[:300]
    return f"a {type(value).__name__}"


def _described(error: BaseException, code: str) -> str:
    """The exception, and the last line of the model's code that it passed through."""
    number = error.lineno if isinstance(error, SyntaxError) and error.filename == "<answer>" else None
    for frame, line in traceback.walk_tb(error.__traceback__):
        number = line if frame.f_code.co_filename == "<answer>" else number
    message = str(error.msg if isinstance(error, SyntaxError) else error)[:300]
    lines = code.split("\n")
    place = f" at line {number}, `{lines[number - 1].strip()[:150]}`" if number and number <= len(lines) else ""
    return f"{type(error).__name__}{': ' if message else ''}{message}{place}"


def _missing_import(error: BaseException) -> str:
    """The line to add. Told only of a NameError, a small model forgets the import again."""
    name = (isinstance(error, NameError) and error.name) or ""
    if name in sys.stdlib_module_names:
        return f" If that is the module, start with `import {name}`."
    homes = (module for module in _USUAL_MODULES if name and hasattr(importlib.import_module(module), name))
    return next((f" If it is the one in {module}, start with `from {module} import {name}`." for module in homes), "")


def _wrong_type(seen: dict[str, Any]) -> str:
    got, expected = (type(seen.get(side)) for side in ("got", "expected"))
    differ = len({got, expected} & {list, tuple, set, dict, str, int, float}) == 2 and {got, expected} != {int, float}
    return f" The result must be of type {expected.__name__}, not {got.__name__}." if differ else ""


def _steps(tests: str, names: dict[str, Any], watcher: _Watcher) -> Iterator[_Step]:
    """Each statement, then each test between its hooks."""
    body = ast.parse(tests).body
    for node in body:
        label = ast.unparse(node).split("\n")[0]
        program = ast.fix_missing_locations(watcher.visit(ast.Module([node], [])))
        yield label, False, types.FunctionType(compile(program, "<tests>", "exec"), names)
    defined = (getattr(inner, "name", 0) for node in body for inner in ast.walk(node) if isinstance(inner, ast.stmt))
    yield from _tests_of(types.SimpleNamespace(**names), [n for n in dict.fromkeys(defined) if n in names], "module")


def _tests_of(owner: Any, members: list[Any], level: str) -> Iterator[_Step]:
    def run(name: str) -> Any:
        if hasattr(owner, "assertEqual") and level == "class":
            return owner(name).debug()
        case, unit = (owner(), "method") if level == "class" else (owner, "function")
        _call(getattr(case, f"setup_{unit}", None), test := getattr(case, name))
        try:
            assert _call(test) is not False, "it returned False"
        finally:
            _call(getattr(case, f"teardown_{unit}", None), test)

    for hook in (f"setup_{level}", f"setUp{level.title()}"):
        yield hook, False, partial(_call, getattr(owner, hook, None), owner)
    for name in members:
        if isinstance(found := getattr(owner, name), type) and (name[:4] == "Test" or hasattr(found, "assertEqual")):
            yield from _tests_of(found, [each for each in dir(found) if each[0] != "_"], "class")
        elif name.startswith("test") and callable(found) and (level == "class" or not _takes_one(found)):
            yield name, True, partial(run, name)
    for hook in (f"teardown_{level}", f"tearDown{level.title()}"):
        yield hook, False, partial(_call, getattr(owner, hook, None), owner)


def _takes_one(fn: Any) -> bool:
    return bool(fn.__code__.co_argcount > len(fn.__defaults__ or ()) + isinstance(fn, types.MethodType))


def _call(fn: Any, *offered: Any) -> Any:
    result = fn and fn(*offered[: _takes_one(fn)])
    return importlib.import_module("asyncio").run(result) if isinstance(result, types.CoroutineType) else result


def _run_tests(job: dict[str, Any], names: dict[str, Any], report: Callable[..., None]) -> None:
    watcher = names["__watcher__"] = _Watcher()
    for label, is_test, step in _steps(job["tests"], names, watcher):
        report("running", label[:300])
        watcher.begin("")
        try:
            step()
        except BaseException as error:
            is_ours = " at line " not in (described := _described(error, job["code"]))
            if is_ours and isinstance(error, AssertionError) and watcher.statement:
                values = ", ".join(f"{name} {_shown(value)}" for name, value in watcher.seen.items())
                details = "; ".join(filter(None, [values, str(error)[:300]]))
                failure = f"`{watcher.statement[:300]}` failed{': ' if details else ''}{details}."
                report("failed", failure + _wrong_type(watcher.seen))
            elif not (is_ours and type(error).__name__ == "SkipTest"):
                report("failed", f"`{label[:300]}` raised {described}.{_missing_import(error)}")
        else:
            if is_test or watcher.statement:
                report("passed")
    report("unrun", ", ".join(watcher.unrun.values()))


def main() -> None:
    job = json.load(sys.stdin)
    channel, pid, dumps, leave = os.fdopen(os.dup(1), "w"), os.getpid(), json.dumps, os._exit
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def report(event: str, text: str = "") -> None:
        if os.getpid() == pid:
            print(f"\n{job['marker']}{dumps([event, text])}", file=channel, flush=True)

    for name, value in job["limits"].items():
        with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has it, or it is lower already.
            resource = importlib.import_module("resource")
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))
    report("started")
    module = sys.modules["solution"] = types.ModuleType("solution")
    try:
        exec(compile(job[part := "setup"], "<setup>", "exec"), vars(module))
        exec(compile(job[part := "code"], "<answer>", "exec"), vars(module))
    except BaseException as error:
        fault = f"Before any test ran, the code raised {_described(error, job['code'])}.{_missing_import(error)}"
        report(*(("broken", _described(error, "")) if part == "setup" else ("failed", fault)))
    else:
        # A copy, so that the tests' own imports cannot stand in for one that the code forgot.
        _run_tests(job, vars(module) | {"__name__": "__main__"}, report)
    report("finished")
    leave(0)


if __name__ == "__main__":
    main()
