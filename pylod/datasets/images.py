"""From grey images to small discrete patches."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pylod._support.checks import check_count


def quantize(images: ArrayLike, n_levels: int = 3) -> NDArray[np.uint8]:
    """Grey values 0 … 255 as `n_levels` equally wide levels: `pixel * n_levels // 256`."""
    check_count("n_levels", n_levels, 2, 256)
    pixels = np.asarray(images)
    if pixels.dtype.kind not in "iu" or not pixels.size or pixels.min() < 0 or pixels.max() > 255:
        raise ValueError("images must be a non-empty array of whole numbers from 0 to 255")
    return (np.arange(256) * n_levels // 256).astype(np.uint8)[pixels]


def extract_patches(images: ArrayLike, row: int, column: int, size: int = 2) -> NDArray[np.generic]:
    """The square whose top-left pixel is (row, column), counted from 0, of every image.

    Returns one row per image, with the pixels in reading order.
    """
    stack = np.asarray(images)
    if stack.ndim != 3:
        raise ValueError(f"images must have the shape (images, height, width), got {stack.shape}")
    bottom = check_count("row", row, 0) + check_count("size", size)
    right = check_count("column", column, 0) + size
    if bottom > stack.shape[1] or right > stack.shape[2]:
        raise ValueError(
            f"a {size}×{size} patch at row {row}, column {column} does not fit in images of "
            f"{stack.shape[1]}×{stack.shape[2]} pixels"
        )
    return stack[:, row:bottom, column:right].reshape(len(stack), size * size)
