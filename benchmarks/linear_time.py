"""Whether the parsers, the text checks and the redaction take time in step with the length of an awkward text.

python benchmarks/linear_time.py [CHARACTERS]

Each reads runs of one awkward piece, at a quarter of the size and at all of it. Linear time gives a ratio near 4, and
quadratic time one near 16. A row shows the reader's slowest piece, and its worst ratio of times over 0.05 s.
"""

import contextlib
import sys
import time
from collections.abc import Callable

from pydantic import TypeAdapter

from reflectory import checks
from reflectory.ledger.redaction import redact
from reflectory.nodes.llm.parsing import typed, without_echoes

PIECES = [
    *(
        " ",
        "\n",
        ".",
        "1",
        "a",
        "`",
        "[",
        "[1] ",
        "{'a':1} ",
        '"a. ',
        "A. ",
        "1,",
        "*a ",
        "<a ",
        "&",
        "- a\n",
        "> ",
        "a\n\n",
    ),
    *("```a\n", "<feedback>", "SELECT 1; Done.\n", "def f():\n", "password=", "key=", "_eyJ", "://a:", "curl ", "字。"),
]
NUMBERS = TypeAdapter(list[int])
READERS: dict[str, Callable[[str], object]] = {
    "output=": lambda text: typed(text, NUMBERS),
    "copied tags": lambda text: without_echoes(text, ["feedback"]),
    "redaction": redact,
    "extract_code": checks.extract_code,
    "extract_sql": checks.extract_sql,
    **{each.name: each for each in (checks.words(1), checks.sentences(1), checks.paragraphs(1), checks.bullets(1))},
    **{each.name: each for each in (checks.excludes("b 6"), checks.sections("A"), checks.citations, checks.is_json)},
}
MEASURABLE = 0.05


def seconds(read: Callable[[str], object], piece: str, size: int) -> float:
    text, began = piece * (size // len(piece)) + "x", time.process_time()
    with contextlib.suppress(ValueError):
        read(text)
    return time.process_time() - began


def main(size: int) -> None:
    print("| Reader | Slowest piece | Seconds | Worst ratio | Its piece |\n|---|---|---|---|---|")
    for name, read in READERS.items():
        for piece in PIECES:
            seconds(read, piece, 100)  # Imports are not counted.
        times = {piece: (seconds(read, piece, size // 4), seconds(read, piece, size)) for piece in PIECES}
        slowest = max(times, key=lambda piece: times[piece][1])
        ratio, worst = max(((b / a, piece) for piece, (a, b) in times.items() if b > MEASURABLE), default=(0, ""))
        print(f"| {name} | `{slowest!r}` | {times[slowest][1]:.2f} | {ratio:.1f} | `{worst!r}` |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
