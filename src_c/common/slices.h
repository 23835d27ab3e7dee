/* Tables whose latent states fill the vector lanes.
 *
 * A slice is all of a table's rows for LANES neighbouring states. Row r of slice s is the vec at
 * [s * n_rows + r], so a pass needs only one slice at a time in the cache. The spare lanes of the
 * last slice hold zeros, like states that never happen. */
#ifndef PYLOD_SLICES_H
#define PYLOD_SLICES_H

#include "common/mixture.h"
#include "common/simd_math.h"

/* Patterns are taken a tile at a time, which is enough independent work to hide every latency. */
enum { TILE = 8 };

INLINE int64_t count_slices(const mixture_shape *shape) { return ceil_div(shape->n_states, LANES); }

/* This many slices share one pass over the table rows that a pattern lists. */
enum { SLICES_PER_PASS = 4 };

/* Calls function(arguments, first slice, count) until all slices are done. The count is always a
 * constant, so that the function's sums can stay in registers. */
#define OVER_SLICES(n_slices, function, ...)                       \
    for (int64_t s_ = 0; s_ < (n_slices); s_ += SLICES_PER_PASS)   \
        switch ((n_slices) - s_) {                                 \
        case 1: function(__VA_ARGS__, s_, 1); break;               \
        case 2: function(__VA_ARGS__, s_, 2); break;               \
        case 3: function(__VA_ARGS__, s_, 3); break;               \
        default: function(__VA_ARGS__, s_, SLICES_PER_PASS);       \
        }

/* Finds a row by its offset in bytes, which saves a shift in the innermost loops. */
INLINE vec *row_at(const vec *slice, uint32_t offset) { return (vec *)((char *)slice + offset); }
INLINE uint32_t offset_of_row(int64_t row) { return (uint32_t)((size_t)row * sizeof(vec)); }

/* Finds state y's entry in a row of a table that has `n_rows`. The entry in the next row lies LANES
 * doubles further on. */
INLINE double *cell_of(vec *slices, int64_t n_rows, int64_t row, int64_t y)
{
    return (double *)(slices + y / LANES * n_rows + row) + y % LANES;
}

/* Returns `value` in the lanes that stand for states, and `spare` in the rest. */
INLINE vec in_real_lanes(const mixture_shape *shape, int64_t slice, vec value, double spare)
{
    static const double lane_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    double n_real = (double)(shape->n_states - slice * LANES);
    return vec_where(vec_load(lane_numbers) < n_real, value, vec_all(spare));
}

static inline void rows_to_slices(const mixture_shape *shape, int64_t n_rows, const double *table,
                                  vec *slices)
{
    for (int64_t first = 0; first < shape->n_states; first += LANES)
        for (int64_t row = 0; row < n_rows; row++) {
            const double *from = table + row * shape->n_states + first;
            vec lanes = {0};
            for (int64_t lane = 0; lane < smaller(LANES, shape->n_states - first); lane++)
                lanes[lane] = from[lane];
            *slices++ = lanes;
        }
}

static inline void rows_from_slices(const mixture_shape *shape, int64_t n_rows, const vec *slices,
                                    double *table)
{
    for (int64_t first = 0; first < shape->n_states; first += LANES)
        for (int64_t row = 0; row < n_rows; row++, slices++)
            for (int64_t lane = 0; lane < smaller(LANES, shape->n_states - first); lane++)
                table[row * shape->n_states + first + lane] = (*slices)[lane];
}

/* These two do the same for a table that is shaped like the parameters. */
static inline void to_slices(const mixture_shape *shape, const double *table, vec *slices)
{
    rows_to_slices(shape, shape->n_rows, table, slices);
}

static inline void from_slices(const mixture_shape *shape, const vec *slices, double *table)
{
    rows_from_slices(shape, shape->n_rows, slices, table);
}

/* Returns the largest entry in one pattern's slices, which lie `stride` apart. */
INLINE double largest_of(const vec *joint, int64_t n_slices, int64_t stride)
{
    vec peaks = joint[0];
    for (int64_t s = 1; s < n_slices; s++)
        peaks = vec_max(peaks, joint[s * stride]);
    return vec_largest(peaks);
}

/* Turns one pattern's log p(x, y), `stride` apart, into p(x, y) over its largest entry, and
 * returns the log of that entry. If every state is ruled out, returns -inf and changes nothing. */
INLINE double leave_log_space(vec *joint, int64_t n_slices, int64_t stride)
{
    double peak = largest_of(joint, n_slices, stride);
    for (int64_t s = 0; peak > -INFINITY && s < n_slices; s++)
        joint[s * stride] = vec_exp(joint[s * stride] - peak);
    return peak;
}

#endif
