/* LANES values of x at a time, with one vec per latent state, so that no sum crosses lanes.
 *
 * With a_y = log p(x, y), r = softmax(a) and v_y = -log p(y), the derivatives are
 *
 *     d log p(x) / d a_y = r_y        d f / d a_y = r_y (v_y - f)        d f / d v_y = r_y
 *
 * and a_y is a sum of logs of parameters, each of which receives the whole derivative. */
#ifndef PYLOD_LANES_H
#define PYLOD_LANES_H

#include "common/slices.h"
#include "lod/lod.h"

typedef struct {
    const lod_problem *problem;
    const double *log_prior;
    const vec *logs; /* in slices */
} model;

/* What one unit of work adds up. Units do not depend on the thread count. */
typedef struct {
    vec *gradient;       /* in slices; row 0 is left alone */
    vec *prior_gradient; /* per state, with lanes still to be added */
    vec log_likelihood, surprise, gap, normaliser;
} tally;

/* The vecs in an array that has one per state, and room for whole slices. */
INLINE int64_t padded_states(const mixture_shape *shape) { return count_slices(shape) * LANES; }

/* sums[y] = sum_i log p(x_i | y) for `n` rows of codes; further lanes get zero. */
INLINE void gather(const model *self, const int16_t *codes, int64_t n, vec *sums)
{
    const mixture_shape *shape = self->problem->shape;
    for (int64_t s = 0; s < count_slices(shape); s++) {
        const vec *logs = self->logs + s * shape->n_rows;
        vec by_row[LANES] = {{0}};
        for (int64_t p = 0; p < n; p++)
            for (int64_t i = 0; i < shape->n_variables; i++)
                if (codes[p * shape->n_variables + i] >= 0)
                    by_row[p] += logs[shape->first_row[i] + codes[p * shape->n_variables + i]];
        vec_transpose(by_row, sums + s * LANES);
    }
}

/* The reverse of `gather`: hands each derivative to the logs that made its sum. */
INLINE void scatter(const model *self, const int16_t *codes, int64_t n, const vec *derivatives,
                    tally *total)
{
    const mixture_shape *shape = self->problem->shape;
    for (int64_t s = 0; s < count_slices(shape); s++) {
        vec by_row[LANES], *gradient = total->gradient + s * shape->n_rows;
        vec_transpose(derivatives + s * LANES, by_row);
        for (int64_t p = 0; p < n; p++)
            for (int64_t i = 0; i < shape->n_variables; i++)
                if (codes[p * shape->n_variables + i] >= 0)
                    gradient[shape->first_row[i] + codes[p * shape->n_variables + i]] += by_row[p];
    }
}

/* scaled[y] = exp(logs[y] - peak), where the returned peak is each lane's largest log. */
INLINE vec exponentiate(int64_t n_states, const vec *logs, vec *scaled)
{
    vec peak = logs[0];
    for (int64_t y = 1; y < n_states; y++)
        peak = vec_max(peak, logs[y]);
    for (int64_t y = 0; y < n_states; y++)
        scaled[y] = vec_exp(logs[y] - peak);
    return peak;
}

/* Up to LANES values, then zeros. */
INLINE vec load_first(const double *values, int64_t n)
{
    vec loaded = {0};
    for (int64_t lane = 0; lane < n; lane++)
        loaded[lane] = values[lane];
    return loaded;
}

#endif
