/* Passes over a table of real numbers: row-major doubles, with NaN for a missing answer. */
#ifndef PYLOD_REALS_H
#define PYLOD_REALS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/isa.h"

typedef struct {
    int64_t n_rows, n_columns;
    double *cells;
} real_table;

/* The centres and scales of some columns of a table. */
typedef struct {
    const int64_t *columns;
    const double *centres, *scales, *log_scales;
} scaling;

typedef struct {
    /* Gives all zeros the same bits, and all gaps too, so that equal rows hash alike. Returns
     * whether every value lies within +-limit. */
    bool (*tidy)(real_table table, double limit);
    /* Finds the weight of each column's answers, and their mean and variance. A column without
     * answers gets zeros. */
    void (*spread)(real_table table, const double *row_weights, double *weights, double *means,
                   double *variances);
    /* Sets to = (x - centre) / scale. A row's log Jacobian is -sum log(scale) over its answers. */
    void (*standardise)(real_table from, scaling by, real_table to, double *log_jacobians);
} reals_kernels;

ISA_DECLARE(reals_kernels, reals_kernels);
#define reals_kernels_for(isa) ISA_CHOOSE(reals_kernels, isa)

#endif
