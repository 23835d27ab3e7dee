/* Builds the groups' look-up tables from the parameters, and sums their tallies back into counts.
 * Each function handles one slice. */
#ifndef PYLOD_TABLES_H
#define PYLOD_TABLES_H

#include "common/floats.h"
#include "fit/layout.h"

/* The lanes of a `vec` hold doubles, or else twice as many floats (see rough.h). */
typedef enum { DOUBLE, SINGLE } precision;

INLINE vec plus(precision lanes, vec a, vec b)
{
    return lanes == SINGLE ? (vec)((fvec)a + (fvec)b) : a + b;
}

#define fill_products PER_ISA(fill_products)
#define fill_log_ratios PER_ISA(fill_log_ratios)
#define restore_common_rows PER_ISA(restore_common_rows)
#define sum_tallies PER_ISA(sum_tallies)

/* Sets each row to p(its answers | y). The first group's rows include the prior as well. */
void fill_products(const layout *data, precision lanes, const vec *parameters, vec *table);

/* Sets each row to log p(its answers | y), less that of its group's common row. Returns log p(x, y)
 * for the x that is made of common rows alone. */
vec fill_log_ratios(const layout *data, const vec *parameters, vec *table);

/* Gives each group's common row whatever its other rows leave of `total`. */
void restore_common_rows(const layout *data, vec total, vec *tallies);

/* Sums the tallies of table rows into counts per parameter, and clears them. */
void sum_tallies(const layout *data, precision lanes, vec *tallies, vec *counts);

#endif
