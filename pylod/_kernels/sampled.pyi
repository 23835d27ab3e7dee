from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pylod._kernels.shapes import Shape

def wake_sleep(
    shape: Shape,
    codes: NDArray[np.int16],
    shares: NDArray[np.float64],
    parameters: NDArray[np.float64],
    logits: NDArray[np.float64],
    *,
    pseudo_count: float,
    n_steps: int,
    seed: int,
    n_threads: int | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> None: ...
