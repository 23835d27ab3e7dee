"""The hidden states of given sequences; see src_c/paths/paths.h."""

import numpy as np

from libc.stdint cimport int64_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "paths/paths.h" nogil:
    ctypedef struct hidden_chain:
        int64_t n_states, n_sequences
        const int64_t *edges
        const double *first
        int64_t n_tables, n_terms
        const double *moves
        const double *terms

    ctypedef struct paths_kernels:
        status (*filter)(const hidden_chain *, double *, bint, double *, int64_t *, job *) nogil
        status (*best_paths)(const hidden_chain *, double *, int64_t *, int64_t *, job *) nogil
        status (*draw_paths)(const hidden_chain *, const double *, int64_t *, job *) nogil
        status (*carry)(int64_t, int64_t, int64_t, const double *, double *, job *) nogil

    const paths_kernels *paths_kernels_for(int isa)


cdef class HiddenChain:
    """The prior of some sequences' states.

    `moves` is [table][from][term][to]. Without `terms`, its one term holds the probabilities.
    """

    cdef hidden_chain c
    cdef object arrays, n_threads
    cdef int64_t n_steps

    def __cinit__(
        self, const int64_t[::1] edges not None, const double[:, ::1] first not None,
        const double[:, :, :, ::1] moves not None, const double[:, ::1] terms=None, *,
        n_threads=None,
    ):
        lengths, n = np.diff(edges), first.shape[1]
        n_terms = 0 if terms is None else terms.shape[1]
        require(len(lengths) == first.shape[0] > 0 and n > 0, "first needs a row per sequence")
        require(edges[0] == 0 and lengths.min() > 0, "a sequence is empty")
        require(np.shape(moves)[1:] == (n, max(n_terms, 1), n), "moves have the wrong shape")
        require(len(moves) == 1 or len(moves) >= lengths.max() - 1, "a sequence is too long")
        self.arrays, self.n_threads = (edges, first, moves, terms), n_threads
        self.n_steps = edges[len(lengths)]
        self.c = hidden_chain(
            n, len(lengths), &edges[0], &first[0, 0], len(moves), n_terms, &moves[0, 0, 0, 0], NULL
        )
        if n_terms:
            require(terms.shape[0] == self.n_steps, "terms needs a row per step")
            self.c.terms = &terms[0, 0]

    cdef int check(self, table) except -1:
        return require(np.shape(table) == (self.n_steps, self.c.n_states), "a misshapen table")

    def filter(self, double[:, ::1] table not None, *, bint smooth):
        """Turn log p(x_t|y_t), in place, into the logs of filtered states, or into smoothed ones.

        Returns each sequence's log-likelihood, and how many of its first steps are possible.
        """
        self.check(table)
        cdef double[::1] log_likelihood = np.empty(self.c.n_sequences)
        cdef int64_t[::1] n_possible = np.empty(self.c.n_sequences, np.int64)
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = paths_kernels_for(running.isa).filter(
                &self.c, &table[0, 0], smooth, &log_likelihood[0], &n_possible[0], &running.c
            )
        running.finish(outcome)
        return log_likelihood.base, n_possible.base

    def best_paths(self, double[:, ::1] table not None):
        """Return each step's state, and how many of each sequence's first steps are possible.

        `table` must hold log p(x_t|y_t), and is overwritten.
        """
        self.check(table)
        cdef int64_t[::1] n_possible = np.empty(self.c.n_sequences, np.int64)
        cdef int64_t[::1] states = np.zeros(self.n_steps, np.int64)
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = paths_kernels_for(running.isa).best_paths(
                &self.c, &table[0, 0], &states[0], &n_possible[0], &running.c
            )
        running.finish(outcome)
        return states.base, n_possible.base

    def draw_paths(self, rng):
        """Draw a state for each step from the prior."""
        cdef const double[::1] draws = rng.random(self.n_steps)
        cdef int64_t[::1] states = np.zeros(self.n_steps, np.int64)
        cdef Job running = Job(self.n_threads)
        with nogil:
            outcome = paths_kernels_for(running.isa).draw_paths(
                &self.c, &draws[0], &states[0], &running.c
            )
        running.finish(outcome)
        return states.base


def carry(const double[:, :, ::1] origins not None, double[:, :, ::1] sums not None):
    """Add Σ_i origins[t, i, j] sums[t - 1, i] to sums[t, j], for t = 1, 2, … in turn."""
    cdef int64_t n_steps = sums.shape[0], n = sums.shape[1], width = sums.shape[2]
    require(np.shape(origins) == (n_steps, n, n), "origins have the wrong shape")
    if not np.size(sums):
        return
    cdef Job running = Job(1)
    with nogil:
        outcome = paths_kernels_for(running.isa).carry(
            n_steps, n, width, &origins[0, 0, 0], &sums[0, 0, 0], &running.c
        )
    running.finish(outcome)
