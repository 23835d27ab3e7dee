/* Markov chains in double precision: given by a table, or by a Boltzmann machine's weights. */
#ifndef PYLOD_MARKOV_H
#define PYLOD_MARKOV_H

#include "common/isa.h"
#include "common/job.h"

/* A Boltzmann machine, in which p(s) is proportional to exp(s'Ws / 2 + b's). A variable owns a run
 * of units, of which at most one is on. */
typedef struct {
    const double *weights, *bias;
    int64_t n_units, n_variables;
    const int32_t *ends; /* one past each variable's last unit */
} pairwise;

typedef struct {
    /* Finds the equilibrium of an irreducible chain, and overwrites `transition`. */
    status (*equilibrium)(double *transition, int64_t n_states, double *out, job *run);

    /* Continues each path from its first state. `cumulative` holds the rows' running sums. */
    status (*walk)(const double *cumulative, int64_t n_states, int64_t *paths, int64_t n_paths,
                   int64_t length, uint64_t seed, job *run);

    /* Runs Gibbs sweeps, each of which draws the variables from `first_free` on in order. */
    status (*sweep)(const pairwise *, int64_t first_free, uint8_t *states, int64_t n_chains,
                    int64_t n_sweeps, uint64_t seed, job *run);
} markov_kernels;

ISA_DECLARE(markov_kernels, markov_kernels);
#define markov_kernels_for(isa) ISA_CHOOSE(markov_kernels, isa)

#endif
