/* Says where a chain's parameters and statistics lie, for the M-step (chain.c) and the E-step
 * (fit/chain.c).
 *
 * A choice is a distribution over the states: that of the first step, or that of the moves from one
 * origin. The moves form one table, or one for each step after the first. A choice has a row of
 * probabilities and a row of counts. With covariates, a logit's coefficients follow the first, and
 * its statistics follow the second. */
#ifndef PYLOD_TERMS_CHAIN_H
#define PYLOD_TERMS_CHAIN_H

#include "terms/logit.h"

/* A chain's settings begin with these sizes, in which the terms of a logit include its intercept.
 * Then come the reaches (see logit.h) of the first state's terms, those of the moves' terms, and a
 * table [from][to] that is zero where a move is forbidden. */
enum { N_MOVE_TABLES, N_FIRST_TERMS, N_MOVE_TERMS, N_CHAIN_SIZES };

typedef struct {
    int64_t n_terms;        /* zero without covariates */
    int64_t row, statistic; /* of its probabilities and its counts, among the term's own */
    const double *reaches;
    const double *allowed; /* for each state; NULL allows all */
} choice;

INLINE int64_t count_statistics(int64_t n_terms) { return 1 + n_terms + triangle(n_terms); }

INLINE int64_t count_move_tables(const model_term *chain)
{
    return (int64_t)chain->settings[N_MOVE_TABLES];
}

INLINE choice first_choice(const model_term *chain)
{
    return (choice){(int64_t)chain->settings[N_FIRST_TERMS], 0, 0, chain->settings + N_CHAIN_SIZES,
                    NULL};
}

INLINE choice move_choice(const mixture_shape *shape, const model_term *chain, int64_t table,
                          int64_t origin)
{
    choice first = first_choice(chain);
    int64_t n = (int64_t)chain->settings[N_MOVE_TERMS], before = table * shape->n_states + origin;
    const double *reaches = first.reaches + first.n_terms;
    return (choice){n, 1 + first.n_terms + before * (1 + n),
                    count_statistics(first.n_terms) + before * count_statistics(n), reaches,
                    reaches + n + origin * shape->n_states};
}

#endif
