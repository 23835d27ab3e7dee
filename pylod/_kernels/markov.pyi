import numpy as np
from numpy.typing import ArrayLike, NDArray

def equilibrium(transition: ArrayLike, n_threads: int | None) -> NDArray[np.float64]: ...
def walk(
    transition: NDArray[np.float64], starts: ArrayLike, n_steps: int, seed: int
) -> NDArray[np.int64]: ...
def sweep(
    weights: NDArray[np.float64],
    bias: NDArray[np.float64],
    ends: NDArray[np.int32],
    first_free: int,
    start: NDArray[np.uint8],
    n_sweeps: int,
    seed: int,
    n_threads: int | None,
) -> NDArray[np.uint8]: ...
