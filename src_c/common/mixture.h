/* The form that all four label models share: log p(x, y) is a sum of terms.
 *
 * Parameters are one table with a column per joint latent state. Row 0 is the prior; then come
 * the rows p(x_i = k | y), variable by variable, and last the rows of the dense terms.
 * Statistics are such a table too, and begin with an expected count for each probability. */
#ifndef PYLOD_MIXTURE_H
#define PYLOD_MIXTURE_H

#include <stdbool.h>
#include <stdint.h>

/* The prior, or a group of items of one kind (see terms/term.h). */
typedef struct {
    int kind; /* a position in TERM_KINDS */
    int64_t n_settings;
    const double *settings;
    int64_t n_variables;
    const int64_t *variables; /* the coded ones whose tables it fills */
    int64_t n_reals, first_real;
    int64_t first_row, n_rows, first_statistic, n_statistics; /* beyond those tables */
} model_term;

typedef struct {
    int64_t n_variables;
    const int64_t *n_levels;  /* K_i */
    const int64_t *first_row; /* the row of p(x_i = 0 | y) */
    int64_t n_rows;           /* of the parameters */
    int64_t n_latents;
    const int64_t *latent_sizes; /* L_j; the first latent varies slowest */
    int64_t n_states;            /* L = prod_j L_j */
    int64_t n_probabilities;     /* the rows that hold them: 1 + sum_i K_i */
    int64_t n_statistics;        /* rows */
    int64_t n_reals;             /* columns of real values, which only dense terms read */
    int64_t n_terms;
    const model_term *terms;
} mixture_shape;

/* Rows of codes, in which -1 is a missing answer, and of real values, in which NaN is. */
typedef struct {
    int64_t n_patterns;
    const int16_t *codes;
    const double *shares; /* each row's part of the total weight; NULL where unused */
    const uint8_t *has_gaps; /* per variable */
    const double *reals;
    bool has_real_gaps;
} pattern_table;

#endif
