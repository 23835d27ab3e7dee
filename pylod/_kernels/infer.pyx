"""Exact inference in a label model; see src_c/infer/infer.h."""

import math

import numpy as np

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport CaseTable, Shape, mixture_shape, pattern_table
from pylod._kernels.sparse cimport ModelEntries


cdef extern from "infer/infer.h" nogil:
    ctypedef struct scorer

    ctypedef struct infer_kernels:
        scorer *(*open_scorer)(const mixture_shape *, const double *) nogil
        void (*close_scorer)(scorer *) nogil
        status (*posterior)(const scorer *, const pattern_table *, double *, double *, job *) nogil
        status (*sum_over_space)(
            const mixture_shape *, const double *, const double *, double *, job *
        ) nogil

    const infer_kernels *infer_kernels_for(int isa)


cdef class Scorer:
    """The logarithms of one table of parameters. It must not outlive its shape."""

    cdef object parameters
    cdef const infer_kernels *kernels
    cdef scorer *c

    def __dealloc__(self):
        if self.c:
            self.kernels.close_scorer(self.c)


cdef Scorer scorer_for(Shape shape, parameters, int isa):
    """Make a scorer. The shape keeps that of a read-only table, so a call for one row is cheap."""
    cdef Scorer made = shape.last_scorer
    cdef const infer_kernels *kernels = infer_kernels_for(isa)
    if made is not None and made.parameters is parameters and made.kernels == kernels:
        return made
    shape.check(parameters)
    cdef const double[:, ::1] table = parameters
    made = Scorer()
    made.parameters, made.kernels = parameters, kernels
    with nogil:
        made.c = made.kernels.open_scorer(&shape.c, &table[0, 0])
    if not made.c:
        raise MemoryError("not enough memory for the kernel's working tables")
    if not parameters.flags.writeable:
        shape.last_scorer = made
    return made


def posterior(
    Shape shape not None, parameters, codes, reals=None, *, bint keep=True, n_threads=None
):
    """Return log p(x) and p(y|x) for each row. Without `keep`, the second has no rows."""
    if isinstance(codes, ModelEntries):
        return codes.posterior(parameters, keep=keep, n_threads=n_threads)
    cdef Job running = Job(n_threads)
    cdef Scorer model = scorer_for(shape, parameters, running.isa)
    cdef CaseTable cases = CaseTable(shape, codes, None, reals)
    cdef double[::1] log_likelihood = np.empty(len(codes))
    cdef double[:, ::1] table = np.empty((len(codes) if keep else 0, shape.c.n_states))
    cdef double *out = NULL
    if keep:
        out = &table[0, 0]
    with nogil:
        outcome = model.kernels.posterior(model.c, &cases.c, &log_likelihood[0], out, &running.c)
    running.finish(outcome)
    return log_likelihood.base, table.base


def log_joint(Shape shape not None, parameters, codes, reals=None, *, n_threads=None):
    """Return log p(x, y), with a row for each row and a column for each state."""
    cdef Job running = Job(n_threads)
    cdef Scorer model = scorer_for(shape, parameters, running.isa)
    cdef CaseTable cases = CaseTable(shape, codes, None, reals)
    cdef double[:, ::1] table = np.empty((len(codes), shape.c.n_states))
    cdef double *out = &table[0, 0]
    with nogil:
        outcome = model.kernels.posterior(model.c, &cases.c, NULL, out, &running.c)
    running.finish(outcome)
    return table.base


def log_normaliser(Shape shape not None, parameters, values, *, n_threads=None):
    """Return log Σ_x exp(-Σ_y p(y|x) values[y]) over every state of X."""
    values = np.asarray(values, np.float64)
    require(values.shape == shape.table[1:] and np.isfinite(values).all(), "bad values")
    least = values.min()
    # Only a state with a prior below 1e-304 is clipped, and it keeps exp() in range.
    cdef const double[::1] shifted = np.minimum(values - least, 700)
    return math.log(sum_over_space(shape, parameters, &shifted[0], n_threads)) - float(least)


def observed_entropy(Shape shape not None, parameters, *, n_threads=None):
    """Return H(X) = -Σ_x p(x) log p(x) over every state of X."""
    return sum_over_space(shape, parameters, NULL, n_threads)


cdef double sum_over_space(
    Shape shape, const double[:, ::1] parameters, const double *values, n_threads
) except? -1:
    shape.check(parameters)
    require(not shape.c.n_reals, "real values cannot be enumerated")
    require(math.prod(shape.n_levels.tolist()) <= 2**48, "the observed space is too large")
    cdef Job running = Job(n_threads)
    cdef double total = 0
    with nogil:
        outcome = infer_kernels_for(running.isa).sum_over_space(
            &shape.c, &parameters[0, 0], values, &total, &running.c
        )
    running.finish(outcome)
    return total
