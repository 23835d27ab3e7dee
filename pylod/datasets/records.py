"""The form in which data sets are returned."""

from dataclasses import dataclass
from typing import Any

from pylod._support.types import Floats


@dataclass(frozen=True, eq=False)
class Dataset:
    """Distinct rows `X`, and in `sample_weight` how often each occurs."""

    X: Any
    sample_weight: Floats
