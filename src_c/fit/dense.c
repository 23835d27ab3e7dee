/* Dense terms: their densities multiply what the tables gave. */
#include "fit/block.h"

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

    double taken_out = 0;
    for (int64_t p = 0; p < part.size; p++) {
        double peak = largest_of(logs + p, n_slices, stride);
        peak = peak > LOWEST_PEAK ? peak : LOWEST_PEAK;
        for (int64_t s = 0; s < n_slices; s++)
            logs[s * stride + p] -= peak;
        taken_out += data->shares[part.first + p] * peak;
    }
    for (int64_t s = 0; s < n_slices; s++)
        for (int64_t p = 0; p < part.size; p++)
            work->joint[s * stride + p] *= vec_exp(logs[s * stride + p]);
    return taken_out;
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
