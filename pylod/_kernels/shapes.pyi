from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_STATES: int
MAX_PARAMETER_ROWS: int

class Shape:
    n_levels: NDArray[np.int64]
    first_row: NDArray[np.int64]
    latent_sizes: NDArray[np.int64]
    rows: list[slice | NDArray[np.int64]]
    statistic_rows: list[slice | NDArray[np.int64]]
    def __init__(
        self,
        n_levels: ArrayLike,
        latent_sizes: ArrayLike,
        terms: Sequence[tuple[str, ArrayLike, int, ArrayLike]] | None = None,
    ) -> None: ...
    @property
    def n_statistics(self) -> int: ...
    @property
    def table(self) -> tuple[int, int]: ...
