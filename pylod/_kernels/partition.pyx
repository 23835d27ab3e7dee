"""Summing one layer out of an RBM for every state of the other; see src_c/partition/."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "partition/partition.h" nogil:
    enum:
        LARGEST_HALF_LOGIT

    ctypedef struct half_tables:
        const double *high
        const double *low
        int64_t n_high, n_low, n_units
        const int32_t *ends
        int64_t n_variables

    ctypedef struct partition_kernels:
        status (*log_normalisers)(const half_tables *, double *, job *) nogil

    const partition_kernels *partition_kernels_for(int isa)


LARGEST_LOGIT = LARGEST_HALF_LOGIT


def log_normalisers(const double[:, ::1] high, const double[:, ::1] low, const int32_t[::1] ends,
                    n_threads):
    """Return the layer's log normaliser under the logits high[i] + low[j], for every i and j.

    No entry of `high` or `low` may be above LARGEST_LOGIT.
    """
    require(len(high) and len(low) and len(ends), "the tables must not be empty")
    require((np.diff(ends, prepend=0) > 0).all(), "every variable needs a unit")
    require(high.shape[1] == low.shape[1] == ends[len(ends) - 1], "the tables' widths differ")
    table = np.empty((high.shape[0], low.shape[0]))
    cdef double[:, ::1] out = table
    cdef half_tables tables = half_tables(
        &high[0, 0], &low[0, 0], high.shape[0], low.shape[0], high.shape[1], &ends[0], len(ends)
    )
    cdef double *first = &out[0, 0]
    cdef Job running = Job(n_threads)
    with nogil:
        outcome = partition_kernels_for(running.isa).log_normalisers(&tables, first, &running.c)
    running.finish(outcome)
    return table
