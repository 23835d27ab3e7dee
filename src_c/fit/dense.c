/* Multiplies what the tables gave by the densities of the dense terms. */
#include "fit/block.h"

/* Does what `largest_of` does for LANES neighbouring patterns, at the price of about one. */
INLINE vec largest_of_each(const vec *logs, int64_t n_slices, int64_t stride)
{
    vec peaks[LANES];
    for (int p = 0; p < LANES; p++)
        peaks[p] = logs[p];
    for (int64_t s = 1; s < n_slices; s++)
        for (int p = 0; p < LANES; p++)
            peaks[p] = vec_max(peaks[p], logs[s * stride + p]);
#pragma GCC unroll 3
    for (int count = LANES / 2; count > 0; count /= 2)
        for (int p = 0; p < count; p++) {
            vec a = peaks[2 * p], b = peaks[2 * p + 1];
            peaks[p] = vec_max(even_lanes(a, b), odd_lanes(a, b));
        }
    return peaks[0];
}

double apply_densities(const layout *data, block part, workspace *work)
{
    const int64_t n_slices = data->n_slices, stride = work->stride;
    vec *logs = work->log_densities;
    for (int64_t s = 0; s < n_slices; s++) {
        vec start = in_real_lanes(data->shape, s, vec_all(0), -INFINITY);
        for (int64_t p = 0; p < part.size; p++)
            logs[s * stride + p] = start;
    }
    e_step step = dense_step(data, part, work, logs, NULL);
    add_log_densities(&step);

    double *peaks = work->weight; /* which is not yet in use */
    vec taken_out = {0};
    for (int64_t p = 0; p < part.size; p += LANES) {
        vec peak = vec_max(largest_of_each(logs + p, n_slices, stride), vec_all(LOWEST_PEAK));
        vec_store(peaks + p, peak);
        taken_out += vec_load(data->shares + part.first + p) * peak;
    }
    for (int64_t s = 0; s < n_slices; s++) {
        vec *joint = work->joint + s * stride;
        for (int64_t tile = 0; tile < part.size; tile += TILE)
            for (int64_t p = tile; p < tile + TILE; p++)
                joint[p] *= vec_exp(logs[s * stride + p] -= peaks[p]);
    }
    return vec_sum(taken_out);
}

void tally_prior(const layout *data, block part, workspace *work)
{
    for (int64_t s = 0; s < data->n_slices; s++) {
        const vec *joint = work->joint + s * work->stride;
        vec sums[TILE] = {{0}};
        for (int64_t tile = 0; tile < part.size; tile += TILE)
            for (int p = 0; p < TILE; p++)
                sums[p] += joint[tile + p] * work->weight[tile + p];
        for (int p = 0; p < TILE; p++)
            work->tallies[s * data->n_table_rows] += sums[p];
    }
}

void add_densities_in_logs(const layout *data, block part, workspace *work)
{
    e_step step = dense_step(data, part, work, work->joint, NULL);
    add_log_densities(&step);
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec lowest = in_real_lanes(data->shape, s, vec_all(LOWEST_PEAK), -INFINITY);
        vec *joint = work->joint + s * work->stride;
        for (int64_t p = 0; p < part.size; p++)
            joint[p] = vec_max(joint[p], lowest);
    }
}
