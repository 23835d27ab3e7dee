"""Flags that several commands share, and converters that check their values."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Flags: TypeAlias = argparse._ActionsContainer  # a parser, or a group of its flags

_MAX_WORKERS = 1024
_LONGEST_LIST = 1000


def whole_number(lowest: int = 1, highest: int = 10**9) -> Callable[[str], int]:
    def convert(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            number = lowest - 1
        if not lowest <= number <= highest:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {lowest} to {highest}, got {text!r}"
            )
        return number

    return convert


def real_number(*, may_be_zero: bool) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not (0 < number < math.inf or (may_be_zero and number == 0)):
            expected = "a number of at least 0" if may_be_zero else "a positive number"
            raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}")
        return number

    return convert


def number_list(text: str) -> list[int]:
    """Positive numbers written as "3", "1-6" or "2,4-6", in rising order."""
    numbers: set[int] = set()
    for part in text.replace("–", "-").split(","):
        first, dash, last = part.partition("-")
        try:
            span = range(int(first), int(last if dash else first) + 1)
        except ValueError:
            span = range(0)
        if not 0 < span.start < span.stop <= span.start + _LONGEST_LIST:
            raise argparse.ArgumentTypeError(
                f"expected positive numbers such as 3, 1-6 or 2,4,8, got {text!r}"
            )
        numbers.update(span)
    return sorted(numbers)


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected a path, got an empty string")
    return Path(text).expanduser()


def add_seed(flags: Flags) -> None:
    flags.add_argument(
        "--seed",
        type=whole_number(0, 2**64 - 1),
        default=0,
        metavar="N",
        help="the same seed gives the same result (default: %(default)s)",
    )


def add_threads(flags: Flags) -> None:
    flags.add_argument(
        "--threads",
        type=whole_number(1, _MAX_WORKERS),
        metavar="N",
        help="threads of each fit; the result does not depend on it (default: every usable core)",
    )


def add_jobs(flags: Flags) -> None:
    flags.add_argument(
        "--jobs",
        type=whole_number(1, _MAX_WORKERS),
        metavar="N",
        help="fits to run side by side; the result does not depend on it",
    )


def add_out(flags: Flags, help: str, metavar: str = "FOLDER") -> None:
    flags.add_argument("--out", type=path, metavar=metavar, help=help)
    flags.add_argument(
        "--overwrite", action="store_true", help="let --out replace files that are your own work"
    )


def add_json(flags: Flags) -> None:
    flags.add_argument(
        "--json", action="store_true", help="print the result as one JSON object, for programs"
    )


def shows_progress() -> bool:
    """Progress goes to standard error, and only when a person is watching it."""
    return sys.stderr is not None and sys.stderr.isatty()
