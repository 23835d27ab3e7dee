/* Between parameters and the groups' look-up tables, one slice at a time. */
#ifndef PYLOD_TABLES_H
#define PYLOD_TABLES_H

#include "common/floats.h"
#include "fit/layout.h"

/* What the lanes of a `vec` hold: doubles, or twice as many floats (see rough.h). */
typedef enum { DOUBLE, SINGLE } precision;

INLINE vec plus(precision lanes, vec a, vec b)
{
    return lanes == SINGLE ? (vec)((fvec)a + (fvec)b) : a + b;
}

#define fill_products PER_ISA(fill_products)
#define fill_log_ratios PER_ISA(fill_log_ratios)
#define restore_common_rows PER_ISA(restore_common_rows)
#define sum_tallies PER_ISA(sum_tallies)

/* Each row is p(its answers | y); the first group's rows carry the prior as well. */
void fill_products(const layout *data, precision lanes, const vec *parameters, vec *table);

/* Each row is log p(its answers | y) less that of its group's common row.
 * Returns log p(x, y) for the x made of common rows alone. */
vec fill_log_ratios(const layout *data, const vec *parameters, vec *table);

/* Gives each group's common row whatever its other rows leave of `total`. */
void restore_common_rows(const layout *data, vec total, vec *tallies);

/* Sums the tallies of table rows into counts per parameter, and clears them. */
void sum_tallies(const layout *data, precision lanes, vec *tallies, vec *counts);

#endif
