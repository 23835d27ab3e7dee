from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Tallies: TypeAlias = tuple[_Floats, _Floats, _Floats]

EDGE: float
MAX_ENUMERATED: int

class Problem:
    def __init__(
        self, priors: _Floats, activations: _Floats, cells: Any, n_threads: int | None
    ) -> None: ...
    def enumerate(
        self, weights: _Floats | None = None, with_posterior: bool = False
    ) -> tuple[_Floats, _Floats, Any, Any]: ...
    def anneal(
        self, states: NDArray[np.uint8], keys: NDArray[np.uint64], seed: int, betas: _Floats
    ) -> tuple[_Floats, _Floats]: ...
    def draw_tallies(
        self, states: NDArray[np.uint8], keys: NDArray[np.uint64], seed: int, weights: _Floats
    ) -> _Tallies: ...
    def appraise(
        self, states: NDArray[np.uint8], keys: NDArray[np.uint64], seed: int, n_steps: int
    ) -> _Floats: ...
