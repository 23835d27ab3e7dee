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
        status (*equilibrium)(job *, double *, int64_t, double *) nogil
        status (*walk)(job *, const double *, int64_t, int64_t *, int64_t, int64_t, uint64_t) nogil
        status (*sweep)(job *, const pairwise *, int64_t, uint8_t *, int64_t, int64_t,
                        uint64_t) nogil

    const markov_kernels *markov_for(int isa)


def equilibrium(transition, n_threads):
    """The equilibrium of an irreducible chain; NaN if every link between two parts underflows."""
    cdef double[:, ::1] table = np.array(transition, np.float64, order="C")
    require(table.shape[0] == table.shape[1] > 0, "the table must be square")
    cdef double[::1] out = np.empty(table.shape[0])
    cdef Job running = Job(n_threads)
    cdef status outcome
    with nogil:
        outcome = markov_for(running.isa).equilibrium(
            &running.c, &table[0, 0], table.shape[0], &out[0]
        )
    running.finish(outcome)
    return np.asarray(out)


def walk(transition, starts, int64_t n_steps, uint64_t seed):
    """One path for each start, of shape (starts, n_steps + 1)."""
    cdef const double[:, ::1] sums = np.ascontiguousarray(np.cumsum(transition, axis=1))
    require(sums.shape[0] == sums.shape[1] and n_steps >= 0, "the table must be square")
    require(len(starts) and 0 <= np.min(starts) <= np.max(starts) < len(sums), "no such state")
    result = np.empty((len(starts), n_steps + 1), np.int64)
    result[:, 0] = starts
    cdef int64_t[:, ::1] paths = result
    cdef Job running = Job(1)
    cdef status outcome
    with nogil:
        outcome = markov_for(running.isa).walk(
            &running.c, &sums[0, 0], sums.shape[0], &paths[0, 0], paths.shape[0], n_steps + 1, seed
        )
    running.finish(outcome)
    return result


def sweep(const double[:, ::1] weights, const double[::1] bias, const int32_t[::1] ends,
          int64_t first_free, start, int64_t n_sweeps, uint64_t seed, n_threads):
    """The states after Gibbs sweeps over the variables from `first_free` on."""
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
    cdef status outcome
    with nogil:
        outcome = markov_for(running.isa).sweep(
            &running.c, &model, first_free, &states[0, 0], states.shape[0], n_sweeps, seed
        )
    running.finish(outcome)
    return result
