"""A number that comes with its error."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """An estimated value, its standard error, and an interval from `low` to `high`."""

    value: float
    stderr: float
    low: float
    high: float
