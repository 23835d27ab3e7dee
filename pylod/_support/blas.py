"""Keeping BLAS on one thread, where its threads would cost time and change the rounding."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, which the controller must find)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_n_users = 0
_controller = functools.cache(ThreadpoolController)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The setting belongs to the whole process: the last thread to leave puts it back."""
    global _n_users
    with _lock:
        if _n_users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _limit.close()
