"""Checks of the training options, and what "auto" stands for."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from pylod._support.checks import check_count, check_non_negative
from pylod.belief.learning.cases import VisibleCases

FEWEST_AUTO_EPOCHS = 10
MAX_WEIGHTS = 2**27
MAX_BATCH_CELLS = 2**27  # rows of a batch, with their samples, times the units of all layers


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_iterations(max_iter: Any) -> int:
    return (
        5000 if is_auto(max_iter) else check_count("max_iter, unless 'auto',", max_iter, 1, 10**7)
    )


def check_epochs(max_iter: Any, rows: VisibleCases, batch_size: int, n_visible: int) -> int:
    if not is_auto(max_iter):
        return check_iterations(max_iter)
    # Few rows need many passes, unless the table is so wide that it would be memorised.
    n_updates = min(5000, 100 * rows.per_epoch / max(n_visible, 1))
    return max(FEWEST_AUTO_EPOCHS, round(n_updates / rows.n_batches(batch_size)))


def check_rate(learning_rate: Any, n_units: int, adaptive: bool) -> float:
    if not is_auto(learning_rate):
        return check_non_negative("learning_rate, unless 'auto',", learning_rate)
    return 0.1 / math.sqrt(max(n_units, 1)) if adaptive else 0.1


def check_net_size(sizes: list[int]) -> None:
    padded = [max(size, 64) for size in sizes]  # as the kernel holds them
    if sum(below * above for below, above in pairwise(padded)) > MAX_WEIGHTS:
        raise ValueError(f"layers of {sizes} units need over {MAX_WEIGHTS:,} weights, the limit")
