/* Markov chains in double precision: given by a table, or by a Boltzmann machine's weights. */
#ifndef PYLOD_MARKOV_H
#define PYLOD_MARKOV_H

#include "common/isa.h"
#include "common/job.h"

/* p(s) ~ exp(s'Ws / 2 + b's). A variable owns a run of units, of which at most one is on. */
typedef struct {
    const double *weights, *bias;
    int64_t n_units, n_variables;
    const int32_t *ends; /* one past each variable's last unit */
} pairwise;

typedef struct {
    /* The equilibrium of an irreducible chain. `transition` is used up. */
    status (*equilibrium)(job *, double *transition, int64_t n_states, double *out);

    /* Continues each path from its first state. `cumulative` holds the rows' running sums. */
    status (*walk)(job *, const double *cumulative, int64_t n_states, int64_t *paths,
                   int64_t n_paths, int64_t length, uint64_t seed);

    /* Gibbs sweeps, in order, over the variables from `first_free` on. */
    status (*sweep)(job *, const pairwise *, int64_t first_free, uint8_t *states, int64_t n_chains,
                    int64_t n_sweeps, uint64_t seed);
} markov_kernels;

ISA_DECLARE(markov_kernels, markov);
static inline const markov_kernels *markov_for(int isa) { return ISA_CHOOSE(markov, isa); }

#endif
