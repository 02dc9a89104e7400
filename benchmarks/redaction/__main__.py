"""How many secrets the redaction removes, and how many harmless texts it changes.

python -m benchmarks.redaction [--held-out] [--show]
"""

import argparse
from collections.abc import Callable

from benchmarks.redaction.samples import Sample, samples
from reflectory.ledger.redaction import redact

_PIECE = 6


def leaks(sample: Sample, remove: Callable[[str], str] = redact) -> bool:
    """Whether any six characters in a row of the secret are left, other than those that its text has elsewhere."""
    left, around = remove(sample.text), sample.text.replace(sample.secret, " ")
    pieces = (sample.secret[start : start + _PIECE] for start in range(max(1, len(sample.secret) - _PIECE + 1)))
    return any(piece in left and piece not in around for piece in pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--held-out", action="store_true", help="score the half that the rules were not tuned on")
    parser.add_argument("--show", action="store_true", help="print the mistakes")
    parser.add_argument("--seed", type=int, default=0, help="draw other values into the same texts")
    options = parser.parse_args()
    secrets, harmless = (
        [each for each in samples(name, options.seed) if each.held_out == options.held_out]
        for name in ("secrets", "harmless")
    )
    left = [each for each in secrets if leaks(each)]
    changed = [each for each in harmless if redact(each.text) != each.text]
    print(f"Secrets removed: {len(secrets) - len(left)} of {len(secrets)} ({1 - len(left) / len(secrets):.1%})")
    print(f"Harmless texts changed: {len(changed)} of {len(harmless)} ({len(changed) / len(harmless):.1%})")
    for each in (*left, *changed) if options.show else ():
        print(repr(redact(each.text)))


if __name__ == "__main__":
    main()
