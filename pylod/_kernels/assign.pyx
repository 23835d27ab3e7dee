"""Exhaustive search over the set partitions of the states of X."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "assign/assign.h" nogil:
    enum: C_MAX_ITEMS "MAX_ITEMS"

    ctypedef struct assign_problem:
        const double *shares
        int n_items, most_blocks
        bint by_lod

    ctypedef struct assign_kernels:
        status (*search)(const assign_problem *, uint8_t *, int64_t *, job *) nogil

    const assign_kernels *assign_kernels_for(int isa)


MAX_ITEMS = C_MAX_ITEMS


def search(const double[::1] shares not None, int most_blocks, *, bint by_lod, n_threads=None):
    """Return each item's block in the best partition, and the number of partitions tried."""
    require(1 <= most_blocks <= shares.shape[0] <= C_MAX_ITEMS, "a bad number of items or blocks")
    cdef Job running = Job(n_threads)
    cdef assign_problem problem = assign_problem(&shares[0], shares.shape[0], most_blocks, by_lod)
    cdef uint8_t[::1] blocks = np.empty(problem.n_items, np.uint8)
    cdef int64_t n_tried = 0
    with nogil:
        outcome = assign_kernels_for(running.isa).search(&problem, &blocks[0], &n_tried, &running.c)
    running.finish(outcome)
    return blocks.base, n_tried
