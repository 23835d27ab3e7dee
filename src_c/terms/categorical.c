/* Categorical items: p(x_i | y) is a free table. */
#include "terms/normalise.h"

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    return self->n_variables && !self->n_settings;
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t s = 0; s < count_slices(shape); s++) {
        vec pseudo_count = in_real_lanes(shape, s, vec_all(step->pseudo_count), 0);
        const vec *previous = step->previous + s * shape->n_rows;
        const vec *counts = step->statistics + s * shape->n_statistics;
        vec *next = step->next + s * shape->n_rows;
        for (const int64_t *i = self->variables; i < self->variables + self->n_variables; i++) {
            int64_t row = shape->first_row[*i];
            normalise(shape->n_levels[*i], pseudo_count, previous + row, counts + row, next + row);
        }
    }
}

const term_kind PER_ISA(free_tables_term) = {"free_tables", measure, .maximise = maximise};
