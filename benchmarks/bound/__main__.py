"""Measure the error bound and the ledger's own answers: python -m benchmarks.bound --help"""

import argparse
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.bound import (
    accuracy,
    arithmetic,
    calls,
    choices,
    documents,
    products,
    questions,
    receipts,
    refunds,
    situations,
    sources,
    speed,
    stream,
    support,
)
from benchmarks.bound.messages import halves
from benchmarks.quality import serving

PARTS = (
    "situations",
    "stream",
    "accuracy",
    "sources",
    "change",
    "choices",
    "speed",
    "gsm8k",
    "calls",
    "refunds",
    "weighing",
    "products",
    "receipts",
    "documents",
    "fields",
    "ragtruth",
    "long-sources",
    "hotpotqa",
)
_REPLY_CAP = 384


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bound", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS, help="only gsm8k, receipts and hotpotqa call a model")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder with the data sets")
    parser.add_argument("--tuning", action="store_true", help="use only the data that was tuned on")
    parser.add_argument("--seeds", type=int, default=3, help="how many shuffles")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--arms", nargs="+", choices=stream.ARMS, default=stream.ARMS)
    parser.add_argument("--taught", nargs="+", type=int, default=accuracy.SIZES, help="how many examples")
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
    seeds = list(range(options.first_seed, options.first_seed + options.seeds))
    if part == "sources":
        yield from sources.report(seeds)
    elif part == "change":
        yield from sources.report_of_a_change(seeds)
    elif part == "choices":
        yield from choices.report(options.data, seeds)
    elif part == "calls":
        yield from calls.report(options.data, seeds, tuning=options.tuning)
    elif part == "refunds":
        yield from refunds.report(seeds)
    elif part == "weighing":
        with tempfile.TemporaryDirectory() as folder:
            yield from refunds.report_of_speed((1_000, 100_000), lambda size: f"{folder}/{size}.db")
    elif part == "products":
        yield from products.report(options.data, seeds, tuning=options.tuning)
    elif part == "documents":
        yield from documents.report(seeds)
    elif part == "fields":
        yield from documents.report_of_speed()
    elif part == "receipts":
        with serving.relay_for(options) as relay:
            yield from receipts.report(options.data, partial(relay.line, _REPLY_CAP), tuning=options.tuning)
    elif part == "ragtruth":
        yield from support.report(options.data, seeds, tuning=options.tuning)
    elif part == "long-sources":
        yield from support.report_of_speed(options.data)
    elif part == "hotpotqa":
        with serving.relay_for(options) as relay:
            yield from questions.report(options.data, partial(relay.line, _REPLY_CAP), tuning=options.tuning)
    elif part == "gsm8k":
        with serving.relay_for(options) as relay:
            yield from arithmetic.report(options.data, partial(relay.line, _REPLY_CAP))
    else:
        yield from _on_messages(part, options, seeds)


def _on_messages(part: str, options: argparse.Namespace, seeds: list[int]) -> Iterator[str]:
    messages, examples = halves(options.data)
    if options.tuning:
        messages, examples = examples, examples[accuracy.ANSWERED :]
    if part == "stream":
        return stream.report(messages, seeds, options.arms)
    if part == "situations":
        return situations.report(messages, examples, seeds, options.arms)
    if part == "accuracy":
        return accuracy.report(messages, examples, options.taught)
    return speed.report(messages, examples, options.cache.expanduser() / "taught")


if __name__ == "__main__":
    main()
