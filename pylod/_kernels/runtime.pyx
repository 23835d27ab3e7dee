"""The choice of instruction set and thread count, and the link from a running kernel to Ctrl-C."""

import functools
import numbers
import os

from cpython.exc cimport PyErr_CheckSignals

from pylod._kernels import libgomp


cdef extern from "runtime/runtime.h" nogil:
    int count_usable_isas()
    int openmp_thread_limit()

cdef extern from "runtime/crowding.h" nogil:
    int threads_with_cores(int wanted) noexcept

cdef extern from "common/job.h" nogil:
    int64_t job_units_done(job *self)

cdef extern from "common/denormals.h" nogil:
    ctypedef unsigned long long float_mode
    float_mode get_float_mode()
    void set_float_mode(float_mode mode)
    float_mode FLUSH_DENORMALS


ISA_NAMES = ("portable", "avx2", "avx512")[:count_usable_isas()]
HAS_OPENMP = openmp_thread_limit() > 0
MAX_THREADS = 1024


def chosen_isa():
    """Return the widest instruction set that runs here, unless PYLOD_ISA names another."""
    name = os.environ.get("PYLOD_ISA") or ISA_NAMES[-1]
    if name not in ISA_NAMES:
        raise ValueError(f"PYLOD_ISA is {name!r}, but this machine runs {', '.join(ISA_NAMES)}")
    return name


@functools.cache
def usable_cpus():
    """Count the CPUs within this process's affinity and its container's quota."""
    import joblib

    with libgomp.unpinned():
        return joblib.cpu_count()


def thread_count(n_threads=None):
    """Return how many threads a kernel may use when the caller asks for `n_threads`."""
    if n_threads is not None and not (
        isinstance(n_threads, numbers.Integral) and 1 <= n_threads <= MAX_THREADS
    ):
        raise ValueError(f"n_threads must be None or from 1 to {MAX_THREADS}, got {n_threads!r}")
    if not HAS_OPENMP or not libgomp.can_start_threads():
        return 1
    if n_threads is not None:
        return int(n_threads)
    return min(openmp_thread_limit(), usable_cpus(), MAX_THREADS)


cdef int require(bint condition, str message) except -1:
    if not condition:
        raise ValueError(message)
    return 0


cdef int poll_python(void *context, int64_t n_done) noexcept with gil:
    cdef Job running = <Job>context
    try:
        running.call(running.check_in, n_done)
    except BaseException as error:
        running.error = error
    return running.error is not None


cdef class Job:
    """One kernel call. Pass `&job.c` to C, then its status to `finish`."""

    def __cinit__(self, n_threads=None, on_progress=None):
        self.isa = ISA_NAMES.index(chosen_isa())
        self.on_progress = on_progress
        self.c.n_threads = thread_count(n_threads)
        if 1 < self.c.n_threads <= usable_cpus():  # whoever asks for more has chosen to queue
            self.c.threads_with_cores = threads_with_cores
        self.c.poll = poll_python
        self.c.context = <void *>self

    def check_in(self, n_done):
        PyErr_CheckSignals()
        if self.on_progress is not None:
            self.on_progress(n_done)

    cdef object call(self, function, argument):
        """Run Python from inside a kernel, without the kernel's flushing of denormals."""
        cdef float_mode kernel_mode = get_float_mode()
        set_float_mode(kernel_mode & ~FLUSH_DENORMALS)
        try:
            return function(argument)
        finally:
            set_float_mode(kernel_mode)

    cdef int finish(self, status outcome) except -1:
        if self.error is not None:
            raise self.error
        if outcome == STATUS_NO_MEMORY:
            raise MemoryError("not enough memory for the kernel's working tables")
        if self.on_progress is not None:
            self.on_progress(job_units_done(&self.c))
        return 0
