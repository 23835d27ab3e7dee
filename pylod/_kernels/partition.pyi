import numpy as np
from numpy.typing import NDArray

LARGEST_LOGIT: int

def log_normalisers(
    high: NDArray[np.float64],
    low: NDArray[np.float64],
    ends: NDArray[np.int32],
    n_threads: int | None,
) -> NDArray[np.float64]: ...
