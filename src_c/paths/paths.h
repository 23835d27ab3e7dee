/* Finds what a hidden Markov model says about the states of given sequences. It works in logs, so a
 * state may fall behind by any factor and come back, and a zero stays exactly zero. */
#ifndef PYLOD_PATHS_H
#define PYLOD_PATHS_H

#include "common/isa.h"
#include "common/job.h"

/* Sequence i has the steps edges[i] ... edges[i + 1] - 1, and at least one. */
typedef struct {
    int64_t n_states, n_sequences;
    const int64_t *edges;
    const double *first; /* p(y_1), a row for each sequence */
    /* There is one table of moves, or one for each step after the first. A table is [from][to] or,
     * with covariates, logits [from][term][to] whose intercepts are -inf where a move is
     * forbidden. */
    int64_t n_tables, n_terms;
    const double *moves;
    const double *terms; /* a row for each step */
} hidden_chain;

/* `table` has a row for each step and a column for each state. On entry it holds log
 * p(x_t | y_t). */
typedef struct {
    /* Leaves log p(y_t | x_1 ... x_t) in `table` or, with `smooth`, p(y_t | x). A step that the
     * model rules out counts as blank, and its sequence gets a log-likelihood of -inf. `n_possible`
     * counts each sequence's steps before the first such step. */
    status (*filter)(const hidden_chain *chain, double *table, bool smooth, double *log_likelihood,
                     int64_t *n_possible, job *run);
    /* Finds each sequence's most probable path, and overwrites `table`. Ties go to the lower
     * state. */
    status (*best_paths)(const hidden_chain *chain, double *table, int64_t *states,
                         int64_t *n_possible, job *run);
    /* Draws a path from the prior for each sequence. `draws` has a number in [0, 1) for each
     * step. */
    status (*draw_paths)(const hidden_chain *chain, const double *draws, int64_t *states, job *run);
    /* Adds sum_i origins[t][i][j] sums[t - 1][i] to sums[t][j], for t = 1 ... n_steps - 1 in turn.
     * Each sums[t][j] is a row of `width` values. */
    status (*carry)(int64_t n_steps, int64_t n_states, int64_t width, const double *origins,
                    double *sums, job *run);
} paths_kernels;

ISA_DECLARE(paths_kernels, paths_kernels);
#define paths_kernels_for(isa) ISA_CHOOSE(paths_kernels, isa)

#endif
