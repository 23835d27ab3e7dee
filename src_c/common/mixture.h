/* The form that all label models share, in which log p(x, y) is a sum of terms.
 *
 * The parameters are one table with a column for each joint latent state. Row 0 is the prior. Then
 * come the rows p(x_i = k | y), variable by variable, and last the rows that terms add. The
 * statistics are such a table too, and begin with an expected count for each probability.
 *
 * Throughout the kernels, a pattern is one row of data, its share is its part of the total weight,
 * and a gap is a missing answer. A start is one run of EM from its own first parameters. */
#ifndef PYLOD_MIXTURE_H
#define PYLOD_MIXTURE_H

#include <stdbool.h>
#include <stdint.h>

/* A term is the prior, or a group of items of one kind (see terms/term.h). */
typedef struct {
    int kind; /* a position in TERM_KINDS */
    int64_t n_settings;
    const double *settings;
    int64_t n_variables;
    const int64_t *variables; /* the coded ones whose tables it fills */
    int64_t n_reals, first_real;
    /* These place the rows of parameters and of statistics that it has besides those tables. */
    int64_t first_row, n_rows, first_statistic, n_statistics;
} model_term;

typedef struct {
    int64_t n_variables;
    const int64_t *n_levels;  /* K_i */
    const int64_t *first_row; /* the row of p(x_i = 0 | y) */
    int64_t n_rows;           /* of the parameters */
    int64_t n_latents;
    const int64_t *latent_sizes; /* L_j; the first latent varies slowest */
    int64_t n_states;            /* L = prod_j L_j */
    int64_t n_probabilities;     /* the rows of probabilities: 1 + sum_i K_i */
    int64_t n_statistics;        /* the rows of the statistics */
    int64_t n_reals;             /* columns of real values, which only dense terms read */
    int64_t n_terms;
    const model_term *terms;
} mixture_shape;

/* The patterns of a data set. A gap is -1 among the codes, and NaN among the real values. */
typedef struct {
    int64_t n_patterns;
    const int16_t *codes;
    const double *shares; /* each row's part of the total weight; NULL where unused */
    const uint8_t *has_gaps; /* per variable */
    const double *reals;
    bool has_real_gaps;
} pattern_table;

#endif
