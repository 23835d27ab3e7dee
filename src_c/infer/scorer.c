/* Builds a scorer from a table of parameters. */
#include "infer/scorer.h"

enum { MANY_VARIABLES = 64 };

/* Returns a variable's likeliest answer. If some state all but rules that out, its log would swamp
 * the others, and the result is -1. */
static int32_t find_usual(const mixture_shape *shape, const double *parameters, int64_t variable)
{
    int32_t usual = -1;
    double most = 0;
    for (int32_t k = 0; k < shape->n_levels[variable]; k++) {
        const double *row = parameters + (shape->first_row[variable] + k) * shape->n_states;
        double share = 0, least = 1;
        for (int64_t y = 0; y < shape->n_states; y++) {
            share += parameters[y] * row[y];
            least = row[y] < least ? row[y] : least;
        }
        if (share > most)
            most = share, usual = least > 1e-300 ? k : -1;
    }
    return usual;
}

/* Moves the log of a variable's usual answer into the base, and makes its rows relative to that. */
static void take_out_usual(scorer *self, int64_t variable)
{
    const int64_t n_slices = self->n_slices, usual = self->usual[variable];
    vec *rows = self->logs + self->first_row[variable] * n_slices;
    for (int64_t s = 0; usual >= 0 && s < n_slices; s++) {
        vec own = in_real_lanes(self->shape, s, rows[usual * n_slices + s], 0);
        self->base[s] += own;
        for (int64_t k = 0; k < self->shape->n_levels[variable]; k++)
            rows[k * n_slices + s] = k == usual ? -own : rows[k * n_slices + s] - own;
    }
}

void close_scorer_kernel(scorer *self)
{
    arena memory = self->memory; /* which holds `self` too */
    arena_free(&memory);
}

scorer *open_scorer_kernel(const mixture_shape *shape, const double *parameters)
{
    const int64_t n_slices = count_slices(shape), n_rows = shape->n_rows;
    arena memory = {0}, scratch = {0};
    vec *sliced = ARENA_ARRAY(&scratch, vec, n_slices * n_rows);
    scorer *self = ARENA_ARRAY(&memory, scorer, 1), made = {
        shape, n_slices,
        .prior = ARENA_ARRAY(&memory, vec, n_slices),
        .base = ARENA_ARRAY(&memory, vec, n_slices),
        .logs = ARENA_ARRAY(&memory, vec, n_slices * shape->n_probabilities),
        .prepared = ARENA_ARRAY(&memory, vec, shape->n_reals ? n_slices * shape->n_statistics : 0),
        .usual = ARENA_ARRAY(&memory, int32_t, shape->n_variables + FLANES),
        .first_row = ARENA_ARRAY(&memory, int32_t, shape->n_variables + FLANES),
    };
    if (memory.failed || scratch.failed) {
        arena_free(&memory), arena_free(&scratch);
        return NULL;
    }
    *self = made, self->memory = memory;
    to_slices(shape, parameters, sliced);
    prepare_terms(shape, sliced, self->prepared);
    for (int64_t s = 0; s < n_slices; s++) {
        self->base[s] = vec_log(self->prior[s] = sliced[s * n_rows]);
        for (int64_t row = 1; row < shape->n_probabilities; row++)
            self->logs[row * n_slices + s] = vec_log(sliced[s * n_rows + row]);
    }
    for (int64_t i = 0; i < shape->n_variables; i++) {
        self->first_row[i] = (int32_t)shape->first_row[i];
        self->usual[i] =
            shape->n_variables < MANY_VARIABLES ? -1 : find_usual(shape, parameters, i);
        take_out_usual(self, i);
    }
    arena_free(&scratch);
    return self;
}
