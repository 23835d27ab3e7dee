/* Categorical items: p(x_i | y) is a free table. */
#include "terms/term.h"

INLINE void normalise(int64_t n_levels, vec pseudo_count, const vec *previous, const vec *counts,
                      vec *next)
{
    vec total = {0};
    for (int64_t k = 0; k < n_levels; k++)
        total += counts[k] + pseudo_count;
    vec_mask is_empty = total < LEAST_COUNT;
    vec inverse = 1.0 / vec_where(is_empty, vec_all(1), total);
    for (int64_t k = 0; k < n_levels; k++)
        next[k] = vec_where(is_empty, previous[k], (counts[k] + pseudo_count) * inverse);
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t s = 0; s < count_slices(shape); s++) {
        vec pseudo_count = in_real_lanes(shape, s, vec_all(step->pseudo_count), 0);
        const vec *previous = step->previous + s * shape->n_rows;
        const vec *counts = step->statistics + s * shape->n_statistics;
        vec *next = step->next + s * shape->n_rows;
        for (const int64_t *i = self->variables; i < self->variables + self->n_columns; i++) {
            int64_t row = shape->first_row[*i];
            normalise(shape->n_levels[*i], pseudo_count, previous + row, counts + row, next + row);
        }
    }
}

const term_kind PER_ISA(free_tables_term) = {{.name = "free_tables"}, .maximise = maximise};
