"""Fitting the label models by EM or by exact wake-sleep; see src_c/fit/fit.h."""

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

    ctypedef struct chain_table:
        int64_t n_bundles
        const int64_t *edges
        const double *lengths
        const double *is_start
        int64_t n_cut
        const int64_t *cuts
        const double *first_terms
        const double *move_terms

    ctypedef struct source

    ctypedef struct fit_kernels:
        status (*open_source)(
            const mixture_shape *, const pattern_table *, const chain_table *, double, source **,
            job *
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
TILE = 8  # as in src_c/common/slices.h


cdef class Bundles:
    """Says how cases form sequences; see `chain_table` in src_c/fit/fit.h.

    The last axis of `lengths`, `is_start` and both arrays of terms has TILE entries.
    """

    cdef chain_table c
    cdef object arrays, n_terms
    cdef int64_t n_cases, longest

    def __cinit__(
        self, const int64_t[::1] edges not None, const double[:, ::1] lengths not None,
        const double[:, ::1] is_start not None, const int64_t[::1] cuts not None,
        const double[:, :, ::1] first_terms=None, const double[:, :, ::1] move_terms=None,
    ):
        n_steps, n_cut = np.diff(edges), len(cuts) - 1
        require(len(n_steps) and edges[0] == 0 and n_steps.min() > 0, "a bundle is empty")
        require(np.shape(lengths) == np.shape(is_start) == (len(n_steps), TILE), "bad pieces")
        is_within = (np.asarray(lengths) >= 0) & (np.asarray(lengths) <= n_steps[:, None])
        require(is_within.all(), "a piece does not fit its bundle")
        is_rising = cuts[0] == 0 and (np.diff(cuts) > 0).all()
        require(is_rising and cuts[n_cut] <= len(n_steps), "a cut is out of place")
        self.arrays = edges, lengths, is_start, cuts, first_terms, move_terms
        self.n_cases, self.longest, self.n_terms = n_steps.sum() * TILE, n_steps.max(), [0, 0]
        self.c = chain_table(
            len(n_steps), &edges[0], &lengths[0, 0], &is_start[0, 0], n_cut, &cuts[0], NULL, NULL
        )
        if first_terms is not None:
            require(np.shape(first_terms)[::2] == (len(n_steps), TILE), "bad terms")
            self.c.first_terms, self.n_terms[0] = &first_terms[0, 0, 0], first_terms.shape[1]
        if move_terms is not None:
            require(np.shape(move_terms)[::2] == (n_steps.sum(), TILE), "bad terms")
            self.c.move_terms, self.n_terms[1] = &move_terms[0, 0, 0], move_terms.shape[1]

    cdef int check(self, Shape shape, int64_t n_cases) except -1:
        """Raise unless the bundles suit these cases and the settings of the shape's chain."""
        *_, settings = shape.terms[0]
        n_tables, *n_terms = settings[:3].tolist()
        require(n_cases == self.n_cases, "the bundles are of other cases")
        require(n_terms == self.n_terms, "the bundles have other covariates than the chain")
        is_covered = n_tables == 1 or (self.longest <= n_tables + 1 and not self.c.n_cut)
        return require(is_covered, "a sequence has more steps than the chain")


cdef class LaidOut:
    """Cases in the form that the E-step reads, for one shape. Threads may share it.

    `codes` may be sparse `ModelEntries`. A chain needs its `bundles`.
    `log_constant` is the part of Σ_x share(x) log p(x) that no parameter changes.
    """

    cdef Shape shape
    cdef const fit_kernels *kernels
    cdef source *c
    cdef ModelEntries entries
    cdef Bundles bundles

    def __cinit__(
        self, Shape shape not None, codes, shares not None, reals=None, double log_constant=0, *,
        Bundles bundles=None, n_threads=None,
    ):
        is_chain = shape.terms[0][0] == "chain_prior"
        require(is_chain == (bundles is not None), "a chain needs bundles, and nothing else does")
        require(not (is_chain and isinstance(codes, ModelEntries)), "a chain needs dense rows")
        cdef Job running = Job(n_threads)
        self.shape, self.kernels = shape, kernels_for(running, shape)
        if isinstance(codes, ModelEntries):
            self.open_sparse(codes, shares, log_constant, running)
            return
        cdef CaseTable cases = CaseTable(shape, codes, shares, reals)
        cdef const chain_table *chain = NULL
        if is_chain:
            bundles.check(shape, cases.c.n_patterns)
            self.bundles, chain = bundles, &bundles.c
        with nogil:
            outcome = self.kernels.open_source(
                &shape.c, &cases.c, chain, log_constant, &self.c, &running.c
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
        """Take one E-step, and return the table of statistics and Σ_x share(x) log p(x)."""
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
    bint accelerate, pseudo_count, double tol, int64_t max_iter, n_threads=None, on_progress=None,
):
    """Fit every start in place. Returns log-likelihoods, objectives, steps, flags and traces.

    `data` is a `LaidOut`, or a function that does what its `expect` does for a stack of tables.
    `pseudo_count` is a number, or one for each row of probabilities.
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
    cdef fit_plan plan = fit_plan(
        product_posterior, accelerate, pseudo_count, tol, max_iter, NULL, NULL, pseudo_counts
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
    """Choose the kernels. Up to four states fit AVX2, so AVX-512 would only double the tables."""
    return fit_kernels_for(min(running.isa, 1) if shape.c.n_states <= 4 else running.isa)
