"""Wake-sleep with samples in both phases; see src_c/sampled/sampled.h."""

import math

import numpy as np

from libc.stdint cimport int64_t, uint64_t

from pylod._kernels.runtime cimport Job, job, require, status
from pylod._kernels.shapes cimport CaseTable, Shape, mixture_shape, pattern_table


cdef extern from "sampled/sampled.h" nogil:
    ctypedef struct sampled_plan:
        double pseudo_count
        int64_t n_steps, n_starts
        uint64_t seed
        double *parameters
        double *logits
        int64_t n_observed_states, n_logits

    ctypedef struct sampled_kernels:
        status (*wake_sleep)(
            const mixture_shape *, const pattern_table *, const sampled_plan *, job *
        ) nogil

    const sampled_kernels *sampled_kernels_for(int isa)


def wake_sleep(
    Shape shape not None, codes, shares not None, double[:, :, ::1] parameters not None,
    double[:, :, ::1] logits not None, *, double pseudo_count,
    int64_t n_steps, uint64_t seed, n_threads=None, on_progress=None,
):
    """Train every start's parameters and recognition logits in place."""
    shape.check(parameters)
    require(shape.c.n_statistics == shape.c.n_probabilities, "every term must be a table")
    cdef CaseTable cases = CaseTable(shape, codes, shares)
    require(not cases.has_gaps.any(), "the rows must be complete")
    needed = parameters.shape[0], math.prod(shape.n_levels.tolist()), shape.latent_sizes.sum()
    require(np.shape(logits) == needed, "logits have the wrong shape")
    cdef sampled_plan plan = sampled_plan(
        pseudo_count, n_steps, parameters.shape[0], seed, &parameters[0, 0, 0],
        &logits[0, 0, 0], logits.shape[1], logits.shape[2],
    )
    cdef Job running = Job(n_threads, on_progress)
    with nogil:
        outcome = sampled_kernels_for(running.isa).wake_sleep(&shape.c, &cases.c, &plan, &running.c)
    running.finish(outcome)
