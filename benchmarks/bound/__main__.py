"""Measure the error bound and the ledger's own answers: python -m benchmarks.bound --help"""

import argparse
import logging
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.bound import accuracy, arithmetic, simulation, speed, stream
from benchmarks.bound.messages import halves
from benchmarks.quality import serving

PARTS = ("stream", "drift", "accuracy", "simulation", "speed", "five", "model-time", "gsm8k")
_REPLY_CAP = 384


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bound", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS, help="the last three call a model")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder with banking77.csv and gsm8k.jsonl")
    parser.add_argument("--tuning", action="store_true", help="use the half and the seeds that are not reported on")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="the shuffles of the stream")
    parser.add_argument("--thresholds", nargs="*", type=float, default=[stream.THRESHOLD], help="of the regression")
    parser.add_argument("--taught", nargs="+", type=int, default=accuracy.SIZES, help="how many examples")
    parser.add_argument("--simulations", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=4, help="model calls at a time")
    serving.add_model_options(parser)
    serving.add_server_options(parser)
    options = parser.parse_args(arguments)
    logging.getLogger("reflectory").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The number of unique classes")  # The regression's first fits.
    try:
        for part in options.parts:
            # The speed is measured as a user would have it. For the rest, idle threads only slow a small machine.
            with threadpool_limits(None if part == "speed" else 1):
                for line in _lines(part, options):
                    print(f"{part}: {line}", flush=True)
    except FileNotFoundError as error:
        parser.exit(1, f"{error.filename} is missing. docs/benchmarks.md says how to get it.\n")
    except ConnectionError as error:
        parser.exit(1, f"The model server failed ({error}). Its replies so far are kept: run this again.\n")


def _lines(part: str, options: argparse.Namespace) -> Iterator[str]:
    if part == "simulation":
        yield from simulation.report(options.simulations, first_seed=1_000_000 * options.tuning)
        return
    if part == "gsm8k":
        with serving.relay_for(options) as relay:
            yield from arithmetic.report(options.data, partial(relay.line, _REPLY_CAP), options.jobs)
        return
    messages, examples = halves(options.data)
    if options.tuning:
        messages, examples = examples, examples[accuracy.ANSWERED :]
    if part in ("stream", "drift"):
        yield from stream.report(messages, options.seeds, options.thresholds, drifting=part == "drift")
    elif part == "accuracy":
        yield from accuracy.report(messages, examples, options.taught)
    elif part == "speed":
        yield from speed.report(messages, examples, options.cache.expanduser() / "taught")
    else:
        with serving.relay_for(options) as relay:
            new_line = partial(relay.line, _REPLY_CAP)
            if part == "five":
                yield from accuracy.with_a_model(messages, examples, options.taught, new_line, options.jobs)
            else:
                yield from speed.of_a_model(messages, examples, new_line())


if __name__ == "__main__":
    main()
