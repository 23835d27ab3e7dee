from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_ROWS: int
MAX_NUMBER: int
NUMBER_TYPES: dict[np.dtype[Any], str]

def encode(
    numbers: NDArray[Any],
    firsts: NDArray[np.int16],
    counts: NDArray[np.int16],
    codes: NDArray[np.int16],
) -> tuple[int, int] | None: ...
def check_codes(codes: NDArray[np.int16], n_levels: ArrayLike) -> NDArray[np.bool_]: ...
def seen_codes(codes: NDArray[np.int16], n_levels: ArrayLike) -> list[NDArray[np.bool_]]: ...
def recode(codes: NDArray[np.int16], new_codes: Sequence[Sequence[int]]) -> None: ...
def collapse(
    codes: NDArray[np.int16], weights: NDArray[np.float64] | None, keep_rows: bool
) -> tuple[NDArray[np.int32], NDArray[np.uint64], NDArray[np.float64], NDArray[np.int32]]: ...
