/* Narrow data: p(x, y) is a product of one table row per group, with no exp and no log. */
#include "fit/block.h"

void gather_narrow(const layout *data, block part, workspace *work)
{
    const int64_t n_groups = data->n_groups;
    for (int64_t s = 0; s < data->n_slices; s++) {
        const vec *table = work->table + s * data->n_table_rows;
        const uint32_t *offsets = data->offsets + part.first * n_groups;
        vec *joint = work->joint + s * work->stride;
        for (int64_t tile = 0; tile < part.size; tile += TILE) {
            vec product[TILE];
            for (int p = 0; p < TILE; p++)
                product[p] = *row_at(table, *offsets++);
            for (int64_t g = 1; g < n_groups; g++)
                for (int p = 0; p < TILE; p++)
                    product[p] *= *row_at(table, *offsets++);
            for (int p = 0; p < TILE; p++)
                joint[tile + p] = product[p];
        }
    }
}

void scatter_narrow(const layout *data, block part, workspace *work)
{
    const int64_t n_groups = data->n_groups;
    const double *weight = work->weight;
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec *tallies = work->tallies + s * data->n_table_rows;
        const uint32_t *offsets = data->offsets + part.first * n_groups;
        const vec *joint = work->joint + s * work->stride;
        for (int64_t tile = 0; tile < part.size; tile += TILE) {
            vec posterior[TILE];
            for (int p = 0; p < TILE; p++)
                posterior[p] = joint[tile + p] * weight[tile + p];
            for (int64_t g = 0; g < n_groups; g++)
                for (int p = 0; p < TILE; p++)
                    *row_at(tallies, *offsets++) += posterior[p];
        }
    }
}

double gather_underflowed(const layout *data, block part, int64_t p, const vec *parameters,
                          workspace *work)
{
    const uint32_t *offsets = data->offsets + (part.first + p - p % TILE) * data->n_groups + p % TILE;
    vec *joint = work->joint + p;
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec sum = {0};
        for (int64_t g = 0; g < data->n_groups; g++)
            sum += vec_log(*row_at(work->table + s * data->n_table_rows, offsets[g * TILE]));
        joint[s * work->stride] = sum;
    }
    double peak = leave_log_space(joint, data->n_slices, work->stride);
    for (int64_t s = 0; peak == -INFINITY && s < data->n_slices; s++)
        joint[s * work->stride] = parameters[s * data->shape->n_rows];
    return peak;
}
