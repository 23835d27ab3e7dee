import numpy as np
from numpy.typing import NDArray

def tidy(values: NDArray[np.float64], limit: float) -> bool: ...
def spread(values: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]: ...
def standardise(
    values: NDArray[np.float64],
    columns: NDArray[np.intp],
    centres: NDArray[np.float64],
    scales: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
