/* Sums log p(x, y) = log p(y) + sum_i log p(x_i | y) for a few values of x side by side.
 *
 * Each x is first listed as the byte offsets of its rows within a slice, and that list serves every
 * slice. With `width` values of x, variable i of the p-th is at offsets[i * width + p]. */
#ifndef PYLOD_LOG_JOINT_H
#define PYLOD_LOG_JOINT_H

#include "common/arena.h"
#include "common/slices.h"

/* The logs of a model's parameters. */
typedef struct {
    const mixture_shape *shape;
    vec *slices;   /* row 0 holds zeros, which is what a gap adds */
    double *prior; /* with room for whole slices */
} log_table;

INLINE int64_t padded_states(const mixture_shape *shape) { return count_slices(shape) * LANES; }

static inline log_table open_log_table(const mixture_shape *shape, arena *memory)
{
    return (log_table){shape, ARENA_ARRAY(memory, vec, count_slices(shape) * shape->n_rows),
                       ARENA_ARRAY(memory, double, padded_states(shape))};
}

/* Moves the prior out of row 0, which can then stand for a gap. */
static inline void set_prior_apart(const log_table *self)
{
    for (int64_t s = 0; s < count_slices(self->shape); s++) {
        vec_store(self->prior + s * LANES, self->slices[s * self->shape->n_rows]);
        self->slices[s * self->shape->n_rows] = vec_all(0);
    }
}

static inline void fill_from_logs(const log_table *self, const double *logs)
{
    to_slices(self->shape, logs, self->slices);
    set_prior_apart(self);
}

/* Takes the logs of the parameters. Spare lanes get -inf, like any state that never happens. */
static inline void fill_from_parameters(const log_table *self, const double *parameters)
{
    to_slices(self->shape, parameters, self->slices);
    for (int64_t i = 0; i < count_slices(self->shape) * self->shape->n_rows; i++)
        self->slices[i] = vec_log(self->slices[i]);
    set_prior_apart(self);
}

/* Lists `width` patterns from `first` on. Those past the last are all gaps. */
INLINE void list_patterns(const mixture_shape *shape, const pattern_table *rows, int64_t first,
                          int width, uint32_t *offsets)
{
    int64_t n_variables = shape->n_variables, n = smaller(width, rows->n_patterns - first);
    const int16_t *codes = rows->codes + first * n_variables;
    if (n < width)
        memset(offsets, 0, (size_t)(width * n_variables) * sizeof *offsets);
    for (int64_t p = 0; p < n; p++, codes += n_variables)
        for (int64_t i = 0; i < n_variables; i++) {
            int64_t row = codes[i] < 0 ? 0 : shape->first_row[i] + codes[i];
            offsets[i * width + p] = offset_of_row(row);
        }
}

/* Sets sums[p] = start + sum_i log p(x_i | y) in slice s. If `width` is a constant, the sums stay
 * in registers. */
INLINE void sum_logs(const log_table *self, int64_t s, const uint32_t *offsets, int64_t n_variables,
                     int width, vec start, vec *sums)
{
    const vec *slice = self->slices + s * self->shape->n_rows;
    for (int p = 0; p < width; p++)
        sums[p] = start;
    for (int64_t i = 0; i < n_variables; i++)
        for (int p = 0; p < width; p++)
            sums[p] += *row_at(slice, *offsets++);
}

#endif
