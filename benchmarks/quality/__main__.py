"""Measure accuracy and tokens on any OpenAI-compatible model: python -m benchmarks.quality --help"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from benchmarks.quality import ifeval, mbpp, results, serving, workbench
from benchmarks.quality.arms import ARMS, learning_agent
from benchmarks.quality.peers import PEERS
from benchmarks.quality.relay import Line
from benchmarks.quality.results import Outcome
from benchmarks.quality.running import OutageError, outcomes

_REPLY_CAP = 384
_SIZES = {"mbpp": 100, "ifeval": 60, "workbench": 63}
_ARMS = {
    "mbpp": (*ARMS, "reflectory-learned", *PEERS),
    "ifeval": (*ARMS, "reflectory-learned", *PEERS),
    "workbench": workbench.ARMS,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    folder = serving.folder_of(options)
    try:
        if options.command == "report":
            from benchmarks.quality.report import report

            print(report(folder / "results", options.images))
            return
        if unknown := [arm for arm in options.arms if arm not in _ARMS[options.suite]]:
            parser.error(f"{options.suite} has no arm {unknown[0]!r}. Its arms: {', '.join(_ARMS[options.suite])}.")
        _run(options, folder)
    except OutageError as error:
        parser.exit(1, f"The model server failed ({error}). Finished problems are kept: run this again.\n")
    except FileNotFoundError as error:
        parser.exit(1, f"{error.filename} is missing. docs/benchmarks.md says how to get it.\n")


def _run(options: argparse.Namespace, folder: Path) -> None:
    count = options.n or _SIZES[options.suite]
    with serving.relay_for(options) as relay:
        for arm in options.arms or _ARMS[options.suite]:
            file = folder / "results" / (options.suite + "-tuning" * options.tuning) / f"{arm}.jsonl"
            if options.again:
                file.unlink(missing_ok=True)
            done = results.load(file)
            running = _outcomes(options, arm, count, done, partial(relay.line, _REPLY_CAP))
            left = count - len(done)
            for outcome in track(running, arm, total=max(left, 0), console=Console(stderr=True), transient=True):
                results.save(file, outcome)
            every = results.load(file).values()
            right, tokens = sum(each.right for each in every), sum(each.tokens for each in every)
            print(f"{options.suite} {arm}: {right} of {len(every)} right, {tokens:,} tokens")


def _outcomes(
    options: argparse.Namespace, arm: str, count: int, done: dict[str, Outcome], new_line: Callable[[], Line]
) -> Iterator[Outcome]:
    if options.suite == "workbench":
        parts = workbench.split(folder := options.data / "workbench")
        rows = [row for row in (parts.tuning if options.tuning else parts.reported)[:count] if row["id"] not in done]
        return workbench.outcomes(arm, folder, rows, parts.examples, new_line, options.jobs)
    problems = {"mbpp": mbpp, "ifeval": ifeval}[options.suite].problems(options.data, tuning=options.tuning)[:count]
    if arm == "reflectory-learned":  # Each choice depends on all the runs before it, so it always starts from the top.
        return (each for each in outcomes(learning_agent(), problems, new_line, jobs=1) if each.id not in done)
    return outcomes((ARMS | PEERS)[arm], [each for each in problems if each.id not in done], new_line, options.jobs)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a suite, carrying on from where it stopped")
    run.add_argument("suite", choices=_SIZES)
    run.add_argument("--data", type=Path, required=True, help="the folder with the data sets")
    serving.add_server_options(run)
    run.add_argument("--arms", nargs="+", default=[], help="all of them unless given")
    run.add_argument("--n", type=_positive, help="how many problems")
    run.add_argument("--jobs", type=_positive, default=4, help="problems at a time")
    run.add_argument("--tuning", action="store_true", help="use the problems that are not reported on")
    run.add_argument("--again", action="store_true", help="score these arms afresh; cached replies are still used")
    report = commands.add_parser("report", help="print the tables")
    report.add_argument("--images", type=Path, help="a folder for the plots")
    for command in (run, report):
        serving.add_model_options(command)
    return parser


if __name__ == "__main__":
    main()
