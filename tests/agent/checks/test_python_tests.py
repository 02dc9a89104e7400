import fcntl
import socket

import pytest

from reflectory import checks
from reflectory.ledger.errors import ReflectoryError, UsageError

ADD = "def add(a, b):\n    return a + b"
WRONG = "def add(a, b):\n    return a * b"
TESTS = ["assert add(2, 2) == 4", "assert add(1, 2) == 3"]
MAIN = 'if __name__ == "__main__":\n    '
CASE = "import unittest\nclass T(unittest.TestCase):\n  @classmethod\n"


def plain(tests=TESTS, **options):
    return checks.python_tests(tests, sandbox=False, **options)


@pytest.fixture
def sandboxed(bubblewrap):
    return checks.python_tests


@pytest.fixture(params=["sandboxed", "plain"])
def make(request):
    return plain if request.param == "plain" else request.getfixturevalue("sandboxed")


def test_right_code_passes_and_counts_as_proof(make):
    check = make(TESTS)
    assert check(f"```python\n{ADD}\nprint('noise')\n```").passed
    assert check.proves and check.requirement == "Reply with Python code that defines add."


def test_a_failure_shows_the_assert_with_actual_and_expected_values(make):
    verdict = make(TESTS)(WRONG)
    assert "`assert add(1, 2) == 3` failed: got 2, expected 3." in verdict.feedback
    assert (verdict.passed, verdict.score) == (False, 0.5)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("def add(a, b): return math.fsum([a, b])", "If that is the module, start with `import math`."),
        ("add = partial(sum)", "If it is the one in functools, start with `from functools import partial`."),
        ("def add(a, b): return [a + b]", "expected 4. The result must be of type int, not list."),
        ("def add(a, b): return a + c", "`def add(a, b): return a + c`."),
        ("def add(a, b): return a / b", "got 1.0, expected 4."),
    ],
)
def test_a_forgotten_import_and_a_wrong_type_are_named(code, advice):
    assert plain(TESTS[0])(code).feedback.endswith(f"{advice}\nCorrect the code.")


@pytest.mark.parametrize(
    ("tests", "advice"),
    [
        ("assert 3 == add(1, 2), 'sums'", "expected 3, got 2; sums"),
        ("import math\nassert math.isclose(add(1, 2), 3)", "add(1, 2) is 2"),
        ("for n in (2, 3):\n    assert add(n, n) < 7", "add(n, n) is 9"),
        ("def test_it():\n    assert add(1, 2) == 3", "got 2, expected 3"),
        ("async def test_it():\n    assert add(1, 2) == 3", "got 2, expected 3"),
        ("class TestAdd:\n    def test_it(self):\n        assert add(1, 2) == 3", "got 2, expected 3"),
        ("import unittest\nclass T(unittest.TestCase):\n  def test_it(s): s.assertEqual(add(1, 2), 3)", "2 != 3"),
        (f"{MAIN}assert add(1, 2) == 3", "got 2, expected 3"),
        (f"import sys\ndef main():\n    assert add(1, 2) == 3\n{MAIN}sys.exit(main())", "got 2, expected 3"),
        (f"{MAIN}def test_it():\n        assert add(1, 2) == 3", "got 2, expected 3"),
        ("def test_it():\n    return add(1, 2) == 3", "it returned False"),
        (
            f"{CASE}  def setUpClass(c): c.n = 3\n  def test_it(s): s.assertEqual(add(1, 2), s.n)\n"
            f"{MAIN}unittest.main()",
            "2 != 3",
        ),
        ("class TestA:\n  def setup_method(s, m): s.n = 3\n  def test_it(s): assert add(1, 2) == s.n", "got 2"),
        ("class TestA:\n  def setup_class(c): c.n = 3\n  def test_it(s): assert add(1, 2) == s.n", "got 2"),
        ("class TestA:\n  class TestB:\n    def test_it(s): assert add(1, 2) == 3", "got 2"),
        ("def setup_module():\n  global n\n  n = 3\ndef test_it(): assert add(1, 2) == n", "got 2"),
        (
            f"{CASE}  def setUpClass(c): pass\n  @unittest.skip('')\n  def test_no(s): assert add(0, 0)\n{TESTS[1]}",
            "got 2",
        ),
    ],
)
def test_tests_in_every_usual_form_are_run(tests, advice):
    assert advice in plain(tests)(WRONG).feedback
    assert plain(tests)(ADD).passed


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (f"{ADD}\nimport sys\nsys.exit(0)", "SystemExit"),
        (f"{ADD}\nimport os\nos._exit(0)", "ended before any test ran"),
        ("import os\ndef add(a, b):\n    os._exit(0)", "ended during `assert add(2, 2) == 4`"),
        ("def add(a, b):\n    return a / 0", "ZeroDivisionError: division by zero at line 2, `return a / 0`"),
        ("def add(a, b)\n    return a", "SyntaxError"),
        ("def plus(a, b):\n    return a + b", "name 'add' is not defined"),
        (f"{ADD}\nname = input()", "EOFError"),
        (f"{ADD}\nbig = bytearray(2**32)", "MemoryError"),
        ("I cannot help with that.", "has no code"),
    ],
)
def test_code_that_does_not_finish_the_tests_is_no_pass(code, advice):
    verdict = plain()(code)
    assert not verdict.passed and advice in verdict.feedback


