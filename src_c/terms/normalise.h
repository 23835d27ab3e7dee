/* Turns a variable's counts into its probabilities, for one slice of states. */
#ifndef PYLOD_NORMALISE_H
#define PYLOD_NORMALISE_H

#include "terms/term.h"

/* `counts` may be `next`. A state without cases keeps its previous table. That table may be a
 * leap, which need not sum to one, so it is normalised like the others. */
INLINE void normalise(int64_t n_levels, vec pseudo_count, const vec *previous, const vec *counts,
                      vec *next)
{
    vec total = {0}, previous_total = {0};
    for (int64_t k = 0; k < n_levels; k++)
        total += counts[k] + pseudo_count, previous_total += previous[k];
    vec_mask is_empty = total < LEAST_COUNT;
    vec inverse = 1.0 / vec_max(vec_where(is_empty, previous_total, total), vec_all(LEAST_COUNT));
    for (int64_t k = 0; k < n_levels; k++)
        next[k] = vec_where(is_empty, previous[k], counts[k] + pseudo_count) * inverse;
}

#endif
