/* The terms that are means over the data. */
#ifndef PYLOD_LOD_DATA_H
#define PYLOD_LOD_DATA_H

#include "lod/lanes.h"

INLINE int64_t data_scratch_size(const mixture_shape *shape) { return 3 * padded_states(shape); }

/* Turns log r_y into g_y = log r_y - sum_j log r(y_j), and returns its mean under r: the gap,
 * whose derivative in a_y is r_y (g_y - gap). */
static vec factorial_gap(const mixture_shape *shape, const vec *posterior, vec *log_ratios)
{
    int64_t n_states = shape->n_states, run = n_states;
    for (int64_t j = 0; j < shape->n_latents; j++) {
        int64_t period = run;
        run /= shape->latent_sizes[j];
        for (int64_t offset = 0; offset < period; offset += run) {
            vec marginal = vec_all(0x1p-1000);
            for (int64_t first = offset; first < n_states; first += period)
                for (int64_t y = first; y < first + run; y++)
                    marginal += posterior[y];
            vec log_marginal = vec_log_positive(marginal);
            for (int64_t first = offset; first < n_states; first += period)
                for (int64_t y = first; y < first + run; y++)
                    log_ratios[y] -= log_marginal;
        }
    }
    vec gap = {0};
    for (int64_t y = 0; y < n_states; y++)
        gap += posterior[y] * log_ratios[y];
    return gap;
}

/* Adds the rows first ... first + LANES - 1, as far as they exist. */
static void add_rows(const model *self, int64_t first, vec *scratch, tally *total)
{
    const lod_problem *problem = self->problem;
    const mixture_shape *shape = problem->shape;
    int64_t n_states = shape->n_states, n = smaller(LANES, problem->data->n_patterns - first);
    const int16_t *codes = problem->data->codes + first * shape->n_variables;
    vec *logs = scratch, *posterior = logs + padded_states(shape);
    vec *derivatives = posterior + padded_states(shape);

    gather(self, codes, n, logs);
    for (int64_t y = 0; y < n_states; y++)
        logs[y] += self->log_prior[y];
    vec peak = exponentiate(n_states, logs, posterior), evidence = {0}, surprise = {0};
    for (int64_t y = 0; y < n_states; y++)
        evidence += posterior[y];
    vec log_likelihood = peak + vec_log_positive(evidence), inverse = 1.0 / evidence;
    for (int64_t y = 0; y < n_states; y++) {
        posterior[y] *= inverse;
        logs[y] -= log_likelihood;
        surprise -= posterior[y] * self->log_prior[y];
    }
    vec gap = problem->gap_weight > 0 ? factorial_gap(shape, posterior, logs) : vec_all(0);

    vec share = load_first(problem->data->shares + first, n);
    vec lod_share = load_first(problem->lod_shares + first, n);
    total->log_likelihood += share * log_likelihood;
    total->surprise += lod_share * surprise;
    total->gap += share * gap;
    vec on_surprise = problem->lod_weight * lod_share, on_gap = problem->gap_weight * share;
    for (int64_t y = 0; y < n_states; y++) {
        derivatives[y] = posterior[y] * (share + on_surprise * (self->log_prior[y] + surprise) -
                                         on_gap * (logs[y] - gap));
        total->prior_gradient[y] += derivatives[y] + on_surprise * posterior[y];
    }
    scatter(self, codes, n, derivatives, total);
}

#endif
