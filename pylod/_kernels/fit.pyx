"""EM and exact wake-sleep."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport CaseTable, Shape, mixture_shape, pattern_table
from pylod._kernels.sparse cimport ModelEntries, entry_table


cdef extern from "fit/fit.h" nogil:
    ctypedef struct fit_plan:
        bint product_posterior, accelerate
        double pseudo_count, tol
        int64_t max_iter
        const uint8_t *is_frozen
        int (*remote_expect)(void *, int64_t, const double *, double *, double *) noexcept
        void *remote_context
        const double *pseudo_counts

    ctypedef struct start_table:
        int64_t n_starts, trace_length
        double *parameters
        double *log_likelihood
        double *objective
        double *trace
        int64_t *n_iter
        uint8_t *converged

    ctypedef struct source

    ctypedef struct fit_kernels:
        status (*open_source)(
            const mixture_shape *, const pattern_table *, double, source **, job *
        ) nogil
        status (*open_sparse_source)(
            const mixture_shape *, const entry_table *, const double *, double, source **, job *
        ) nogil
        void (*close_source)(source *) nogil
        status (*fit)(
            const mixture_shape *, const source *, const fit_plan *, start_table *, job *
        ) nogil
        status (*expect_once)(const source *, bint, const double *, double *, double *, job *) nogil

    const fit_kernels *fit_kernels_for(int isa)


LONGEST_TRACE = 10_001


cdef class LaidOut:
    """Cases in the form that the E-step reads, for one shape. Threads may share it.

    `codes` may be sparse `ModelEntries`.
    `log_constant` is the part of Σ_x share(x) log p(x) that no parameter changes.
    """

    cdef Shape shape
    cdef const fit_kernels *kernels
    cdef source *c
    cdef ModelEntries entries

    def __cinit__(
        self, Shape shape not None, codes, shares not None, reals=None, double log_constant=0, *,
        n_threads=None,
    ):
        cdef Job running = Job(n_threads)
        self.shape, self.kernels = shape, kernels_for(running, shape)
        if isinstance(codes, ModelEntries):
            self.open_sparse(codes, shares, log_constant, running)
            return
        cdef CaseTable cases = CaseTable(shape, codes, shares, reals)
        with nogil:
            outcome = self.kernels.open_source(
                &shape.c, &cases.c, log_constant, &self.c, &running.c
            )
        running.finish(outcome)

    cdef open_sparse(
        self, ModelEntries entries, const double[::1] shares, double log_constant, Job running
    ):
        require(entries.shape is self.shape, "the entries are for another shape")
        require(len(shares) == entries.c.n_patterns, "shares needs one entry per pattern")
        require(np.min(shares) >= 0 and np.max(shares) <= 1, "a share is out of range")
        self.entries = entries
        running.finish(self.kernels.open_sparse_source(
            &self.shape.c, &entries.c, &shares[0], log_constant, &self.c, &running.c
        ))

    def __dealloc__(self):
        if self.c:
            self.kernels.close_source(self.c)

    def expect(
        self, const double[:, ::1] parameters not None, *, bint product_posterior, n_threads=None
    ):
        """One E-step: the table of statistics, and Σ_x share(x) log p(x)."""
        self.shape.check(parameters)
        cdef Job running = Job(n_threads)
        cdef double[:, ::1] statistics = np.empty((self.shape.c.n_statistics, parameters.shape[1]))
        cdef double log_likelihood = 0
        with nogil:
            outcome = self.kernels.expect_once(
                self.c, product_posterior, &parameters[0, 0], &statistics[0, 0], &log_likelihood,
                &running.c,
            )
        running.finish(outcome)
        return statistics.base, log_likelihood


cdef class Remote:
    """An E-step that a Python function carries out."""

    cdef object function
    cdef Shape shape
    cdef Job running


cdef int call_remote(
    void *context, int64_t n, const double *parameters, double *statistics, double *scores
) noexcept with gil:
    cdef Remote remote = <Remote>context
    cdef Py_ssize_t n_rows = remote.shape.c.n_rows, n_states = remote.shape.c.n_states
    cdef Py_ssize_t n_statistics = remote.shape.c.n_statistics
    try:
        sent = np.array(<double[:n, :n_rows, :n_states]><double *>parameters)
        received, log_likelihoods = remote.running.call(remote.function, sent)
        np.asarray(<double[:n, :n_statistics, :n_states]>statistics)[...] = received
        np.asarray(<double[:n]>scores)[...] = log_likelihoods
    except BaseException as error:
        remote.running.error = error
    return remote.running.error is not None


def fit(
    Shape shape not None, data, double[:, :, ::1] parameters not None, *, bint product_posterior,
    bint accelerate, pseudo_count, double tol, int64_t max_iter, frozen=(), n_threads=None,
    on_progress=None,
):
    """Fit every start in place. Returns log-likelihoods, objectives, steps, flags and traces.

    `data` is a `LaidOut`, or a function that does what its `expect` does for a stack of tables.
    The terms at the positions in `frozen` keep their parameters. `pseudo_count` is a number, or
    one for each row of probabilities.
    """
    shape.check(parameters)
    require(0 <= max_iter < 2**62 and tol >= 0, "a bad setting")
    pseudo_count = np.asarray(pseudo_count, np.float64)
    require(pseudo_count.min() >= 0 and pseudo_count.max() < 1e100, "a bad setting")
    cdef const double[::1] by_row
    cdef const double *pseudo_counts = NULL
    if pseudo_count.ndim:
        require(pseudo_count.shape == (shape.c.n_probabilities,), "bad pseudo-counts")
        by_row, pseudo_count = pseudo_count, 0
        pseudo_counts = &by_row[0]
    cdef Job running = Job(n_threads, on_progress)
    cdef uint8_t[::1] is_frozen = np.zeros(shape.c.n_terms, np.uint8)
    for position in frozen:
        is_frozen[position] = True
    cdef fit_plan plan = fit_plan(
        product_posterior, accelerate, pseudo_count, tol, max_iter, &is_frozen[0], NULL, NULL,
        pseudo_counts,
    )
    cdef const fit_kernels *kernels = kernels_for(running, shape)
    cdef const source *cases = NULL
    cdef Remote remote
    if isinstance(data, LaidOut):
        require((<LaidOut>data).shape is shape, "the cases are laid out for another shape")
        kernels, cases = (<LaidOut>data).kernels, (<LaidOut>data).c
    else:
        remote = Remote()
        remote.function, remote.shape, remote.running = data, shape, running
        plan.remote_expect, plan.remote_context = call_remote, <void *>remote

    n_starts = parameters.shape[0]
    cdef double[::1] log_likelihood = np.empty(n_starts), objective = np.empty(n_starts)
    cdef double[:, ::1] trace = np.empty((n_starts, min(max_iter + 1, LONGEST_TRACE)))
    cdef int64_t[::1] n_iter = np.empty(n_starts, np.int64)
    cdef uint8_t[::1] converged = np.empty(n_starts, np.uint8)
    cdef start_table starts = start_table(
        n_starts, trace.shape[1], &parameters[0, 0, 0], &log_likelihood[0], &objective[0],
        &trace[0, 0], &n_iter[0], &converged[0],
    )
    with nogil:
        outcome = kernels.fit(&shape.c, cases, &plan, &starts, &running.c)
    running.finish(outcome)
    traces = [trace.base[start, : n_iter[start] + 1].copy() for start in range(n_starts)]
    return log_likelihood.base, objective.base, n_iter.base, converged.base.view(bool), traces


cdef const fit_kernels *kernels_for(Job running, Shape shape) noexcept nogil:
    """Up to four states fill an AVX2 vector; wider ones would only double the tables."""
    return fit_kernels_for(min(running.isa, 1) if shape.c.n_states <= 4 else running.isa)
