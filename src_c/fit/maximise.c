#include "fit/maximise.h"

#include "fit/factorise.h"

/* `value` in the lanes of real states, `spare` in the rest. */
INLINE vec in_real_lanes(const mixture_shape *shape, int64_t slice, vec value, double spare)
{
    static const double lane_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    double n_real = (double)(shape->n_states - slice * LANES);
    return vec_where(vec_load(lane_numbers) < n_real, value, vec_all(spare));
}

INLINE void normalise_levels(int64_t n_levels, vec pseudo_count, const vec *previous, vec *counts)
{
    vec total = {0};
    for (int64_t k = 0; k < n_levels; k++)
        total += counts[k] += pseudo_count;
    vec_mask is_empty = total < 0x1p-1000;
    vec inverse = 1.0 / vec_where(is_empty, vec_all(1), total);
    for (int64_t k = 0; k < n_levels; k++)
        counts[k] = vec_where(is_empty, previous[k], counts[k] * inverse);
}

void maximise(const mixture_shape *shape, const fit_plan *plan, const vec *previous, vec *counts,
              vec *factorising)
{
    int64_t n_slices = count_slices(shape);
    vec total = {0};
    for (int64_t s = 0; s < n_slices; s++) {
        vec pseudo_count = in_real_lanes(shape, s, vec_all(plan->pseudo_count), 0);
        total += counts[s * shape->n_rows] += pseudo_count;
        for (int64_t i = 0; i < shape->n_variables; i++) {
            int64_t at = s * shape->n_rows + shape->first_row[i];
            normalise_levels(shape->n_levels[i], pseudo_count, previous + at, counts + at);
        }
    }
    double inverse = 1 / vec_sum(total);
    for (int64_t s = 0; s < n_slices; s++)
        counts[s * shape->n_rows] *= inverse;
    if (plan->product_prior && shape->n_latents > 1)
        factorise_prior(shape, counts, factorising);
}

double smoothing_penalty(const mixture_shape *shape, double pseudo_count, const vec *parameters)
{
    vec sum = {0};
    for (int64_t s = 0; pseudo_count > 0 && s < count_slices(shape); s++)
        for (int64_t row = 0; row < shape->n_rows; row++)
            sum += vec_log(in_real_lanes(shape, s, *parameters++, 1));
    return pseudo_count * vec_sum(sum);
}
