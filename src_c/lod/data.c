/* Adds the data's terms of the objective, and their derivatives, a strip of rows at a time. */
#include "lod/data.h"

data_scratch open_data_scratch(const mixture_shape *shape, arena *memory)
{
    return (data_scratch){ARENA_ARRAY(memory, uint32_t, LANES * shape->n_variables),
                          ARENA_ARRAY(memory, vec, padded_states(shape)),
                          ARENA_ARRAY(memory, vec, shape->n_states),
                          ARENA_ARRAY(memory, vec, padded_states(shape))};
}

/* Loads n values, and fills the other lanes with zeros. */
INLINE vec load_first(const double *values, int64_t n)
{
    vec loaded = {0};
    for (int64_t lane = 0; lane < n; lane++)
        loaded[lane] = values[lane];
    return loaded;
}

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

void add_rows(const lod_problem *problem, const log_table *table, int64_t first,
              const data_scratch *own, tally *total)
{
    const mixture_shape *shape = problem->shape;
    int64_t n_states = shape->n_states, n = smaller(LANES, problem->data->n_patterns - first);
    const double *log_prior = table->prior;
    vec *logs = own->logs, *posterior = own->posterior, *derivatives = own->derivatives;

    list_patterns(shape, problem->data, first, LANES, own->offsets);
    gather_joint(table, own->offsets, shape->n_variables, logs);
    vec peak = exponentiate(n_states, logs, posterior), evidence = {0}, surprise = {0};
    for (int64_t y = 0; y < n_states; y++)
        evidence += posterior[y];
    vec log_likelihood = peak + vec_log_positive(evidence), inverse = 1.0 / evidence;
    for (int64_t y = 0; y < n_states; y++) {
        posterior[y] *= inverse;
        logs[y] -= log_likelihood;
        surprise -= posterior[y] * log_prior[y];
    }
    vec gap = problem->gap_weight > 0 ? factorial_gap(shape, posterior, logs) : vec_all(0);

    vec share = load_first(problem->data->shares + first, n);
    vec lod_share = load_first(problem->lod_shares + first, n);
    total->log_likelihood += share * log_likelihood;
    total->surprise += lod_share * surprise;
    total->gap += share * gap;
    vec on_surprise = problem->lod_weight * lod_share, on_gap = problem->gap_weight * share;
    for (int64_t y = 0; y < n_states; y++) {
        derivatives[y] = posterior[y] * (share + on_surprise * (log_prior[y] + surprise) -
                                         on_gap * (logs[y] - gap));
        total->prior_gradient[y] += derivatives[y] + on_surprise * posterior[y];
    }
    scatter_strip(shape, own->offsets, shape->n_variables, derivatives, total);
}
