import numpy as np
from numpy.typing import NDArray

from pylod._kernels.shapes import Shape

_Floats = NDArray[np.float64]

class Objective:
    def __init__(
        self,
        shape: Shape,
        codes: NDArray[np.int16],
        shares: _Floats,
        lod_shares: _Floats,
        *,
        lod_weight: float,
        gap_weight: float,
        n_threads: int | None = None,
    ) -> None: ...
    def evaluate(self, logs: _Floats) -> tuple[tuple[float, float, float, float], _Floats]: ...
