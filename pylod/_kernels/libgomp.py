"""Loads GCC's OpenMP library into a process that may have been forked, or pinned by a copy."""

import ctypes
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux process
_threaded_process: int | None = None


def load() -> None:
    """Load the kernels' OpenMP library, and note whether this process may start threads with it."""
    global _threaded_process
    before = _copies()
    with unpinned():
        importlib.import_module("pylod._kernels.runtime")
    may_be_a_parents = before and _copies() == before and _is_forked()
    _threaded_process = None if may_be_a_parents else os.getpid()


def can_start_threads() -> bool:
    """Tell whether the pool of threads is this process's own. A forked child's would hang."""
    return os.getpid() == _threaded_process


@contextmanager
def unpinned() -> Iterator[None]:
    """Let this thread use all of OpenMP's places for a while.

    Under OMP_PLACES or OMP_PROC_BIND, each copy of libgomp pins the thread that loads it to one.
    """
    cpus = {cpu for path in _copies() for cpu in _cpus_of_places(path)}
    if not cpus:
        yield
        return
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def _cpus_of_places(path: str) -> Iterator[int]:
    with suppress(OSError, AttributeError):  # a copy that has been deleted, or is older than places
        library = ctypes.CDLL(path, os.RTLD_NOLOAD)
        for place in range(library.omp_get_num_places()):
            cpus = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, cpus)
            yield from cpus


def _copies() -> set[str]:
    """List the loaded copies of libgomp. Wheels, such as scikit-learn's, bring their own."""
    lines = _read_proc("maps").splitlines()
    return {line[line.index("/") :] for line in lines if "/libgomp" in line}


def _is_forked() -> bool:
    return bool(int(_read_proc("stat").rpartition(")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)


def _read_proc(name: str) -> str:
    try:
        return os.fsdecode(Path("/proc/self", name).read_bytes())
    except OSError:  # not Linux
        return ""
