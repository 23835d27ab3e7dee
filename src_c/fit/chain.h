/* The E-step of a hidden Markov chain, which puts forward and backward passes between the gather
 * and the scatter.
 *
 * A piece is a whole sequence, or a part of a long one. A bundle is TILE pieces side by side, and
 * each of its tiles holds one step of them. With pieces in the lanes, no sum crosses a vector. The
 * pieces of a long sequence can be treated apart too, once walk.c has found the probabilities at
 * their ends.
 *
 * The quick pass works with masses, which are probabilities up to a scale. It adds LEAK to the
 * probability of every move, which keeps all the masses in range, and it counts how often the
 * posterior expects a path to use that leak. The count could show in the results where a state is
 * all but ruled out for a while and cannot be entered again. The E-step is then repeated in
 * logs. */
#ifndef PYLOD_FIT_CHAIN_H
#define PYLOD_FIT_CHAIN_H

#include "common/moves.h"
#include "fit/team.h"
#include "terms/chain.h"

#define LEAK 0x1p-200

#define expect_chain PER_ISA(expect_chain)
#define fill_chain_tables PER_ISA(fill_chain_tables)
#define fill_first_states PER_ISA(fill_first_states)
#define fill_step_moves PER_ISA(fill_step_moves)
#define walk_long_sequences PER_ISA(walk_long_sequences)

/* Does what `expect` does, but leaves out the layout's `log_constant`. */
double expect_chain(const team *crew, const vec *parameters, vec *statistics);

/* Does what `fill_tables` does, and makes ready the chain's own parameters. */
void fill_chain_tables(const layout *data, const void *parameters, workspace *work);

/* Fills `first`, which has a vec for each state, with p(y_1) of a bundle's LANES pieces from `lane`
 * on. */
void fill_first_states(const layout *data, const workspace *work, int64_t bundle, int64_t lane,
                       vec *first);

/* Fills `moves`, [from][to], with the chain's table number `table`. With covariates, the lanes get
 * the moves into the LANES neighbouring patterns from `pattern` on. */
void fill_step_moves(const layout *data, const workspace *work, int64_t table, int64_t pattern,
                     vec *moves);

/* Fills the team's `entries` and `exits`, with masses or with their logs. */
void walk_long_sequences(const team *crew, const vec *parameters, bool in_logs);

INLINE block bundle_of(const chain_table *chain, int64_t bundle)
{
    const int64_t *edges = chain->edges + bundle;
    return (block){edges[0] * TILE, (edges[1] - edges[0]) * TILE};
}

#endif
