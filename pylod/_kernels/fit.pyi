from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pylod._kernels.shapes import Shape

_Floats = NDArray[np.float64]

LONGEST_TRACE: int

def fit(
    shape: Shape,
    data: tuple[NDArray[np.int16], _Floats] | Callable[[_Floats], tuple[_Floats, float]],
    parameters: _Floats,
    *,
    product_prior: bool,
    product_posterior: bool,
    accelerate: bool,
    pseudo_count: float,
    tol: float,
    max_iter: int,
    n_threads: int | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> tuple[_Floats, _Floats, NDArray[np.int64], NDArray[np.bool_], list[_Floats]]: ...
def expected_counts(
    shape: Shape,
    codes: NDArray[np.int16],
    shares: _Floats,
    parameters: _Floats,
    *,
    product_posterior: bool,
    n_threads: int | None = None,
) -> tuple[_Floats, float]: ...
