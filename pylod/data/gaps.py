"""What `impute` and `answer_probabilities` ask of a generative model that is no label model."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pylod._support.types import Codes, Floats
from pylod.data.levels import Levels


class FillsGaps(Protocol):
    """A fitted model provides `_levels` and these three methods; it need not inherit them.

    The last two get blocks of the rows that the first gave, each row with at least one gap, and
    must not change them. A result that is not exact comes with a warning.
    """

    @property
    def _levels(self) -> Levels: ...

    def _encode_with_gaps(self, X: Any) -> NDArray[Any]:
        """Shape (rows of X, the model's columns): codes with MISSING, or floats with NaN."""

    def _gap_probabilities(self, rows: NDArray[Any]) -> list[Floats]:
        """For each column, p(level | the row's answers) of shape (rows, levels).

        Only the entries of gaps are read.
        """

    def _draw_gaps(self, rows: NDArray[Any], rng: np.random.Generator) -> Codes:
        """Codes with the shape of `rows`: one joint draw of each row's gaps, given its answers.

        Only the entries of gaps are read.
        """
