/* Dependent categorical items form one variable, whose levels are the cells of their cross-table.
 * The first item varies slowest.
 *
 * The look-up tables serve a pattern that has all of these answers, or none. For any other pattern
 * that variable is a gap, the real columns hold the items' codes, and the cells that agree with
 * those are summed here. The settings are the items' numbers of levels. */
#include "terms/normalise.h"

static bool measure(const mixture_shape *shape, model_term *self)
{
    if (self->n_variables != 1 || self->n_settings != self->n_reals)
        return false;
    double n_cells = 1;
    for (int64_t m = 0; m < self->n_settings; m++)
        n_cells *= self->settings[m] >= 1 ? floor(self->settings[m]) : 0;
    self->n_statistics = shape->n_levels[self->variables[0]];
    return n_cells == (double)self->n_statistics;
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    int64_t row = shape->first_row[self->variables[0]];
    for (int64_t s = 0; s < count_slices(shape); s++) {
        const vec *complete = step->statistics + s * shape->n_statistics + row;
        const vec *partial = step->statistics + own_statistics(shape, self, s);
        const vec *previous = step->previous + s * shape->n_rows + row;
        vec *next = step->next + s * shape->n_rows + row;
        for (int64_t cell = 0; cell < self->n_statistics; cell++)
            next[cell] = complete[cell] + partial[cell];
        vec pseudo_count = in_real_lanes(shape, s, vec_all(step->pseudo_count), 0);
        normalise(self->n_statistics, pseudo_count, previous, next, next);
    }
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *own)
{
    const vec *cells = parameters + shape->first_row[self->variables[0]];
    memcpy(own, cells, (size_t)self->n_statistics * sizeof(vec));
}

/* Finds a pattern's codes, which lie TILE apart. Returns NULL if the look-up tables serve it. */
INLINE const double *codes_of(const model_term *self, const e_step *step, int64_t p)
{
    const double *codes = own_reals(self, step, p) + p % TILE;
    for (int64_t m = 0; m < self->n_reals; m++)
        if (!isnan(codes[m * TILE]))
            return codes;
    return NULL;
}

INLINE bool agrees(const model_term *self, const double *codes, int64_t cell)
{
    for (int64_t m = self->n_reals - 1; m >= 0; cell /= (int64_t)self->settings[m--]) {
        double code = codes[m * TILE];
        if (!isnan(code) && code != (double)(cell % (int64_t)self->settings[m]))
            return false;
    }
    return true;
}

INLINE vec sum_agreeing(const model_term *self, const double *codes, const vec *cells)
{
    vec sum = {0};
    for (int64_t cell = 0; cell < self->n_statistics; cell++)
        if (agrees(self, codes, cell))
            sum += cells[cell];
    return sum;
}

static void add_log_density(const model_term *self, const e_step *step)
{
    for (int64_t p = 0; p < step->part.size; p++) {
        const double *codes = codes_of(self, step, p);
        for (int64_t s = 0; codes && s < count_slices(step->shape); s++) {
            const vec *cells = step->prepared + own_statistics(step->shape, self, s);
            step->logs[s * step->stride + p] += vec_log(sum_agreeing(self, codes, cells));
        }
    }
}

static void tally(const model_term *self, const e_step *step)
{
    for (int64_t p = 0; p < step->part.size; p++) {
        const double *codes = codes_of(self, step, p);
        for (int64_t s = 0; codes && s < count_slices(step->shape); s++) {
            int64_t first = own_statistics(step->shape, self, s);
            const vec *cells = step->prepared + first;
            vec total = vec_max(sum_agreeing(self, codes, cells), vec_all(LEAST_COUNT));
            vec scale = step->joint[s * step->stride + p] * step->weight[p] / total;
            for (int64_t cell = 0; cell < self->n_statistics; cell++)
                if (agrees(self, codes, cell))
                    step->statistics[first + cell] += scale * cells[cell];
        }
    }
}

const term_kind PER_ISA(joint_table_term) = {
    "joint_table", measure, maximise, prepare, add_log_density, tally, NULL, NULL,
};
