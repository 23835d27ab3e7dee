"""Sparse rows as C reads them, and their posteriors; see src_c/sparse/sparse.h."""

import numpy as np

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport mixture_shape


cdef extern from "sparse/sparse.h" nogil:
    ctypedef struct sparse_kernels:
        bint (*slots_are_in_range)(const entry_table *) nogil
        void (*sum_by_pattern)(const entry_table *, const double *, double *) nogil
        void (*sum_amounts)(const entry_table *, double *) nogil
        void (*sum_by_slot)(const entry_table *, const double *, double *) nogil
        status (*posterior)(
            const mixture_shape *, const double *, const entry_table *, double *, double *, job *
        ) nogil

    const sparse_kernels *sparse_kernels_for(int isa)


cdef const sparse_kernels *chosen_kernels() except NULL:
    return sparse_kernels_for(Job(1).isa)


cdef class Entries:
    """The entries of sparse rows. Pattern p owns those from spans[p, 0] up to spans[p, 1]."""

    def __cinit__(
        self, int32_t n_slots, const int64_t[:, ::1] spans not None,
        const int32_t[::1] slots not None, const float[::1] amounts=None,
    ):
        require(n_slots >= 0 and spans.shape[0] > 0 and spans.shape[1] == 2, "there are no cases")
        begins, ends = np.asarray(spans).T
        is_sound = begins.min() >= 0 and ends.max() <= len(slots) and (begins <= ends).all()
        require(is_sound, "a pattern is out of range")
        require(amounts is None or len(amounts) == len(slots), "amounts needs one value per entry")
        self.c.n_patterns, self.c.n_slots = len(ends), n_slots
        self.c.n_entries = np.sum(ends - begins)
        self.c.spans, self.held = <const entry_span *>&spans[0, 0], (spans, slots, amounts)
        if len(slots):  # otherwise none is read
            self.c.slots = &slots[0]
            if amounts is not None:
                self.c.amounts = &amounts[0]
        require(chosen_kernels().slots_are_in_range(&self.c), "a slot is out of range")

    def sum_by_pattern(self, const double[::1] values not None):
        """Sum values[slot] over each pattern's entries."""
        require(len(values) == self.c.n_slots, "values needs one entry per slot")
        cdef double[::1] sums = np.zeros(self.c.n_patterns)
        cdef const sparse_kernels *kernels = chosen_kernels()
        if self.c.n_entries:
            with nogil:
                kernels.sum_by_pattern(&self.c, &values[0], &sums[0])
        return sums.base

    def sum_amounts(self):
        """Return two rows: each pattern's Σ x, and its Σ log x!."""
        cdef double[:, ::1] sums = np.empty((self.c.n_patterns, 2))
        cdef const sparse_kernels *kernels = chosen_kernels()
        with nogil:
            kernels.sum_amounts(&self.c, &sums[0, 0])
        return sums.base.T

    def sum_by_slot(self, const double[::1] weights not None):
        """Return two rows: each slot's weighted Σ x, and its Σ x²."""
        require(len(weights) == self.c.n_patterns, "weights needs one entry per pattern")
        cdef double[:, ::1] sums = np.zeros((self.c.n_slots, 2))
        cdef const sparse_kernels *kernels = chosen_kernels()
        if self.c.n_entries:
            with nogil:
                kernels.sum_by_slot(&self.c, &weights[0], &sums[0, 0])
        return sums.base.T


cdef class ModelEntries:
    """Entries tied to one shape. Their columns take its rows in turn, after that of the prior."""

    def __cinit__(
        self, Shape shape not None, Entries entries not None, n_levels, usual, has_gap_slot
    ):
        n_levels, usual = np.asarray(n_levels, np.int64), np.asarray(usual, np.int64)
        has_gap_slot = np.asarray(has_gap_slot, bool)
        is_poisson = [term[0] for term in shape.terms[1:]] == ["poisson"]
        require(n_levels.sum() == shape.c.n_rows - 1 and n_levels.min() >= 1, "bad levels")
        require(shape.c.n_reals == len(n_levels) * is_poisson, "sparse rows do not suit the terms")
        require(((usual >= -1) & (usual < n_levels * (not is_poisson))).all(), "a bad usual level")
        widths = n_levels - (usual >= 0) + has_gap_slot
        require(widths.sum() == entries.c.n_slots, "the slots do not match the columns")
        fields = 1 + n_levels.cumsum() - n_levels, n_levels, usual, has_gap_slot
        cdef const int32_t[:, ::1] columns = np.stack(
            [*fields, widths.cumsum() - widths], axis=1, dtype=np.int32
        )
        self.c, self.shape, self.held = entries.c, shape, (entries, columns)
        self.c.n_columns, self.c.columns = len(n_levels), <const sparse_column *>&columns[0, 0]
        self.c.is_poisson = is_poisson

    def posterior(self, const double[:, ::1] parameters not None, *, bint keep, n_threads=None):
        """Return log p(x) and p(y|x) for each row. Without `keep`, the second has no rows."""
        self.shape.check(parameters)
        cdef Job running = Job(n_threads)
        cdef double[::1] log_likelihood = np.empty(self.c.n_patterns)
        cdef double[:, ::1] table = np.empty((self.c.n_patterns * keep, self.shape.c.n_states))
        cdef double *out = NULL
        if keep:
            out = &table[0, 0]
        with nogil:
            outcome = sparse_kernels_for(running.isa).posterior(
                &self.shape.c, &parameters[0, 0], &self.c, &log_likelihood[0], out, &running.c
            )
        running.finish(outcome)
        return log_likelihood.base, table.base
