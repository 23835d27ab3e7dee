/* The form that all four label models share: p(x, y) = p(y) prod_i p(x_i | y).
 *
 * Parameters are one table with a column per joint latent state. Row 0 is the prior; then come
 * the rows p(x_i = k | y), variable by variable. Expected counts have the same shape. */
#ifndef PYLOD_MIXTURE_H
#define PYLOD_MIXTURE_H

#include <stdint.h>

typedef struct {
    int64_t n_variables;
    const int64_t *n_levels;  /* K_i */
    const int64_t *first_row; /* the row of p(x_i = 0 | y) */
    int64_t n_rows;           /* 1 + sum_i K_i */
    int64_t n_latents;
    const int64_t *latent_sizes; /* L_j; the first latent varies slowest */
    int64_t n_states;            /* L = prod_j L_j */
} mixture_shape;

/* Rows of codes, in which -1 is a missing answer. */
typedef struct {
    int64_t n_patterns;
    const int16_t *codes;
    const double *shares; /* each row's part of the total weight; NULL where unused */
    const uint8_t *has_gaps; /* per variable */
} pattern_table;

#endif
