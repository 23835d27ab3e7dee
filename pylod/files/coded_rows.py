"""A file's rows as arrays of numbers, which can be joined and merged into patterns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pylod._support.types import Codes, Floats
from pylod.data.cases import as_words, distinct_rows


@dataclass(frozen=True)
class CodedRows:
    """Rows, or patterns that each stand for `n_rows` rows."""

    codes: Codes  # of spellings or, once the columns are settled, of levels
    values: Floats  # of the columns that are read as numbers
    weights: Floats
    n_rows: Floats
    texts: pd.DataFrame | None = None  # the IDs, sequences and times, by position in the file

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        texts = [part.texts for part in parts if part.texts is not None]
        return cls(
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.n_rows for part in parts]),
            pd.concat(texts, ignore_index=True) if texts else None,
        )

    def collapsed(self) -> Self:
        """Each distinct row once, with its total weight and without its texts."""
        n_coded = self.codes.shape[1]
        words, pattern_of_row = distinct_rows(as_words(self.codes, self.values))
        values = np.ascontiguousarray(words[:, n_coded:]).view(np.float64)
        weights, n_rows = (
            np.bincount(pattern_of_row, each).astype(np.float64)
            for each in (self.weights, self.n_rows)
        )
        return type(self)(words[:, :n_coded], values, weights, n_rows)


def as_matrix(columns: Sequence[Any], n_rows: int, dtype: Any = np.int16) -> Any:
    """The columns side by side. There may be none."""
    return np.column_stack(columns) if columns else np.empty((n_rows, 0), dtype)
