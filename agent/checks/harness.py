"""The program that runs in the child process: it loads the model's code, runs the tests and reports each step.

Its source is handed to a bare interpreter, so it imports only the standard library.
"""

import ast
import contextlib
import importlib
import json
import os
import reprlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxset = _SHORT.maxdict = 20
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = 120
_USUAL_MODULES = ("collections", "itertools", "functools", "math", "heapq", "bisect", "typing")
_SHAPES = (list, tuple, set, dict, str, int, float)


class _Watcher(ast.NodeTransformer):
    """Rewrites asserts to note the values they compare, so that nothing is evaluated twice to explain a failure."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}
        self.statement = ""
        self.asserts = 0

    def begin(self, statement: str) -> None:
        self.seen, self.statement = {}, statement
        self.asserts += 1

    def note(self, label: str, value: Any) -> Any:
        self.seen[label] = value
        return value

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        begin = ast.Expr(self._call("begin", ast.Constant(ast.unparse(node))))
        node.test = self._watched(node.test)
        return [ast.copy_location(begin, node), node]

    def _watched(self, test: ast.expr) -> ast.expr:
        if isinstance(test, ast.BoolOp):
            test.values = [self._watched(value) for value in test.values]
        elif isinstance(test, ast.UnaryOp):
            test.operand = self._watched(test.operand)
        elif isinstance(test, ast.Compare):
            sides = [test.left, *test.comparators]
            if len(sides) == 2 and isinstance(test.ops[0], ast.Eq | ast.Is):
                labels = ["expected", "got"] if _is_literal(sides[0]) else ["got", "expected"]
                sides = [self._call("note", ast.Constant(a), side) for a, side in zip(labels, sides, strict=True)]
            else:
                sides = [self._noted(side) for side in sides]
            test.left, *test.comparators = sides
        elif isinstance(test, ast.Call) and any(isinstance(argument, ast.Call) for argument in test.args):
            test.args = [self._noted(argument) for argument in test.args]
        else:
            return self._noted(test)
        return test

    def _noted(self, node: ast.expr) -> ast.expr:
        if _is_literal(node) or isinstance(node, ast.Starred | ast.GeneratorExp):
            return node
        return self._call("note", ast.Constant(f"{ast.unparse(node)[:100]} is"), node)

    def _call(self, method: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Attribute(ast.Name("__watcher__", ast.Load()), method, ast.Load()), list(arguments), [])


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def _shown(value: Any) -> str:
    try:
        return _SHORT.repr(value)[:300]
    except Exception:
        return f"a {type(value).__name__}"


def _described(error: BaseException, code: str) -> str:
    """The exception, and the last line of the model's code that it passed through."""
    number = error.lineno if isinstance(error, SyntaxError) and error.filename == "<answer>" else None
    frame = error.__traceback__
    while frame:
        number = frame.tb_lineno if frame.tb_frame.f_code.co_filename == "<answer>" else number
        frame = frame.tb_next
    message = str(error.msg if isinstance(error, SyntaxError) else error)[:300]
    lines = code.split("\n")
    place = f" at line {number}, `{lines[number - 1].strip()[:150]}`" if number and number <= len(lines) else ""
    return f"{type(error).__name__}{': ' if message else ''}{message}{place}"


def _missing_import(error: BaseException) -> str:
    """The line to add. Told only of a NameError, a small model forgets the import again."""
    name = error.name if isinstance(error, NameError) else None
    if not name:
        return ""
    if name in sys.stdlib_module_names:
        return f" If that is the module, start with `import {name}`."
    homes = (module for module in _USUAL_MODULES if hasattr(importlib.import_module(module), name))
    return next((f" If it is the one in {module}, start with `from {module} import {name}`." for module in homes), "")


def _wrong_type(seen: dict[str, Any]) -> str:
    got, expected = (type(seen.get(side)) for side in ("got", "expected"))
    if got is expected or got not in _SHAPES or expected not in _SHAPES or {got, expected} == {int, float}:
        return ""
    return f" The result must be of type {expected.__name__}, not {got.__name__}."


def _steps(tests: str, names: dict[str, Any], watcher: _Watcher) -> Iterator[tuple[str, bool, Callable[[], Any]]]:
    """Each statement, then each test function and unittest case: its label, whether it tests, and how to run it."""
    body = ast.parse(tests).body
    for node in body:
        label = ast.unparse(node).split("\n")[0]
        program = ast.fix_missing_locations(watcher.visit(ast.Module([node], [])))
        yield label, False, types.FunctionType(compile(program, "<tests>", "exec"), names)
    for node in body:
        found = names.get(getattr(node, "name", ""))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test") and found:
            if len(node.args.args) == len(node.args.defaults):
                yield node.name, True, found
        elif isinstance(node, ast.ClassDef) and isinstance(found, type):
            is_case = hasattr(found, "debug") and hasattr(found, "assertEqual")
            if is_case or node.name.startswith("Test"):
                for name in (name for name in dir(found) if name.startswith("test")):
                    yield name, True, found(name).debug if is_case else getattr(found(), name)


def _run_tests(job: dict[str, Any], names: dict[str, Any], report: Callable[..., None]) -> None:
    watcher = names["__watcher__"] = _Watcher()
    for label, is_test, step in _steps(job["tests"], names, watcher):
        report("running", label[:300])
        watcher.seen, watcher.statement, before = {}, "", watcher.asserts
        try:
            if isinstance(result := step(), types.CoroutineType):
                import asyncio

                asyncio.run(result)
        except BaseException as error:
            described = _described(error, job["code"])
            if isinstance(error, AssertionError) and " at line " not in described and watcher.statement:
                values = ", ".join(f"{name} {_shown(value)}" for name, value in watcher.seen.items())
                details = "; ".join(filter(None, [values, str(error)[:300]]))
                failure = f"`{watcher.statement[:300]}` failed{': ' if details else ''}{details}."
                report("failed", failure + _wrong_type(watcher.seen))
            else:
                report("failed", f"`{label[:300]}` raised {described}.{_missing_import(error)}")
        else:
            if is_test or watcher.asserts > before:
                report("passed")


def _limit(job: dict[str, Any]) -> None:
    with contextlib.suppress(ImportError):
        import resource

        for name, value in job["limits"].items():
            # macOS refuses some limits, and a limit that is already lower stays.
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(getattr(resource, name), (value, value))


def main() -> None:
    job = json.load(sys.stdin)
    channel, pid, dumps, leave = os.fdopen(os.dup(1), "w"), os.getpid(), json.dumps, os._exit
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def report(event: str, text: str = "") -> None:
        if os.getpid() == pid:
            print(f"\n{job['marker']}{dumps([event, text])}", file=channel, flush=True)

    _limit(job)
    report("started")
    module = sys.modules["solution"] = types.ModuleType("solution")
    try:
        exec(compile(job["setup"], "<setup>", "exec"), vars(module))
    except BaseException as error:
        report("broken", _described(error, ""))
        leave(0)
    try:
        exec(compile(job["code"], "<answer>", "exec"), vars(module))
    except BaseException as error:
        described = _described(error, job["code"])
        report("failed", f"Before any test ran, the code raised {described}.{_missing_import(error)}")
    else:
        # A copy, so that the tests' own imports cannot stand in for one that the code forgot.
        _run_tests(job, dict(vars(module)), report)
    report("finished")
    leave(0)


if __name__ == "__main__":
    main()
