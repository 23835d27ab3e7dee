import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_STATES: int
MAX_PARAMETER_ROWS: int

class Shape:
    n_levels: NDArray[np.int64]
    first_row: NDArray[np.int64]
    latent_sizes: NDArray[np.int64]
    def __init__(self, n_levels: ArrayLike, latent_sizes: ArrayLike) -> None: ...
    @property
    def table(self) -> tuple[int, int]: ...
