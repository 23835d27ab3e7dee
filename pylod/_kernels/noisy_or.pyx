"""Exact and sampled inference in noisy-OR networks; see src_c/noisy_or/.

A `Problem` takes `priors` by cause, and `activations` by cause and finding with the leaks as a
last row. `cells` is a SciPy CSR array of int8 that lists the findings that are on, and the gaps.
"""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "noisy_or/noisy_or.h" nogil:
    const double NOISY_OR_EDGE
    enum:
        MAX_ENUMERATED_CAUSES

    ctypedef struct network:
        int64_t n_causes, n_findings
        const double *priors
        const double *activations

    ctypedef struct sparse_rows:
        int64_t n_rows
        const int64_t *starts
        const int32_t *findings
        const int8_t *codes

    ctypedef struct tallies:
        const double *weights
        double *blame
        double *exposure
        double *presence

    ctypedef struct chains:
        int64_t n_chains
        uint8_t *states
        const uint64_t *keys
        uint64_t seed

    ctypedef struct noisy_or_kernels:
        status (*enumerate)(const network *, const sparse_rows *, double *, double *, double *,
                            const tallies *, job *) nogil
        status (*anneal)(const network *, const sparse_rows *, const chains *, const double *,
                         int64_t, double *, double *, job *) nogil
        status (*draw_tallies)(const network *, const sparse_rows *, const chains *,
                               const tallies *, job *) nogil
        status (*appraise)(const network *, const sparse_rows *, const chains *, int64_t, double *,
                           job *) nogil

    const noisy_or_kernels *noisy_or_kernels_for(int isa)


EDGE = NOISY_OR_EDGE
MAX_ENUMERATED = MAX_ENUMERATED_CAUSES


cdef double *data_of(array) except NULL:
    cdef double[::1] flat = array.reshape(-1)
    return &flat[0]


cdef class Problem:
    """A network and some rows, checked. It keeps alive the arrays that C points into."""

    cdef network net
    cdef sparse_rows rows
    cdef object arrays, n_threads

    def __cinit__(self, const double[::1] priors, const double[:, ::1] activations, cells,
                  n_threads):
        cdef const int64_t[::1] starts = np.ascontiguousarray(cells.indptr, np.int64)
        cdef const int32_t[::1] findings = np.ascontiguousarray(cells.indices, np.int32)
        cdef const int8_t[::1] codes = cells.data
        n_findings = activations.shape[1]
        require(len(priors) > 0 and len(activations) == len(priors) + 1 and n_findings > 0,
                "the activations need a row for each cause and one for the leaks")
        require(len(starts) > 1 and starts[0] == 0 and (np.diff(starts) >= 0).all()
                and starts[len(starts) - 1] <= len(findings) == len(codes),
                "the rows' starts are out of order")
        self.net = network(len(priors), n_findings, &priors[0], &activations[0, 0])
        self.rows = sparse_rows(len(starts) - 1, &starts[0], NULL, NULL)
        if len(findings):
            require(0 <= np.min(findings) and np.max(findings) < n_findings,
                    "a row lists a finding that the network lacks")
            self.rows.findings, self.rows.codes = &findings[0], &codes[0]
        self.arrays, self.n_threads = (priors, activations, starts, findings, codes), n_threads

    cdef object new_tallies(self, const double[::1] weights, tallies *sums):
        require(len(weights) == self.rows.n_rows, "each row needs one weight")
        blame, exposure = np.zeros((2, self.net.n_causes + 1, self.net.n_findings))
        presence = np.zeros(self.net.n_causes + 1)
        sums[0] = tallies(&weights[0], data_of(blame), data_of(exposure), data_of(presence))
        return blame, exposure, presence

    cdef int set_chains(self, uint8_t[:, :, ::1] states, const uint64_t[::1] keys, uint64_t seed,
                        chains *walks) except -1:
        require(len(states) == len(keys) == self.rows.n_rows and states.shape[1] > 0
                and states.shape[2] == self.net.n_causes,
                "the states must be rows by chains by causes, with a key for each row")
        walks[0] = chains(states.shape[1], &states[0, 0, 0], &keys[0], seed)
        return 0

    def enumerate(self, weights=None, bint with_posterior=False):
        """Return log p(x), the marginals, the posterior and the tallies.

        The posterior is None without `with_posterior`, and the tallies are None without `weights`.
        """
        require(self.net.n_causes <= MAX_ENUMERATED_CAUSES, "too many causes to enumerate")
        n_rows, n_causes = self.rows.n_rows, self.net.n_causes
        log_likelihood, marginals = np.empty(n_rows), np.zeros((n_rows, n_causes))
        posterior = np.empty((n_rows, 1 << n_causes)) if with_posterior else None
        cdef tallies sums
        cdef tallies *sums_or_null = NULL if weights is None else &sums
        totals = None if weights is None else self.new_tallies(weights, &sums)
        cdef double *logs = data_of(log_likelihood)
        cdef double *means = data_of(marginals)
        cdef double *table = data_of(posterior) if with_posterior else NULL
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = noisy_or_kernels_for(running.isa).enumerate(
                &self.net, &self.rows, logs, means, table, sums_or_null, &running.c
            )
        running.finish(outcome)
        return log_likelihood, marginals, posterior, totals

    def anneal(self, states, keys, seed, const double[::1] betas):
        """Move `states` along `betas`, and return each chain's log weight and marginals."""
        cdef chains walks
        self.set_chains(states, keys, seed, &walks)
        log_weights, marginals = np.zeros(states.shape[:2]), np.zeros(states.shape)
        cdef double *logs = data_of(log_weights)
        cdef double *means = data_of(marginals)
        cdef const double *schedule = &betas[0]
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = noisy_or_kernels_for(running.isa).anneal(
                &self.net, &self.rows, &walks, schedule, betas.shape[0], logs, means, &running.c
            )
        running.finish(outcome)
        return log_weights, marginals

    def draw_tallies(self, states, keys, seed, weights):
        """Move each row's one state by a step, and return the tallies of the new states."""
        cdef chains walks
        cdef tallies sums
        self.set_chains(states[:, None], keys, seed, &walks)
        totals = self.new_tallies(weights, &sums)
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = noisy_or_kernels_for(running.isa).draw_tallies(
                &self.net, &self.rows, &walks, &sums, &running.c
            )
        running.finish(outcome)
        return totals

    def appraise(self, states, keys, seed, int64_t n_steps):
        """Move each row's one state, and return what its log p(x) would lose without each cause."""
        cdef chains walks
        self.set_chains(states[:, None], keys, seed, &walks)
        losses = np.empty(states.shape)
        cdef double *first = data_of(losses)
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = noisy_or_kernels_for(running.isa).appraise(
                &self.net, &self.rows, &walks, n_steps, first, &running.c
            )
        running.finish(outcome)
        return losses
