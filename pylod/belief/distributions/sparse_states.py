"""Sparse rows as the states of a binary layer, which are written out only a block at a time."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pylod.belief.distributions.units import States
from pylod.data.sparse import SparseRows


@dataclass(frozen=True, eq=False)
class SparseStates:
    """It stands in for `States` wherever those are read in blocks."""

    matrix: Any  # CSR, of ones
    dtype: ClassVar = np.dtype(np.uint8)

    @classmethod
    def of(cls, rows: SparseRows) -> Self:
        matrix = rows.matrix
        for at in np.flatnonzero(matrix.data != 1)[:1]:
            # X > 0 would turn a gap into 0.
            remedy = "X.toarray()" if np.isnan(matrix.data).any() else "X > 0, or X.toarray()"
            raise ValueError(
                f"column {matrix.indices[at]} holds {matrix.data[at]}, but a belief net takes "
                f"sparse rows of 0 and 1 only: pass {remedy}"
            )
        entries = np.ones(matrix.nnz, np.uint8), matrix.indices, matrix.indptr
        return cls(type(matrix)(entries, matrix.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[Any]) -> States:
        return self.matrix[rows].toarray()

    def __array__(self, *arguments: Any, **options: Any) -> States:
        raise TypeError("this needs every cell of X at once, and X is sparse: pass X.toarray()")


def rows_of(cells: Any, is_kept: NDArray[np.bool_]) -> Any:
    """Sparse ones stay sparse."""
    return (
        SparseStates(cells.matrix[is_kept]) if isinstance(cells, SparseStates) else cells[is_kept]
    )
