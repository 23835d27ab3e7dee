import signal
import time

import pytest

DELAY = 0.2


def assert_ctrl_c_stops(work):
    """Within a second of this thread's own CPU time, which a busy machine does not stretch."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs POSIX timers")
    before, began = signal.signal(signal.SIGALRM, signal.default_int_handler), time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_REAL, DELAY)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert time.thread_time() - began < DELAY + 1
