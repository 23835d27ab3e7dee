/* The gather and the scatter for narrow data, where p(x, y) is a product of one table row per
 * group, and needs no exp and no log. */
#include "fit/block.h"

void gather_narrow(const layout *data, block part, workspace *work)
{
    const int64_t n_groups = data->n_groups;
    for (int64_t s = 0; s < data->n_slices; s++) {
        const vec *table = work->table + s * data->n_table_rows;
        const tile_rows *rows = rows_from(data, part.first);
        vec *joint = work->joint + s * work->stride;
        for (int64_t tile = 0; tile < part.size; tile += TILE, rows += n_groups) {
            vec product[TILE];
            for (int p = 0; p < TILE; p++)
                product[p] = *row_of(table, rows, p);
            for (int64_t g = 1; g < n_groups; g++)
                for (int p = 0; p < TILE; p++)
                    product[p] *= *row_of(table, rows + g, p);
            for (int p = 0; p < TILE; p++)
                joint[tile + p] = product[p];
        }
    }
}

void scatter_narrow(const layout *data, block part, workspace *work)
{
    const int64_t n_groups = data->n_groups;
    const double *weight = work->weight;
    vec *tallies = work->tallies;
    for (int64_t s = 0; s < data->n_slices; s++, tallies += data->n_table_rows) {
        const tile_rows *rows = rows_from(data, part.first);
        /* The offsets are read one turn ahead, because the processor holds a load back behind
         * stores that might overlap it. */
        tile_rows next = *rows;
        const vec *joint = work->joint + s * work->stride;
        for (int64_t tile = 0; tile < part.size; tile += TILE) {
            vec posterior[TILE];
            for (int p = 0; p < TILE; p++)
                posterior[p] = joint[tile + p] * weight[tile + p];
            for (int64_t g = 0; g < n_groups; g++) {
                tile_rows now = next;
                next = *++rows;
                for (int p = 0; p < TILE; p++)
                    *row_of(tallies, &now, p) += posterior[p];
            }
        }
    }
}

/* Computes log p(x, y) in one slice. It goes back to the parameters, because even a row of the
 * look-up table may have underflowed. */
static vec log_joint(const layout *data, const tile_rows *rows, int p, const vec *parameters)
{
    vec sum = vec_log(parameters[0]);
    for (const group *g = data->groups; g < data->groups + data->n_groups; g++, rows++) {
        int64_t row = (int64_t)(offset_in(rows, p) / sizeof(vec)) - g->first_row;
        for (int64_t i = g->first_variable; i < g->end_variable; row /= data->n_answers[i++]) {
            int64_t answer = row % data->n_answers[i];
            if (answer < data->shape->n_levels[i])
                sum += vec_log(parameters[data->shape->first_row[i] + answer]);
        }
    }
    return sum;
}

void gather_narrow_logs(const layout *data, block part, const vec *parameters, workspace *work)
{
    for (int64_t s = 0; s < data->n_slices; s++, parameters += data->shape->n_rows)
        for (int64_t p = 0; p < part.size; p++)
            work->joint[s * work->stride + p] =
                log_joint(data, rows_from(data, part.first + p), p % TILE, parameters);
}

double gather_underflowed(const layout *data, block part, int64_t p, const vec *parameters,
                          workspace *work)
{
    const tile_rows *rows = rows_from(data, part.first + p);
    vec *joint = work->joint + p;
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec logs = log_joint(data, rows, p % TILE, parameters + s * data->shape->n_rows);
        joint[s * work->stride] =
            data->shape->n_reals ? logs + work->log_densities[s * work->stride + p] : logs;
    }
    double peak = leave_log_space(joint, data->n_slices, work->stride);
    for (int64_t s = 0; peak == -INFINITY && s < data->n_slices; s++)
        joint[s * work->stride] = parameters[s * data->shape->n_rows];
    return peak;
}
