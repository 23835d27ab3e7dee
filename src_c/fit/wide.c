/* The gather and the scatter for wide data. There log p(x, y) is that of the most common pattern,
 * plus a table row for each group in which x differs from it. In images and baskets, most groups do
 * not differ. */
#include "fit/block.h"

INLINE void gather_slices(const layout *data, block part, workspace *work, int64_t first, int count)
{
    const int64_t n_rows = data->n_table_rows, *ends = data->first_offset + part.first + 1;
    const vec *table = work->table + first * n_rows;
    for (int64_t p = 0, at = ends[-1]; p < part.size; p++) {
        vec sum[SLICES_PER_PASS];
        for (int s = 0; s < count; s++)
            sum[s] = work->common[first + s];
        for (; at < ends[p]; at++)
            for (int s = 0; s < count; s++)
                sum[s] += *row_at(table + s * n_rows, data->offsets[at]);
        for (int s = 0; s < count; s++)
            work->joint[(first + s) * work->stride + p] = sum[s];
    }
}

void gather_wide_logs(const layout *data, block part, workspace *work)
{
    OVER_SLICES(data->n_slices, gather_slices, data, part, work);
}

double gather_wide(const layout *data, block part, workspace *work)
{
    gather_wide_logs(data, part, work);
    if (data->shape->n_reals)
        add_densities_in_logs(data, part, work);

    double taken_out = 0;
    for (int64_t p = 0; p < part.size; p++)
        taken_out += data->shares[part.first + p] *
                     leave_log_space(work->joint + p, data->n_slices, work->stride);
    return taken_out;
}

INLINE void scatter_slices(const layout *data, block part, workspace *work, int64_t first,
                           int count)
{
    const int64_t n_rows = data->n_table_rows, stride = work->stride;
    const int64_t *first_offset = data->first_offset + part.first;
    const uint32_t *offsets = data->offsets;
    vec *tallies = work->tallies + first * n_rows, total[SLICES_PER_PASS] = {{0}};
    for (int64_t p = 0; p < part.size; p++) {
        vec posterior[SLICES_PER_PASS], mass = {0};
        for (int s = 0; s < count; s++) {
            posterior[s] = work->joint[(first + s) * stride + p] * work->weight[p];
            total[s] += posterior[s];
            mass += posterior[s];
        }
        if (!vec_any_below(-mass, 0))
            continue;
        for (int64_t at = first_offset[p], end = first_offset[p + 1]; at < end; at++) {
            vec *row = row_at(tallies, offsets[at]);
            for (int s = 0; s < count; s++)
                row[s * n_rows] += posterior[s];
        }
    }
    for (int s = 0; s < count; s++)
        work->total[first + s] += total[s];
}

void scatter_wide(const layout *data, block part, workspace *work)
{
    OVER_SLICES(data->n_slices, scatter_slices, data, part, work);
}
