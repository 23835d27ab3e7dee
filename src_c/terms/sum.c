/* Calls each term's functions through the table of its kind. */
#include "terms/sum.h"

#define LIST_KIND(name) &PER_ISA(name##_term),
static const term_kind *const kinds[] = {TERM_KINDS(LIST_KIND) NULL};

const char *PER_ISA(name_of_kind)(int kind) { return kinds[kind] ? kinds[kind]->name : NULL; }

bool PER_ISA(measure_term)(const mixture_shape *shape, model_term *self)
{
    const term_kind *kind = kinds[self->kind];
    return (self->n_reals > 0) == (kind->add_log_density != NULL) && kind->measure(shape, self);
}

/* Returns the first dense term from `from` on, or NULL. */
static const model_term *next_dense(const mixture_shape *shape, const model_term *from)
{
    for (; from < shape->terms + shape->n_terms; from++)
        if (from->n_reals)
            return from;
    return NULL;
}

#define FOR_EACH_DENSE(t, shape) \
    for (const model_term *t = next_dense(shape, shape->terms); t; t = next_dense(shape, t + 1))

void maximise_terms(const mixture_shape *shape, const m_step *step)
{
    for (int64_t t = 0; t < shape->n_terms; t++) {
        const model_term *self = shape->terms + t;
        kinds[self->kind]->maximise(shape, self, step);
    }
}

double smoothing_penalty(const mixture_shape *shape, double pseudo_count, const vec *parameters)
{
    vec sum = {0};
    for (int64_t s = 0; pseudo_count > 0 && s < count_slices(shape); s++)
        for (int64_t row = 0; row < shape->n_probabilities; row++)
            sum += vec_log(in_real_lanes(shape, s, parameters[s * shape->n_rows + row], 1));
    return pseudo_count * vec_sum(sum);
}

double add_pseudo_counts(const mixture_shape *shape, const double *pseudo_counts,
                         const vec *parameters, vec *statistics)
{
    vec sum = {0};
    for (int64_t s = 0; s < count_slices(shape); s++) {
        vec is_real = in_real_lanes(shape, s, vec_all(1), 0);
        for (int64_t row = 0; row < shape->n_probabilities; row++) {
            vec added = is_real * pseudo_counts[row];
            statistics[row] += added;
            sum += added * vec_log(vec_where(added > 0, parameters[row], vec_all(1)));
        }
        parameters += shape->n_rows, statistics += shape->n_statistics;
    }
    return vec_sum(sum);
}

void confine_leap(const mixture_shape *shape, const vec *latest, vec *leap)
{
    for (int64_t s = 0; s < count_slices(shape); s++) {
        for (int64_t row = 0; row < shape->n_probabilities; row++)
            leap[row] = vec_min(vec_max(leap[row], LEAP_FLOOR * latest[row]), vec_all(1));
        for (const model_term *t = shape->terms; t < shape->terms + shape->n_terms; t++)
            if (kinds[t->kind]->confine)
                kinds[t->kind]->confine(t, latest + t->first_row, leap + t->first_row);
        latest += shape->n_rows, leap += shape->n_rows;
    }
}

real_block tile_reals(const mixture_shape *shape, const pattern_table *data, int64_t first,
                      int64_t size, double *tiles)
{
    int64_t n_reals = shape->n_reals;
    real_block part = {ceil_div(size, TILE) * TILE, tiles, TILE * n_reals, data->has_real_gaps};
    for (int64_t p = 0; p < part.size; p++) {
        const double *row = data->reals + (first + smaller(p, size - 1)) * n_reals;
        for (int64_t i = 0; i < n_reals; i++)
            tiles[(p / TILE * n_reals + i) * TILE + p % TILE] = row[i];
    }
    return part;
}

void prepare_terms(const mixture_shape *shape, const vec *parameters, vec *prepared)
{
    FOR_EACH_DENSE(t, shape)
        for (int64_t s = 0; s < count_slices(shape); s++)
            kinds[t->kind]->prepare(shape, t, parameters + s * shape->n_rows,
                                    prepared + own_statistics(shape, t, s));
}

void add_log_densities(const e_step *step)
{
    FOR_EACH_DENSE(t, step->shape)
        kinds[t->kind]->add_log_density(t, step);
}

void tally_terms(const e_step *step)
{
    FOR_EACH_DENSE(t, step->shape)
        kinds[t->kind]->tally(t, step);
}

bool has_rough_forms(const mixture_shape *shape)
{
    FOR_EACH_DENSE(t, shape)
        if (!kinds[t->kind]->rough)
            return false;
    return true;
}

bool prepare_roughly(const rough_start *start)
{
    FOR_EACH_DENSE(t, start->shape)
        if (!kinds[t->kind]->rough->prepare(t, start))
            return false;
    return true;
}

void add_rough_log_densities(const strip *part)
{
    FOR_EACH_DENSE(t, part->start->shape)
        kinds[t->kind]->rough->add_log_density(t, part);
}

void tally_roughly(const strip *part)
{
    FOR_EACH_DENSE(t, part->start->shape)
        kinds[t->kind]->rough->tally(t, part);
}

double finish_roughly(const rough_start *start)
{
    double lost = 0;
    FOR_EACH_DENSE(t, start->shape)
        lost += kinds[t->kind]->rough->finish(t, start);
    return lost;
}
