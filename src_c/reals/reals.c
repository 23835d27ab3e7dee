/* Tidies, describes and standardises a table of real numbers (see reals.h). */
#include "reals/reals.h"

#include <math.h>

static bool tidy(real_table table, double limit)
{
    int64_t n_beyond = 0;
    for (int64_t i = 0; i < table.n_rows * table.n_columns; i++) {
        double x = table.cells[i] + 0.0; /* -0 + 0 is 0 */
        table.cells[i] = x == x ? x : NAN;
        n_beyond += fabs(x) > limit;
    }
    return !n_beyond;
}

static double first_answer(real_table table, const double *row_weights, int64_t column)
{
    for (int64_t row = 0; row < table.n_rows; row++) {
        double x = table.cells[row * table.n_columns + column];
        if (x == x && row_weights[row] > 0)
            return x;
    }
    return 0;
}

/* Each column's mean is summed relative to its first answer, so that a constant column gets a
 * variance of exactly zero. */
static void spread(real_table table, const double *row_weights, double *restrict weights,
                   double *restrict means, double *restrict variances)
{
    const int64_t n = table.n_columns;
    double *shifts = variances; /* which are not yet in use */
    for (int64_t i = 0; i < n; i++)
        means[i] = first_answer(table, row_weights, i), weights[i] = shifts[i] = 0;
    for (int64_t row = 0; row < table.n_rows; row++) {
        const double *x = table.cells + row * n, weight = row_weights[row];
        for (int64_t i = 0; i < n; i++) {
            double offset = x[i] - means[i];
            weights[i] += offset == offset ? weight : 0;
            shifts[i] += weight * (offset == offset ? offset : 0);
        }
    }
    for (int64_t i = 0; i < n; i++)
        means[i] += weights[i] > 0 ? shifts[i] / weights[i] : 0, variances[i] = 0;
    for (int64_t row = 0; row < table.n_rows; row++) {
        const double *x = table.cells + row * n, weight = row_weights[row];
        for (int64_t i = 0; i < n; i++) {
            double square = (x[i] - means[i]) * (x[i] - means[i]);
            variances[i] += weight * (square == square ? square : 0);
        }
    }
    for (int64_t i = 0; i < n; i++)
        variances[i] /= weights[i] > 0 ? weights[i] : 1;
}

static void standardise(real_table from, scaling by, real_table to, double *log_jacobians)
{
    double if_complete = 0;
    for (int64_t i = 0; i < to.n_columns; i++)
        if_complete -= by.log_scales[i];
    for (int64_t row = 0; row < from.n_rows; row++) {
        const double *x = from.cells + row * from.n_columns;
        double *restrict z = to.cells + row * to.n_columns;
        int64_t n_gaps = 0;
        for (int64_t i = 0; i < to.n_columns; i++)
            z[i] = x[by.columns[i]];
        for (int64_t i = 0; i < to.n_columns; i++) {
            z[i] = (z[i] - by.centres[i]) / by.scales[i];
            n_gaps += z[i] != z[i];
        }
        log_jacobians[row] = n_gaps ? 0 : if_complete;
        for (int64_t i = 0; n_gaps && i < to.n_columns; i++)
            log_jacobians[row] -= z[i] == z[i] ? by.log_scales[i] : 0;
    }
}

const reals_kernels PER_ISA(reals_kernels) = {tidy, spread, standardise};
