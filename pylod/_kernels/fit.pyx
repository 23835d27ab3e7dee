"""EM and exact wake-sleep."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport Rows, Shape, mixture_shape, pattern_table


cdef extern from "fit/fit.h" nogil:
    ctypedef struct fit_plan:
        bint product_prior, product_posterior, accelerate
        double pseudo_count, tol
        int64_t max_iter
        int (*remote_counts)(void *, const double *, double *, double *) noexcept
        void *remote_context

    ctypedef struct start_table:
        int64_t n_starts, trace_length
        double *parameters
        double *log_likelihood
        double *objective
        double *trace
        int64_t *n_iter
        uint8_t *converged

    ctypedef struct fit_kernels:
        status (*fit)(
            const mixture_shape *, const pattern_table *, const fit_plan *, start_table *, job *
        ) nogil
        status (*expected_counts)(
            const mixture_shape *, const pattern_table *, bint, const double *, double *, double *,
            job *,
        ) nogil

    const fit_kernels *fit_kernels_for(int isa)


LONGEST_TRACE = 10_001


cdef class Remote:
    """An E-step that a Python function carries out."""

    cdef object function
    cdef Shape shape
    cdef Job running


cdef int call_remote(
    void *context, const double *parameters, double *counts, double *log_likelihood
) noexcept with gil:
    cdef Remote remote = <Remote>context
    cdef Py_ssize_t n_rows = remote.shape.c.n_rows, n_states = remote.shape.c.n_states
    try:
        sent = np.array(<double[:n_rows, :n_states]><double *>parameters)
        received, log_likelihood[0] = remote.running.call(remote.function, sent)
        np.asarray(<double[:n_rows, :n_states]>counts)[...] = received
    except BaseException as error:
        remote.running.error = error
    return remote.running.error is not None


def fit(
    Shape shape not None, data, double[:, :, ::1] parameters not None, *, bint product_prior,
    bint product_posterior, bint accelerate, double pseudo_count, double tol, int64_t max_iter,
    n_threads=None, on_progress=None,
):
    """Fit every start in place. Returns log-likelihoods, objectives, steps, flags and traces.

    `data` is (codes, shares), or a function from parameters to what `expected_counts` returns.
    """
    shape.check(parameters)
    require(0 <= max_iter < 2**62 and tol >= 0 and 0 <= pseudo_count < 1e100, "a bad setting")
    cdef Job running = Job(n_threads, on_progress)
    cdef fit_plan plan = fit_plan(
        product_prior, product_posterior, accelerate, pseudo_count, tol, max_iter, NULL, NULL
    )
    cdef const pattern_table *patterns = NULL
    cdef Remote remote
    cdef Rows rows
    if callable(data):
        remote = Remote()
        remote.function, remote.shape, remote.running = data, shape, running
        plan.remote_counts, plan.remote_context = call_remote, <void *>remote
    else:
        rows = Rows(shape, *data)
        require(rows.c.shares != NULL, "fitting needs shares")
        patterns = &rows.c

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
        outcome = kernels_for(running, shape).fit(&shape.c, patterns, &plan, &starts, &running.c)
    running.finish(outcome)
    traces = [trace.base[start, : n_iter[start] + 1].copy() for start in range(n_starts)]
    return log_likelihood.base, objective.base, n_iter.base, converged.base.view(bool), traces


def expected_counts(
    Shape shape not None, codes, shares not None, const double[:, ::1] parameters not None, *,
    bint product_posterior, n_threads=None,
):
    """One E-step: counts shaped like the parameters, and Σ_x share(x) log p(x)."""
    shape.check(parameters)
    cdef Rows rows = Rows(shape, codes, shares)
    cdef Job running = Job(n_threads)
    cdef double[:, ::1] counts = np.empty(shape.table)
    cdef double log_likelihood = 0
    with nogil:
        outcome = kernels_for(running, shape).expected_counts(
            &shape.c, &rows.c, product_posterior, &parameters[0, 0], &counts[0, 0],
            &log_likelihood, &running.c,
        )
    running.finish(outcome)
    return counts.base, log_likelihood


cdef const fit_kernels *kernels_for(Job running, Shape shape) noexcept nogil:
    """Up to four states fill an AVX2 vector; wider ones would only double the tables."""
    return fit_kernels_for(min(running.isa, 1) if shape.c.n_states <= 4 else running.isa)
