"""Progress bars for kernels that report how many units they have finished."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(shown: bool, total: int, unit: str) -> Iterator[Callable[[int], object] | None]:
    """A function to call with the count so far, or None when no bar is wanted."""
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:
        yield lambda n_done: bar.update(n_done - bar.n)
