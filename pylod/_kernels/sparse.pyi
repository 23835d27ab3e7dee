import numpy as np
from numpy.typing import ArrayLike, NDArray

from pylod._kernels.shapes import Shape

_Floats = NDArray[np.float64]

class Entries:
    def __init__(
        self,
        n_slots: int,
        spans: NDArray[np.int64],
        slots: NDArray[np.int32],
        amounts: NDArray[np.float32] | None = None,
    ) -> None: ...
    def sum_by_pattern(self, values: _Floats) -> _Floats: ...
    def sum_amounts(self) -> _Floats: ...
    def sum_by_slot(self, weights: _Floats) -> _Floats: ...

class ModelEntries:
    def __init__(
        self,
        shape: Shape,
        entries: Entries,
        n_levels: ArrayLike,
        usual: ArrayLike,
        has_gap_slot: ArrayLike,
    ) -> None: ...
    def posterior(
        self, parameters: _Floats, *, keep: bool, n_threads: int | None = None
    ) -> tuple[_Floats, _Floats]: ...
