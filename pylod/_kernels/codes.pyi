import numpy as np
from numpy.typing import NDArray

def score_pairs(
    codes: NDArray[np.int32], n_codes: int, *, n_threads: int | None = None
) -> NDArray[np.float64]: ...
def add_entries(
    starts: NDArray[np.int64],
    entries: NDArray[np.int32],
    values: NDArray[np.float64],
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    totals: NDArray[np.float64],
) -> None: ...
