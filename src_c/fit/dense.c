/* Narrow data with dense terms: their densities multiply what the tables gave. */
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
    add_log_densities(data->shape, work->prepared, reals_of(data, part), logs, stride);

    double taken_out = 0;
    for (int64_t p = 0; p < part.size; p++) {
        double peak = largest_of(logs + p, n_slices, stride);
        for (int64_t s = 0; s < n_slices; s++)
            logs[s * stride + p] -= peak;
        taken_out += data->shares[part.first + p] * peak;
    }
    for (int64_t s = 0; s < n_slices; s++)
        for (int64_t p = 0; p < part.size; p++)
            work->joint[s * stride + p] *= vec_exp(logs[s * stride + p]);
    return taken_out;
}
