"""Saying that a score is an estimate, unless the caller has asked for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pylod._support.warnings import remark, warn

_is_accepted = ContextVar("estimates are accepted", default=False)


def say_estimated(message: str) -> None:
    if _is_accepted.get():
        remark(message)
    else:
        warn(message)


@contextmanager
def accepting_estimates() -> Iterator[None]:
    """Within the block, this thread's estimated scores draw no warning."""
    token = _is_accepted.set(True)
    try:
        yield
    finally:
        _is_accepted.reset(token)
