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

/* Of some columns of a table. */
typedef struct {
    const int64_t *columns;
    const double *centres, *scales, *log_scales;
} scaling;

typedef struct {
    /* Gives all zeros the same bits, and all gaps. Returns whether no cell is beyond +-limit. */
    bool (*tidy)(real_table table, double limit);
    /* For each column: the weight of its answers, and their mean and variance, or else zeros. */
    void (*spread)(real_table table, const double *row_weights, double *weights, double *means,
                   double *variances);
    /* to = (x - centre) / scale, and for each row -sum log(scale) over its answers. */
    void (*standardise)(real_table from, scaling by, real_table to, double *log_jacobians);
} real_kernels;

ISA_DECLARE(real_kernels, real_kernels);
#define real_kernels_for(isa) ISA_CHOOSE(real_kernels, isa)

#endif
