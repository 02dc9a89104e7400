"""How the ledger's costs grow with its size. It needs no model.

    python benchmarks/ledger_scale.py [append queue recall teach stream folder start] [--keep FOLDER]

Times are this process's CPU time, so they leave out the wait for the disk. The two sides of a ratio are measured
in alternating rounds, and the median round is shown. The large ledgers take about 2.5 GB; `--keep` saves them
for the next run.
"""

import argparse
import functools
import itertools
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from reflectory import Agent
from reflectory.ledger import Ledger

ROUNDS = 7
ANSWER = "The refund was issued on 3 November and reaches the account within five working days."
ATTEMPT = {"number": 1, "strategy": "first", "output": ANSWER, "score": 1.0, "success": True, "tokens": 180}
RUN = {"outcome": "success", "stop_reason": "accepted", "score": 1.0, "output": ANSWER, "attempts": [ATTEMPT]}


def record(ledger: Ledger, task: str = "Where is the refund for my order?", *, proved: bool = False) -> None:
    fields = {**RUN, "proved": proved}
    ledger.record_run(uuid.uuid4().hex, task=task, name="support", scope=None, summary="✅ success", fields=fields)


def filled(path: Path, tasks: Iterable[str], *, proved: bool = False) -> Ledger:
    if not path.exists():
        print(f"Filling {path.name}", file=sys.stderr)
        draft = path.with_name(f"{uuid.uuid4().hex}{path.suffix}")
        with Ledger(draft) as ledger, ledger.store.transaction():
            for task in tasks:
                record(ledger, task, proved=proved)
        draft.rename(path)
    return Ledger(path)


def plain(home: Path, size: int, suffix: str = ".db") -> Ledger:
    return filled(home / f"runs-{size}{suffix}", (f"Where is the refund for order {n}?" for n in range(size)))


def milliseconds(calls: int, *sides: Callable[[], object]) -> list[float]:
    rounds: list[list[float]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for times, side in zip(rounds, sides, strict=True):
            start = time.process_time()
            for _ in range(calls):
                side()
            times.append(1000 * (time.process_time() - start) / calls)
    return [statistics.median(times) for times in rounds]


def row(what: str, base: float, measured: float, unit: str) -> None:
    ratio = measured / base
    print(f"| {what} | {base:.3g} {unit} | {measured:.3g} {unit} | {ratio:.2f} |", flush=True)


def append(home: Path) -> None:
    sizes, chance = (1_000, 1_000_000), random.Random(0)
    plain(home, sizes[0]).close()
    with tempfile.TemporaryDirectory(dir=home) as scratch:  # A copy, or the small ledger would grow with each run.
        ledgers = [Ledger(shutil.copy(home / f"runs-{sizes[0]}.db", scratch)), plain(home, sizes[1])]
        gets = [
            lambda ledger=ledger, size=size: ledger.get(f"R-{chance.randint(1, size):03d}")
            for ledger, size in zip(ledgers, sizes, strict=True)
        ]
        row("SQLite `get`, 1,000 and 1,000,000 entries", *milliseconds(1_000, *gets), "ms")
        appends = [lambda ledger=ledger: record(ledger) for ledger in ledgers]
        row("SQLite append, 1,000 and 1,000,000 entries", *milliseconds(200, *appends), "ms")
        for ledger in ledgers:
            ledger.close()


def with_a_queue(home: Path, size: int) -> Ledger:
    """In the scope "busy" every other run waits. "rare" has 50 that wait, spread over the ledger, and "quiet" none."""
    path = home / f"queue-{size}.db"
    if not path.exists():
        print(f"Filling {path.name}", file=sys.stderr)
        draft = path.with_name(f"{uuid.uuid4().hex}.db")
        with Ledger(draft) as ledger, ledger.store.transaction():
            for number in range(size):
                scope = "rare" if number % (size // 50) == 0 else ("quiet", "busy")[number % 2]
                fields = RUN | ({"outcome": "failure"} if scope == "rare" or number % 4 == 1 else {})
                told = {"task": f"Where is order {number}?", "name": "support", "summary": "", "fields": fields}
                ledger.record_run(uuid.uuid4().hex, scope=scope, **told)
        draft.rename(path)
    return Ledger(path)


def queue(home: Path) -> None:
    sizes = (1_000, 1_000_000)
    agents = [Agent(executor=str, judge=False, name="support", ledger=with_a_queue(home, size)) for size in sizes]
    pages = {
        "the first page of a busy scope": ("busy", False, 50),
        "a page from its middle": ("busy", True, 50),
        "a scope with 50 runs in all": ("rare", False, 50),
        "a scope in which nothing waits": ("quiet", False, 0),
    }
    for what, (scope, from_the_middle, length) in pages.items():
        sides = [
            functools.partial(agent.review, scope, limit=50, after=f"R-{size // 2}" if from_the_middle else None)
            for agent, size in zip(agents, sizes, strict=True)
        ]
        assert [len(side()) for side in sides] == [length, length]
        row(f"SQLite `review(limit=50)`, 1,000 and 1,000,000 entries: {what}", *milliseconds(200, *sides), "ms")


class Language:
    """Made-up words whose frequencies follow Zipf's law. The fewer they are, the more alike the tasks."""

    def __init__(self, size: int) -> None:
        self.chance = random.Random(size)
        syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
        self.words = self.chance.sample(["".join(each) for each in itertools.product(syllables, repeat=3)], size)
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, size + 1)))

    def draw(self, count: int) -> list[str]:
        return self.chance.choices(self.words, cum_weights=self.weights, k=count)

    def reword(self, task: str) -> str:
        """Ten of a task's fifteen words, and five others."""
        return " ".join(self.chance.sample(task.split(), 10) + self.draw(5))


