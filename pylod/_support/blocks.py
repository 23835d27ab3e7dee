"""Long tables, a block of rows at a time."""

from collections.abc import Iterator

CELLS_PER_BLOCK = 1 << 20


def blocks(n_rows: int, width: int, n_cells: int | None = None) -> Iterator[slice]:
    """Runs of rows, few enough at a time that `width` values for each fill about `n_cells`."""
    step = max((n_cells or CELLS_PER_BLOCK) // max(width, 1), 1)
    return (slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step))
