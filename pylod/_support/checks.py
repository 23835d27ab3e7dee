"""Checks of the arguments that many functions share."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pylod._support.types import Floats, Seed

# A row with less than this share of the total weight would underflow the kernels' counts.
NEGLIGIBLE_SHARE = 1e-290


def check_count(name: str, value: Any, lowest: int = 1, highest: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < lowest:
        raise ValueError(f"{name} must be a whole number of at least {lowest}, got {value!r}")
    if int(value) > highest:
        raise ValueError(f"{name} is {int(value):,}, and the limit is {highest:,}")
    return int(value)


def check_non_negative(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_weights(
    sample_weight: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> Floats | None:
    """The weights, checked: finite, not negative and not all zero. Negligible ones become 0."""
    if sample_weight is None:
        return None
    weights = _as_floats(name, sample_weight)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {n_rows} rows")
    _check_entries(name, weights)
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise ValueError(f"every {name.removesuffix('s')} is zero: at least one row must count")
    if total == math.inf:
        raise ValueError(f"{name} is too large: its sum overflows")
    least = float(total) * NEGLIGIBLE_SHARE
    return weights if weights.min() >= least else np.where(weights < least, 0.0, weights)


def check_numbers(name: str, values: ArrayLike, ndim: int) -> Floats:
    table = _as_floats(name, values)
    if table.ndim != ndim or table.size == 0:
        raise ValueError(f"{name} must be a non-empty {ndim}-D array, got shape {table.shape}")
    return table


def check_distributions(name: str, values: ArrayLike, ndim: int, atol: float = 1e-6) -> Floats:
    """A renormalised copy of an array whose last axis holds probability distributions."""
    table = check_numbers(name, values, ndim)
    _check_entries(name, table)
    totals = table.sum(axis=-1, keepdims=True)
    is_wrong = np.abs(totals - 1) > atol
    if is_wrong.any():
        wrong = np.argwhere(is_wrong)
        where = f"row {', '.join(map(str, wrong[0, :-1]))} of " if ndim > 1 else ""
        raise ValueError(f"{where}{name} sums to {totals[tuple(wrong[0])]:.8g}, not to 1")
    return table / totals


def as_generator(random_state: Seed) -> np.random.Generator:
    """A generator that never touches NumPy's global state; None draws fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_count("random_state", random_state, 0, 2**128)
    return np.random.default_rng(random_state)


def _as_floats(name: str, values: ArrayLike) -> Floats:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them, or leave them out")
    try:
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None


def _check_entries(name: str, values: Floats) -> None:
    if values.min() >= 0 and values.max() < math.inf:
        return
    at = np.argwhere(~np.isfinite(values) | (values < 0))[0]
    raise ValueError(
        f"{name}[{', '.join(map(str, at))}] is {values[tuple(at)]}; "
        "it must be finite and not negative"
    )
