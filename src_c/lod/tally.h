/* How the terms of the objective reach its gradient.
 *
 * With a_y = log p(x, y), r = softmax(a) and v_y = -log p(y), the derivatives are
 *
 *     d log p(x) / d a_y = r_y        d f / d a_y = r_y (v_y - f)        d f / d v_y = r_y
 *
 * and a_y is a sum of logs of parameters, each of which receives the whole derivative. */
#ifndef PYLOD_LOD_TALLY_H
#define PYLOD_LOD_TALLY_H

#include "common/lanes.h"

/* What one unit of work adds up. Units do not depend on the thread count. */
typedef struct {
    vec *gradient;       /* in slices; row 0 takes what falls to gaps, and is overwritten */
    vec *prior_gradient; /* per state, with lanes still to be added */
    vec log_likelihood, surprise, gap, normaliser;
} tally;

/* This reverses gather_strip: it hands each derivative to the logs that made its sum. */
INLINE void scatter_strip(const mixture_shape *shape, const uint32_t *offsets, int64_t n_variables,
                          const vec *derivatives, const tally *total)
{
    for (int64_t s = 0; s < count_slices(shape); s++) {
        vec by_row[LANES], *gradient = total->gradient + s * shape->n_rows;
        vec_transpose(derivatives + s * LANES, by_row);
        for (int64_t i = 0; i < n_variables; i++)
            for (int p = 0; p < LANES; p++)
                *row_at(gradient, offsets[i * LANES + p]) += by_row[p];
    }
}

#endif
