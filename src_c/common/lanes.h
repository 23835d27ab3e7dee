/* Computes log p(x, y) with values of x in the lanes. Here a strip is LANES values of x, held as
 * one vec for each latent state, so that no sum over states has to cross lanes. */
#ifndef PYLOD_LANES_H
#define PYLOD_LANES_H

#include <float.h>

#include "common/log_joint.h"

/* Sets logs[y] = sum_i log p(x_i | y) for a strip whose rows are listed in `offsets` (see
 * log_joint.h). `logs` must have room for padded_states vecs. */
INLINE void gather_strip(const log_table *table, const uint32_t *offsets, int64_t n_variables,
                         vec *logs)
{
    for (int64_t s = 0; s < count_slices(table->shape); s++) {
        vec by_row[LANES];
        sum_logs(table, s, offsets, n_variables, LANES, vec_all(0), by_row);
        vec_transpose(by_row, logs + s * LANES);
    }
}

/* Does the same and adds the log of the prior, so that logs[y] = log p(x, y). */
INLINE void gather_joint(const log_table *table, const uint32_t *offsets, int64_t n_variables,
                         vec *logs)
{
    gather_strip(table, offsets, n_variables, logs);
    for (int64_t y = 0; y < table->shape->n_states; y++)
        logs[y] += table->prior[y];
}

/* Returns each lane's largest log, which is finite even if every state is ruled out. */
INLINE vec peak_of(int64_t n_states, const vec *logs)
{
    vec peak = vec_all(-DBL_MAX);
    for (int64_t y = 0; y < n_states; y++)
        peak = vec_max(peak, logs[y]);
    return peak;
}

/* Sets scaled[y] = exp(logs[y] - peak), and returns the peak. */
INLINE vec exponentiate(int64_t n_states, const vec *logs, vec *scaled)
{
    vec peak = peak_of(n_states, logs);
    for (int64_t y = 0; y < n_states; y++)
        scaled[y] = vec_exp(logs[y] - peak);
    return peak;
}

#endif