def recall(home: Path) -> None:
    for vocabulary in (20_000, 2_000):
        language = Language(vocabulary)
        tasks = [" ".join(language.draw(15)) for _ in range(100_000)]
        sides = [
            _Searches(
                filled(home / f"examples-{vocabulary}-{size}.db", tasks[:size], proved=True), tasks[:size], language
            )
            for size in (10_000, 100_000)
        ]
        what = f"SQLite recall, 10,000 and 100,000 examples, {vocabulary:,} words"
        row(what, *milliseconds(60, *sides), "ms")
        small, large = (statistics.mean(side.found) for side in sides)
        print(f"| Planted example among the three recalled | {small:.1%} | {large:.1%} | |", flush=True)


class _Searches:
    def __init__(self, ledger: Ledger, tasks: list[str], language: Language) -> None:
        self.ledger, self.tasks, self.language = ledger, tasks, language
        self.found: list[bool] = []

    def __call__(self) -> None:
        planted = self.language.chance.choice(self.tasks)
        memories = self.ledger.recall(self.language.reword(planted), name="support", scope=None)
        self.found.append(planted in [memory.task for memory in memories])


def teach(home: Path) -> None:
    language = Language(2_000)
    examples = [{"task": " ".join(language.draw(15)), "expected": f"label {n % 77}"} for n in range(10_000)]

    def teaching(size: int, suffix: str | None) -> None:
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            agent = Agent(executor=str, judge=False, ledger=None if suffix is None else Path(scratch, f"runs{suffix}"))
            assert agent.teach(examples[:size]) == size
            agent.ledger.close()

    for store, suffix in (("SQLite", ".db"), ("a folder", ""), ("memory", None)):
        sides = [functools.partial(teaching, size, suffix) for size in (1_000, 10_000)]
        row(f"`teach` into {store}, 1,000 and 10,000 examples", *(ms / 1000 for ms in milliseconds(1, *sides)), "s")
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            for size in (1_000, 10_000):
                (file := Path(scratch, f"{size}.jsonl")).write_text("\n".join(map(json.dumps, examples[:size])))
                rounds.append(seconds("-m", "reflectory", "teach", str(file), "--ledger", f"{file}.db"))
    row("`reflectory teach` into SQLite, the same", *(statistics.median(rounds[side::2]) for side in (0, 1)), "s")


def peak_megabytes(code: str, *arguments: object) -> float:
    """Of a new process. Linux's VmHWM starts afresh there, while getrusage inherits the parent's peak."""
    report = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    script = f"import sys; from reflectory.ledger import Ledger; ledger = Ledger(sys.argv[1]); {code}; {report}"
    return int(subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)])) / 1024


def stream(home: Path) -> None:
    paths = [plain(home, size).location for size in (10_000, 100_000)]
    for what, code in (("listing", "sum(1 for _ in ledger.entries())"), ("export", "ledger.export(sys.argv[2])")):
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            peaks = [peak_megabytes(code, path, Path(scratch, str(n))) for n, path in enumerate(paths)]
        row(f"Peak memory of {what}, 10,000 and 100,000 entries", *peaks, "MB")


def seconds(*arguments: str) -> float:
    """Of a new Python process. Bytecode is cached, as after `pip install`."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(home: Path) -> None:
    commands = [
        ("-c", "import langchain_openai"),
        ("-c", "import reflectory"),
        ("-m", "reflectory", "log", "--ledger", plain(home, 10_000).location),
    ]
    rounds = [[seconds(*command) for command in commands] for _ in range(ROUNDS)]
    base, imported, logged = map(statistics.median, zip(*rounds, strict=True))
    row("`import langchain_openai` and `import reflectory`", base, imported, "s")
    row("`import langchain_openai` and `reflectory log`", base, logged, "s")


def folder(home: Path) -> None:
    print("\n| Runs in a folder | `reflection.json` | Open | First append | Append | `get` | Advises SQLite |")
    print("|---|---|---|---|---|---|---|")
    for size in (100, 1_000, 3_000, 10_000):
        with tempfile.TemporaryDirectory(dir=home) as scratch, warnings.catch_warnings(record=True) as advice:
            warnings.simplefilter("always")
            _measure_folder(plain(Path(scratch), size, "").location, size, advice)


def _measure_folder(location: str, size: int, advice: list[warnings.WarningMessage]) -> None:
    megabytes = Path(location, "reflection.json").stat().st_size / 1e6
    opening, both = milliseconds(1, lambda: Ledger(location), lambda: record(Ledger(location)))
    ledger = Ledger(location)
    appending, getting = milliseconds(3, lambda: record(ledger), lambda: ledger.get("R-001"))
    times = " | ".join(f"{each:.1f} ms" for each in (opening, both - opening, appending, getting))
    print(f"| {size:,} | {megabytes:.1f} MB | {times} | {'yes' if advice else 'no'} |", flush=True)


PARTS = {part.__name__: part for part in (append, queue, recall, teach, stream, start, folder)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the filled ledgers here, and reuse them")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{min(unknown)!r} is not one of: {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        home.mkdir(parents=True, exist_ok=True)
        if options.parts != ["folder"]:
            print("| What | Base | Measured | Ratio |\n|---|---|---|---|")
        for name, part in PARTS.items():
            if name in (options.parts or PARTS):
                part(home)


if __name__ == "__main__":
    main()
