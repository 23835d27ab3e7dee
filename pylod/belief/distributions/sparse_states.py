"""Sparse rows as the states of a layer, which are written out only a block at a time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pylod.belief.distributions.units import States
from pylod.data.sparse import SparseCells


@dataclass(frozen=True, eq=False)
class SparseStates:
    """Sparse rows that stand in for `States` wherever those are read in blocks.

    Each slot of the sparse cells is a unit.
    """

    cells: SparseCells
    dtype: ClassVar = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.cells.slots.widths.sum())

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | NDArray[Any]) -> States:
        begins, ends = self.cells.spans[rows].T
        sizes = ends - begins
        entries = np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes)
        states = np.zeros((len(sizes), self.shape[1]), np.uint8)
        states[np.arange(len(sizes)).repeat(sizes), self.cells.slot_of_entry[entries]] = 1
        return states

    def __array__(self, *arguments: Any, **options: Any) -> States:
        raise TypeError("this needs every cell of X at once, and X is sparse: pass X.toarray()")


def kept_rows(states: Any, is_kept: NDArray[np.bool_]) -> Any:
    """The rows where `is_kept` is true, which stay sparse if `states` is sparse."""
    is_sparse = isinstance(states, SparseStates)
    return SparseStates(states.cells[is_kept]) if is_sparse else states[is_kept]
