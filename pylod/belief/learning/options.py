"""Checks of the training options, and what "auto" stands for."""

import math
from itertools import pairwise
from typing import Any

from pylod._support.checks import check_count, check_non_negative, is_auto
from pylod.belief.learning.cases import VisibleCases

FEWEST_AUTO_EPOCHS = 10
MOST_AUTO_UPDATES = 10_000
UPDATES_FOR_SMALL_TABLES = 5000  # A table is small if `safe_updates` sets no limit for it.
# An epoch of "auto" has this many batches, and so goes through a short table several times.
_AUTO_BATCHES = 50
_FEWEST_TO_HOLD_OUT = 30  # distinct rows
MAX_WEIGHTS = 2**27
MAX_BATCH_CELLS = 2**27  # rows of a batch, with their samples, times the units of all layers


def check_iterations(max_iter: Any) -> int:
    return (
        5000 if is_auto(max_iter) else check_count("max_iter, unless 'auto',", max_iter, 1, 10**7)
    )


def check_epochs(
    max_iter: Any, rows: VisibleCases, batch_size: int, n_visible: int
) -> tuple[int, int | None]:
    """The number of epochs and, for "auto", the rows of each, whatever the scale of the weights."""
    if not is_auto(max_iter):
        return check_iterations(max_iter), None
    n_safe = safe_updates(rows, n_visible)
    n_updates = MOST_AUTO_UPDATES if n_safe < math.inf else UPDATES_FOR_SMALL_TABLES
    fewest_batches = math.ceil(min(_AUTO_BATCHES, n_safe / 2))
    n_rows = max(len(rows.states), fewest_batches * batch_size)
    return max(FEWEST_AUTO_EPOCHS, n_updates // math.ceil(n_rows / batch_size)), n_rows


def safe_updates(rows: VisibleCases, n_visible: int) -> float:
    """How many updates a net can take before it may begin to memorise these rows.

    A table that lists a good part of all the possible rows is a whole distribution, and so is a
    handful of patterns: there is nothing else to learn from them.
    """
    if len(rows.states) < _FEWEST_TO_HOLD_OUT or 16 * len(rows.states) > 2**n_visible:
        return math.inf
    return 100 * float(rows.in_units_of_a_row().weights.sum()) / n_visible


def check_rate(learning_rate: Any, n_units: int, adaptive: bool) -> float:
    if not is_auto(learning_rate):
        return check_non_negative("learning_rate, unless 'auto',", learning_rate)
    return 0.1 / math.sqrt(max(n_units, 1)) if adaptive else 0.1


def check_net_size(sizes: list[int]) -> None:
    padded = [max(size, 64) for size in sizes]  # as the kernel holds them
    if sum(below * above for below, above in pairwise(padded)) > MAX_WEIGHTS:
        raise ValueError(f"layers of {sizes} units need over {MAX_WEIGHTS:,} weights, the limit")
