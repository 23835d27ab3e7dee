import numpy as np
from numpy.typing import NDArray

MAX_ITEMS: int

def search(
    shares: NDArray[np.float64], most_blocks: int, *, by_lod: bool, n_threads: int | None = None
) -> tuple[NDArray[np.uint8], int]: ...
