/* The classic wake-sleep algorithm, with samples in both phases and a decaying step. */
#ifndef PYLOD_SAMPLED_H
#define PYLOD_SAMPLED_H

#include "common/isa.h"
#include "common/job.h"
#include "common/mixture.h"

typedef struct {
    double pseudo_count; /* as a part of the total weight */
    int64_t n_steps, n_starts;
    uint64_t seed;
    /* Both are per start, hold the starting point and receive the result. The recognition
     * model has a row of logits for each state of X: L_1 for the first latent, then L_2, ... */
    double *parameters, *logits;
    int64_t n_observed_states, n_logits;
} sampled_plan;

typedef struct {
    status (*wake_sleep)(const mixture_shape *shape, const pattern_table *data,
                         const sampled_plan *plan, job *run);
} sampled_kernels;

ISA_DECLARE(sampled_kernels, sampled_kernels);
#define sampled_kernels_for(isa) ISA_CHOOSE(sampled_kernels, isa)

#endif
