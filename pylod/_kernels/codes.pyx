"""Scores for pairs of positions in long tables of codes; see src_c/codes/codes.h."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "codes/codes.h" nogil:
    ctypedef struct code_table:
        const int32_t *codes
        int64_t n_positions, n_rows, n_codes

    ctypedef struct sparse_table:
        const int64_t *starts
        const int32_t *columns
        const double *values

    ctypedef struct codes_kernels:
        status (*score_pairs)(const code_table *, double *, job *) nogil
        void (*add_entries)(
            const sparse_table *, const int32_t *, const int32_t *, int64_t, double *
        ) nogil

    const codes_kernels *codes_kernels_for(int isa)


def score_pairs(const int32_t[:, ::1] codes not None, int64_t n_codes, *, n_threads=None):
    """Score the dependence of each pair of positions i < j. `codes` is (positions, rows)."""
    require(codes.shape[0] > 0 and 0 < codes.shape[1] < 2**31, "a bad number of rows or positions")
    require(0 <= np.min(codes) and np.max(codes) < n_codes < 2**30, "a code is out of range")
    cdef code_table table = code_table(&codes[0, 0], codes.shape[0], codes.shape[1], n_codes)
    cdef double[:, ::1] scores = np.zeros((codes.shape[0], codes.shape[0]))
    cdef Job running = Job(n_threads)
    with nogil:
        outcome = codes_kernels_for(running.isa).score_pairs(&table, &scores[0, 0], &running.c)
    running.finish(outcome)
    return scores.base


def add_entries(
    const int64_t[::1] starts not None, const int32_t[::1] entries not None,
    const double[::1] values not None, const int32_t[::1] rows not None,
    const int32_t[::1] columns not None, double[::1] totals not None,
):
    """Add table[rows, columns] to `totals`, for a CSR table whose `entries` are sorted columns."""
    require(rows.shape[0] == columns.shape[0] == totals.shape[0] > 0, "lengths differ")
    require(entries.shape[0] == values.shape[0] > 0, "the table is empty or ragged")
    require(0 <= np.min(rows) and np.max(rows) < starts.shape[0] - 1, "a row is out of range")
    require(0 <= np.min(starts) and np.max(starts) <= entries.shape[0], "a start is out of range")
    require(np.diff(starts).min() >= 0, "the starts must ascend")
    cdef sparse_table table = sparse_table(&starts[0], &entries[0], &values[0])
    cdef Job running = Job(1)
    with nogil:
        codes_kernels_for(running.isa).add_entries(
            &table, &rows[0], &columns[0], rows.shape[0], &totals[0]
        )
