import json

import pytest
from mock_server import MockServer, error

from benchmarks.quality import results
from benchmarks.quality.__main__ import main
from benchmarks.quality.replies import Meter, Replies

QUIET = {"key": 1, "prompt": "Greet me.", "instruction_id_list": ["change_case:english_lowercase"], "kwargs": [{}]}


@pytest.fixture
def bench(tmp_path):
    """Runs a suite on the files in `tmp_path`, and gives the outcomes of its first arm."""
    (tmp_path / "ifeval.jsonl").write_text(json.dumps(QUIET))

    def bench(server, suite, *arms_and_options):
        where = ["--data", str(tmp_path), "--cache", str(tmp_path), "--base-url", server.url, "--model", "m"]
        main(["run", suite, *where, "--arms", *arms_and_options])
        return list(results.load(tmp_path / "m" / "results" / suite / f"{arms_and_options[0]}.jsonl").values())

    return bench


def test_arms_share_a_reply_and_each_pays_for_it(bench):
    with MockServer(["HELLO", "hello"]) as server:
        (first,), (looped,) = bench(server, "ifeval", "one-attempt"), bench(server, "ifeval", "loop")
    assert (first.right, first.calls, first.tokens) == (False, 1, 25)
    assert (looped.right, looped.calls, looped.tokens) == (True, 2, 50)
    assert len(server.requests) == 2


def test_a_second_sample_is_a_new_draw_and_the_same_for_every_arm(tmp_path):
    with MockServer(["one", "two"]) as server:
        replies, request = Replies(server.url, "key", tmp_path), {"messages": [], "temperature": 1}
        for meter in (Meter(10), Meter(10)):
            drawn = [replies.fetch(request, meter)["choices"][0]["message"]["content"] for _ in range(2)]
            assert drawn == ["one", "two"]


def test_an_outage_is_not_scored_and_the_next_run_carries_on(bench):
    with MockServer(["HELLO", error(503, "down"), "hello"]) as server:
        with pytest.raises(SystemExit, match="1"):
            bench(server, "ifeval", "loop")
        assert [(each.right, each.calls) for each in bench(server, "ifeval", "loop")] == [(True, 2)]


@pytest.mark.usefixtures("bubblewrap")
def test_hidden_asserts_decide_and_reach_no_prompt(bench, tmp_path):
    tests = ["assert double(2) == 4", "assert double(50) == 100"]
    row = {"task_id": 11, "prompt": "Double a number.", "test_list": tests, "test_imports": []}
    (tmp_path / "mbpp.jsonl").write_text(json.dumps(row))
    with MockServer(["def double(n): return n", "def double(n): return n * n"]) as server:
        (outcome,) = bench(server, "mbpp", "reflectory")
    assert (outcome.right, outcome.calls, outcome.error) == (False, 2, "")
    assert "double(50)" not in "".join(server.prompts)


def test_the_report_compares_arms_on_the_problems_that_both_ran(tmp_path, capsys):
    folder = tmp_path / "m" / "results" / "mbpp"
    for number in range(4):
        results.save(folder / "reflectory.jsonl", results.Outcome(str(number), number < 2, 100, 1))
    for number in range(2):
        results.save(folder / "loop.jsonl", results.Outcome(str(number), number < 1, 400, 3))
    with (folder / "loop.jsonl").open("a") as file:
        file.write('\n{"id": "cut sho')
    main(["report", "--model", "m", "--cache", str(tmp_path)])
    assert "| `loop` | 2 | 50% (9 to 91) | 400 | 3.00 | +50 (-40 to +90) | 0.25 |" in capsys.readouterr().out