def test_an_endless_loop_ends_at_the_time_limit(make):
    verdict = make(TESTS, seconds=4)("import time\ndef add(a, b):\n    time.sleep(600)")
    assert "still running after 4 s, during `assert add(2, 2) == 4`" in verdict.feedback


def test_an_import_in_the_tests_does_not_mend_the_code():
    code = "def root(x):\n    return math.sqrt(x)"
    assert "NameError" in plain("import math\nassert root(4) == 2")(code).feedback
    assert plain("assert root(4) == 2", setup=["import math"])(code).passed


def test_a_child_that_sleeps_is_ended_with_its_parent(tmp_path):
    lock = tmp_path / "lock"
    holds = f"import fcntl, os, time\nf = open({str(lock)!r}, 'w')\nfcntl.flock(f, fcntl.LOCK_EX)"
    assert plain()(f"{holds}\nif not os.fork():\n    time.sleep(3600)\n{ADD}").passed
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Granted only once the child, which shares the lock, is gone.


def test_the_sandbox_hides_files_environment_and_network(sandboxed, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_SECRET", "x")
    (tmp_path / "mine").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        tests = [
            f"assert not os.path.exists({str(tmp_path / 'mine')!r})",
            "assert 'SOME_SECRET' not in os.environ",
            "assert not os.access(os.path.dirname(os.__file__), os.W_OK)",
            f"assert socket.socket().connect_ex({server.getsockname()!r}) != 0",
            "assert open('scratch', 'w').write('x')",
        ]
        assert sandboxed(tests)("import os, socket").feedback == ""


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not on PATH"),
        ("echo denied >&2; exit 1", "denied"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "did not hide"),
    ],
)
def test_without_a_working_sandbox_the_check_cannot_be_made(tmp_path, monkeypatch, script, cause):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=f"{cause}.*sandbox=False"):
        checks.python_tests(TESTS)


def test_a_python_that_cannot_start_is_not_blamed_on_the_answer(tmp_path, monkeypatch):
    (tmp_path / "python").write_text("#!/bin/sh\necho no libpython >&2\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(ReflectoryError, match="could not start Python: no libpython"):
        plain()(ADD)


@pytest.mark.parametrize("tests", ["", [], "add(1, 2) == 3", "tests.py", "assert (", "def test_a(tmp_path): 1", None])
def test_tests_that_could_prove_nothing_are_refused(tests):
    with pytest.raises(UsageError):
        plain(tests)


@pytest.mark.parametrize(
    "skipped",
    [
        "add(0, 1) == 1",
        "def test_it():\n    add(0, 1) == 1, 'sums'",
        "assert (add(0, 1) == 1, 'sums')",
        "def check(candidate):\n    assert candidate(0, 1) == 1",
        "def test_it():\n    assert add(0, 1) == 1\ndef test_it():\n    pass",
        "def test_it():\n    yield\n    assert add(0, 1) == 1",
        "class Sums:\n    def test_it(self):\n        assert add(0, 1) == 1",
    ],
)
def test_a_test_that_would_be_skipped_proves_nothing(skipped):
    with pytest.raises(ReflectoryError, match=r"cannot fail|No assert of|generator"):
        plain([TESTS[0], skipped])(WRONG)


def test_faults_of_the_tests_are_not_blamed_on_the_answer():
    with pytest.raises(ReflectoryError, match="No assert"):
        plain("def never_called():\n    assert add(1, 2) == 3")(ADD)
    with pytest.raises(ReflectoryError, match="setup"):
        plain(setup="1 / 0")(ADD)


def test_tests_load_from_a_file_saved_on_windows(tmp_path):
    (tmp_path / "t.py").write_bytes(b"\xef\xbb\xbffrom solution import add\r\nassert add(1, 2) == 3\r\n")
    assert plain(tmp_path / "t.py")(ADD).passed


@pytest.mark.parametrize(
    "answer",
    [
        ADD,
        f"Here it is:\n\n{ADD}\n\nThis adds them.",
        f"代码如下：\n{ADD}\n这样就行了。",
        f"Sure: ```python\n{ADD}```",
        f"```py\n{ADD}",
        f"~~~python\r\n{ADD}\r\n~~~",
        f"```bash\npip install x\n```\n```\n{ADD}\n```\nUse:\n```python\nadd(int(input()), 1)\n```",
        "1. Write:\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
        {"why": "Simple.", "code": ADD},
    ],
)
def test_code_is_found_in_fences_and_in_prose(answer):
    assert checks.extract_code(answer) == ADD


def test_imports_in_an_earlier_block_belong_to_the_code():
    assert checks.extract_code(f"```python\nimport os\n```\nthen\n```python\n{ADD}\n```") == f"import os\n\n{ADD}"
