"""The objective of training for LOD, and its gradient; see src_c/lod/lod.h."""

import math

import numpy as np

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport CaseTable, Shape, mixture_shape, pattern_table


cdef extern from "lod/lod.h" nogil:
    ctypedef struct lod_problem:
        const mixture_shape *shape
        const pattern_table *data
        const double *lod_shares
        double lod_weight
        double gap_weight

    ctypedef struct lod_terms:
        double log_likelihood
        double surprise
        double log_normaliser
        double gap

    ctypedef struct lod_kernels:
        status (*evaluate)(const lod_problem *, const double *, lod_terms *, double *, job *) nogil

    const lod_kernels *lod_kernels_for(int isa)


cdef class Objective:
    """Holds the data, which are checked once for the thousands of calls of an optimiser."""

    cdef lod_problem c
    cdef Shape shape
    cdef CaseTable rows
    cdef object lod_shares, n_threads

    def __cinit__(
        self, Shape shape not None, codes, shares not None, const double[::1] lod_shares not None,
        *, double lod_weight, double gap_weight, n_threads=None,
    ):
        require(math.prod(shape.n_levels.tolist()) <= 2**48, "the observed space is too large")
        require(shape.n_levels.max() < 2**15, "a variable has too many levels")
        self.shape, self.rows = shape, CaseTable(shape, np.array(codes), shares)
        require(lod_shares.shape[0] == len(codes), "lod_shares needs one entry per pattern")
        self.lod_shares, self.n_threads = lod_shares, n_threads
        self.c = lod_problem(&shape.c, &self.rows.c, &lod_shares[0], lod_weight, gap_weight)

    def evaluate(self, const double[:, ::1] logs not None):
        """Return (mean log p(x), mean f, log C, mean gap), and the gradient in `logs`."""
        array = np.asarray(logs)
        require(array.shape == self.shape.table, "logs have the wrong shape")
        require(array.min() >= -700 and array.max() <= 1, "a log is out of range")
        cdef Job running = Job(self.n_threads)
        cdef double[:, ::1] gradient = np.empty(array.shape)
        cdef lod_terms terms
        with nogil:
            outcome = lod_kernels_for(running.isa).evaluate(
                &self.c, &logs[0, 0], &terms, &gradient[0, 0], &running.c
            )
        running.finish(outcome)
        values = terms.log_likelihood, terms.surprise, terms.log_normaliser, terms.gap
        return values, gradient.base
