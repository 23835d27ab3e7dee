/* Builds and sums the groups' look-up tables. Both go a variable at a time, which costs about two
 * operations for each table row. */
#include "fit/tables.h"

#include <float.h>

/* This replaces log 0, so that differences give no NaN. Beside any possible state, its exp is
 * zero. */
#define LOG_OF_ZERO -1e6

INLINE vec times(precision lanes, vec a, vec b)
{
    return lanes == SINGLE ? (vec)((fvec)a * (fvec)b) : a * b;
}

INLINE vec ones(precision lanes) { return lanes == SINGLE ? (vec)fvec_all(1) : vec_all(1); }

/* Grows a group's table from one row, a variable at a time. A gap leaves the row as it was. */
INLINE void fill_group(const layout *data, const group *g, const vec *parameters, vec seed,
                       precision lanes, bool in_logs, vec *rows)
{
    int64_t n_rows = 1;
    rows[0] = seed;
    for (int64_t i = g->first_variable; i < g->end_variable; i++) {
        const vec *emission = parameters + data->shape->first_row[i];
        int64_t n_answers = data->n_answers[i], n_levels = data->shape->n_levels[i];
        /* The new variable varies slowest, so each answer appends a copy of the rows so far. */
        for (int64_t k = n_answers - 1; k >= 0; k--) {
            vec factor = k < n_levels ? emission[k] : ones(lanes);
            if (in_logs)
                factor = vec_max(vec_log(factor), vec_all(LOG_OF_ZERO));
            for (int64_t row = 0; row < n_rows; row++)
                rows[k * n_rows + row] =
                    in_logs ? rows[row] + factor : times(lanes, rows[row], factor);
        }
        n_rows *= n_answers;
    }
}

void fill_products(const layout *data, precision lanes, const vec *parameters, vec *table)
{
    for (const group *g = data->groups; g < data->groups + data->n_groups; g++) {
        vec seed = g == data->groups ? parameters[0] : ones(lanes);
        if (lanes == SINGLE)
            fill_group(data, g, parameters, seed, SINGLE, false, table + g->first_row);
        else
            fill_group(data, g, parameters, seed, DOUBLE, false, table + g->first_row);
    }
}

vec fill_log_ratios(const layout *data, const vec *parameters, vec *table)
{
    vec common_pattern = vec_log(parameters[0]);
    for (const group *g = data->groups; g < data->groups + data->n_groups; g++) {
        vec *rows = table + g->first_row;
        fill_group(data, g, parameters, vec_all(0), DOUBLE, true, rows);
        vec common = rows[g->common_row];
        for (int64_t row = 0; row < g->n_rows; row++)
            rows[row] -= common;
        common_pattern += common;
    }
    return common_pattern;
}

void restore_common_rows(const layout *data, vec total, vec *tallies)
{
    for (const group *g = data->groups; g < data->groups + data->n_groups; g++) {
        vec *rows = tallies + g->first_row, others = {0};
        for (int64_t row = 0; row < g->n_rows; row++)
            others += rows[row];
        /* Below its rounding error the difference cannot be told from zero. It is held above that,
         * because EM never raises a probability from zero. */
        rows[g->common_row] = vec_max(total - others, total * DBL_EPSILON);
    }
}

INLINE void sum_groups(const layout *data, precision lanes, vec *tallies, vec *counts)
{
    for (const group *g = data->groups; g < data->groups + data->n_groups; g++) {
        vec *rows = tallies + g->first_row;
        int64_t n_rows = g->n_rows;
        /* This undoes fill_group: it counts each answer's copy of the rows, and then folds it onto
         * the first. */
        for (int64_t i = g->end_variable - 1; i >= g->first_variable; i--) {
            n_rows /= data->n_answers[i];
            for (int64_t k = 0; k < data->n_answers[i]; k++) {
                vec count = {0}, *copy = rows + k * n_rows;
                for (int64_t row = 0; row < n_rows; row++) {
                    count = plus(lanes, count, copy[row]);
                    if (k > 0) {
                        rows[row] = plus(lanes, rows[row], copy[row]);
                        copy[row] = vec_all(0);
                    }
                }
                if (k < data->shape->n_levels[i])
                    counts[data->shape->first_row[i] + k] = count;
            }
        }
        if (g == data->groups)
            counts[0] = rows[0];
        rows[0] = vec_all(0);
    }
}

void sum_tallies(const layout *data, precision lanes, vec *tallies, vec *counts)
{
    if (lanes == SINGLE)
        sum_groups(data, SINGLE, tallies, counts);
    else
        sum_groups(data, DOUBLE, tallies, counts);
}
