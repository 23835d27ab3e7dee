"""Passes over a table of int16 codes, in which -1 is a missing answer."""

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

from pylod._kernels.runtime cimport STATUS_OK, Job, job, require, status


cdef extern from "rows/rows.h" nogil:
    ctypedef struct code_table:
        int64_t n_rows, n_columns
        int16_t *codes

    ctypedef struct distinct_rows:
        int64_t n_patterns
        int32_t *first_row
        uint64_t *hash
        double *weight
        int32_t *pattern_of_row

    ctypedef struct number_table:
        char type
        int64_t n_cells, period
        const void *cells
        const int16_t *firsts
        const int16_t *counts

    ctypedef struct code_range:
        int16_t lowest, highest
        bint are_all_valid

    ctypedef struct rows_kernels:
        code_range (*encode)(number_table, int16_t *, job *) nogil
        void (*find_ranges)(code_table, int16_t *, int16_t *) nogil
        status (*mark_seen)(code_table, const int64_t *, uint8_t *, job *) nogil
        status (*recode)(code_table, const int64_t *, const int16_t *, job *) nogil
        status (*collapse)(code_table, const double *, distinct_rows *, job *) nogil

    const rows_kernels *rows_kernels_for(int isa)


MAX_ROWS = 2**31 - 2
MAX_NUMBER = 2**14 - 1
NUMBER_TYPES = {np.dtype(letter): letter for letter in "bBhiqfd"}


cdef code_table as_table(const int16_t[:, ::1] codes) except *:
    require(0 < codes.shape[0] <= MAX_ROWS and codes.shape[1] > 0, "codes is empty or too long")
    return code_table(codes.shape[0], codes.shape[1], <int16_t *>&codes[0, 0])


def encode(numbers, const int16_t[::1] firsts, const int16_t[::1] counts, int16_t[:, ::1] codes):
    """Set `codes` to numbers - firsts, or -1 for NaN. `firsts` and `counts` repeat along the cells.

    Returns the lowest and the highest code of an answer, or None if some number is not among the
    `counts` from its `firsts` on. Those must lie within ±MAX_NUMBER.
    """
    cdef code_table table = as_table(codes)
    require(numbers.shape == (table.n_rows, table.n_columns), "codes has the wrong shape")
    require(0 < len(firsts) == len(counts) and numbers.flags.aligned, "a malformed table")
    cdef const uint8_t[:, ::1] cells = numbers.view(np.uint8)
    cdef number_table read = number_table(
        ord(NUMBER_TYPES[numbers.dtype]), numbers.size, len(firsts), &cells[0, 0], &firsts[0],
        &counts[0],
    )
    cdef Job running = Job(1)
    with nogil:
        found = rows_kernels_for(running.isa).encode(read, table.codes, &running.c)
    running.finish(STATUS_OK)
    return (found.lowest, found.highest) if found.are_all_valid else None


def check_codes(const int16_t[:, ::1] codes, n_levels):
    """Raise unless column i holds -1 … n_levels[i] - 1. Returns which columns have gaps."""
    cdef code_table table = as_table(codes)
    require(np.shape(n_levels) == (table.n_columns,), "n_levels needs one entry per column")
    ranges = np.empty((2, table.n_columns), np.int16)
    cdef int16_t[:, ::1] out = ranges
    cdef int isa = Job(1).isa
    with nogil:
        rows_kernels_for(isa).find_ranges(table, &out[0, 0], &out[1, 0])
    require(ranges[0].min() >= -1 and (ranges[1] < n_levels).all(), "a code is out of range")
    return ranges[0] < 0


def seen_codes(const int16_t[:, ::1] codes, n_levels):
    """Return, for each column, which of its codes occur."""
    check_codes(codes, n_levels)
    ends = np.cumsum(np.add(n_levels, 1, dtype=np.int64))
    starts = ends - n_levels
    flags = np.zeros(ends[-1], np.uint8)
    cdef const int64_t[::1] zero_at = starts
    cdef uint8_t[::1] seen = flags
    cdef code_table table = as_table(codes)
    cdef Job running = Job(1)
    with nogil:
        outcome = rows_kernels_for(running.isa).mark_seen(table, &zero_at[0], &seen[0], &running.c)
    running.finish(outcome)
    flags = flags.view(bool)
    return [flags[start:end] for start, end in zip(starts.tolist(), ends.tolist())]


def recode(int16_t[:, ::1] codes, new_codes):
    """Replace code k of column i by new_codes[i][k], in place; gaps stay gaps."""
    n_levels = np.array([len(column) for column in new_codes], np.int64)
    check_codes(codes, n_levels)
    cdef const int64_t[::1] zero_at = np.cumsum(n_levels + 1) - n_levels
    cdef const int16_t[::1] flat = np.array(
        [code for column in new_codes for code in (-1, *column)], np.int16
    )
    cdef code_table table = as_table(codes)
    cdef Job running = Job(1)
    with nogil:
        outcome = rows_kernels_for(running.isa).recode(table, &zero_at[0], &flat[0], &running.c)
    running.finish(outcome)


def collapse(const int16_t[:, ::1] codes, const double[::1] weights, bint keep_rows):
    """Return each distinct row's first position, hash and total weight, and each row's pattern.

    The last is empty without `keep_rows`.
    """
    cdef code_table table = as_table(codes)
    require(weights is None or weights.shape[0] == table.n_rows, "weights needs one entry per row")
    # Pages that are never written cost no memory.
    cdef int32_t[::1] first_row = np.empty(table.n_rows, np.int32)
    cdef uint64_t[::1] hashes = np.empty(table.n_rows, np.uint64)
    cdef double[::1] totals = np.empty(table.n_rows)
    cdef int32_t[::1] pattern_of_row = np.empty(table.n_rows if keep_rows else 0, np.int32)
    cdef distinct_rows found = distinct_rows(0, &first_row[0], &hashes[0], &totals[0], NULL)
    if keep_rows:
        found.pattern_of_row = &pattern_of_row[0]
    cdef const double *row_weights = NULL
    if weights is not None:
        row_weights = &weights[0]
    cdef Job running = Job(1)
    with nogil:
        outcome = rows_kernels_for(running.isa).collapse(table, row_weights, &found, &running.c)
    running.finish(outcome)
    n = found.n_patterns
    return first_row.base[:n], hashes.base[:n], totals.base[:n], pattern_of_row.base
