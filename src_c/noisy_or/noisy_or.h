/* Noisy-OR networks: independent binary causes y, and findings x with
 *
 *     p(x_i = 0 | y) = q_i(y) = (1 - leak_i) prod_j (1 - a_ji)^y_j,      p_i = 1 - q_i.
 *
 * The findings that are off add a term to log p(x | y) that is linear in y, and it is the same for
 * every row but for the findings that the row lists. So a row costs what it lists. */
#ifndef PYLOD_NOISY_OR_H
#define PYLOD_NOISY_OR_H

#include "common/isa.h"
#include "common/job.h"

/* Every probability is at most 1 - EDGE, and priors and leaks are at least EDGE. */
#define NOISY_OR_EDGE 1e-9
enum { MAX_ENUMERATED_CAUSES = 20 };

typedef struct {
    int64_t n_causes, n_findings;
    const double *priors;      /* [cause] */
    const double *activations; /* [cause][finding], then the leaks: a cause that is always on */
} network;

/* Compressed rows that list the findings that are on (code 1) and the gaps (any other code). */
typedef struct {
    int64_t n_rows;
    const int64_t *starts;
    const int32_t *findings;
    const int8_t *codes;
} sparse_rows;

/* What EM needs, summed over weighted rows. `blame` and `exposure` are shaped like the
 * activations. */
typedef struct {
    const double *weights; /* [row] */
    double *blame;         /* E[y_j / p_i] where i is on; times a_ji, how often j turned it on */
    double *exposure;      /* E[y_j] where i is not a gap */
    double *presence;      /* [cause], then the leaks': E[y_j] */
} tallies;

typedef struct {
    int64_t n_chains;     /* for each row */
    uint8_t *states;      /* [row][chain][cause], updated in place */
    const uint64_t *keys; /* [row]: with the seed, they choose the row's random stream */
    uint64_t seed;
} chains;

typedef struct {
    /* Sums over all joint states, of which the first cause is the highest bit. `marginals` is
     * [row][cause]. `posterior`, [row][state], and `sums` may be NULL. */
    status (*enumerate)(const network *, const sparse_rows *, double *log_likelihood,
                        double *marginals, double *posterior, const tallies *sums, job *run);
    /* Moves each chain one step under p(y) p(x | y)^beta, for each beta in turn. Gives the chains'
     * log importance weights, and their mean p(y_j = 1 | the rest) over the steps at beta = 1. */
    status (*anneal)(const network *, const sparse_rows *, const chains *, const double *betas,
                     int64_t n_steps, double *log_weights, double *marginals, job *run);
    /* Moves each row's one chain by a step, and tallies the states that the chains reach. */
    status (*draw_tallies)(const network *, const sparse_rows *, const chains *, const tallies *,
                           job *run);
    /* Sets losses[row][j] to how far log p(x) would fall if cause j gave way to higher leaks that
     * keep each finding's rate. It is estimated from `n_steps` of each row's one chain. */
    status (*appraise)(const network *, const sparse_rows *, const chains *, int64_t n_steps,
                       double *losses, job *run);
} noisy_or_kernels;

ISA_DECLARE(noisy_or_kernels, noisy_or_kernels);
#define noisy_or_kernels_for(isa) ISA_CHOOSE(noisy_or_kernels, isa)

#endif
