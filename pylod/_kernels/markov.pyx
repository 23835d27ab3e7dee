# cython: boundscheck=False
"""Equilibria, paths and Gibbs sweeps; see src_c/markov/markov.h."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "markov/markov.h" nogil:
    ctypedef struct pairwise:
        const double *weights
        const double *bias
        int64_t n_units, n_variables
        const int32_t *ends

    ctypedef struct markov_kernels:
        status (*equilibrium)(double *, int64_t, double *, job *) nogil
        status (*walk)(const double *, int64_t, int64_t *, int64_t, int64_t, uint64_t, job *) nogil
        status (*sweep)(const pairwise *, int64_t, uint8_t *, int64_t, int64_t, uint64_t,
                        job *) nogil

    const markov_kernels *markov_kernels_for(int isa)


def equilibrium(transition, n_threads):
    """Return an irreducible chain's equilibrium, or NaN if underflow splits the chain in two."""
    cdef double[:, ::1] table = np.array(transition, np.float64, order="C")
    require(table.shape[0] == table.shape[1] > 0, "the table must be square")
    cdef double[::1] out = np.empty(table.shape[0])
    cdef Job running = Job(n_threads)
    with nogil:
        outcome = markov_kernels_for(running.isa).equilibrium(
            &table[0, 0], table.shape[0], &out[0], &running.c
        )
    running.finish(outcome)
    return np.asarray(out)


def walk(transition, starts, int64_t n_steps, uint64_t seed):
    """Draw one path from each start, into an array of shape (starts, n_steps + 1)."""
    cdef const double[:, ::1] sums = np.ascontiguousarray(np.cumsum(transition, axis=1))
    require(sums.shape[0] == sums.shape[1] and n_steps >= 0, "the table must be square")
    require(len(starts) and 0 <= np.min(starts) <= np.max(starts) < len(sums), "no such state")
    result = np.empty((len(starts), n_steps + 1), np.int64)
    result[:, 0] = starts
    cdef int64_t[:, ::1] paths = result
    cdef Job running = Job(1)
    with nogil:
        outcome = markov_kernels_for(running.isa).walk(
            &sums[0, 0], sums.shape[0], &paths[0, 0], paths.shape[0], n_steps + 1, seed, &running.c
        )
    running.finish(outcome)
    return result


def sweep(const double[:, ::1] weights, const double[::1] bias, const int32_t[::1] ends,
          int64_t first_free, start, int64_t n_sweeps, uint64_t seed, n_threads):
    """Return the states after Gibbs sweeps over the variables from `first_free` on."""
    result = np.array(start, np.uint8, order="C")
    cdef uint8_t[:, ::1] states = result
    cdef int64_t n_units = bias.shape[0], n_variables = ends.shape[0]
    require(weights.shape[0] == weights.shape[1] == states.shape[1] == n_units, "shapes differ")
    if result.size == 0:
        return result
    require((np.diff(ends, prepend=0) > 0).all(), "every variable needs a unit")
    require(n_variables and ends[n_variables - 1] == n_units and first_free >= 0, "no such unit")
    cdef pairwise model = pairwise(&weights[0, 0], &bias[0], n_units, n_variables, &ends[0])
    cdef Job running = Job(n_threads)
    with nogil:
        outcome = markov_kernels_for(running.isa).sweep(
            &model, first_free, &states[0, 0], states.shape[0], n_sweeps, seed, &running.c
        )
    running.finish(outcome)
    return result
