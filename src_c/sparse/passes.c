/* Single passes over sparse rows, which need no model. */
#include "sparse/lookup.h"

enum { N_LISTED_FACTORIALS = 64 };

static bool slots_are_in_range(const entry_table *rows)
{
    int strays = 0;
    for (const entry_span *span = rows->spans; span < rows->spans + rows->n_patterns; span++)
        for (int64_t at = span->begin; at < span->end; at++)
            strays |= (uint32_t)rows->slots[at] >= (uint32_t)rows->n_slots;
    return !strays;
}

static void sum_by_pattern(const entry_table *rows, const double *values, double *sums)
{
    for (int64_t p = 0; p < rows->n_patterns; p++) {
        double sum = 0;
        for (int64_t at = rows->spans[p].begin; at < rows->spans[p].end; at++)
            sum += values[rows->slots[at]];
        sums[p] = sum;
    }
}

/* Uses Stirling's series, which from x = 64 on is exact to rounding. The C library's lgamma is not
 * safe in threads. */
static double log_large_factorial(double x)
{
    const double half_log_2_pi = 0.91893853320467274178, r = 1 / (x * x);
    return (x + 0.5) * log(x) - x + half_log_2_pi + (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / x;
}

static void sum_amounts(const entry_table *rows, double *sums)
{
    double listed[N_LISTED_FACTORIALS] = {0}, factorial = 1;
    for (int x = 1; x < N_LISTED_FACTORIALS; x++)
        listed[x] = log(factorial *= x);
    for (int64_t p = 0; p < rows->n_patterns; p++) {
        double total = 0, logs = 0;
        for (int64_t at = rows->spans[p].begin; at < rows->spans[p].end; at++) {
            float x = rows->amounts ? rows->amounts[at] : 1;
            total += x;
            logs += x >= 0 && x < N_LISTED_FACTORIALS ? listed[(int)x] : log_large_factorial(x);
        }
        sums[2 * p] = total, sums[2 * p + 1] = logs;
    }
}

static void sum_by_slot(const entry_table *rows, const double *weights, double *sums)
{
    for (int64_t p = 0; p < rows->n_patterns; p++)
        for (int64_t at = rows->spans[p].begin; at < rows->spans[p].end; at++) {
            double x = rows->amounts ? rows->amounts[at] : 1;
            double *own = sums + 2 * (int64_t)rows->slots[at];
            own[0] += weights[p] * x, own[1] += weights[p] * x * x;
        }
}

const sparse_kernels PER_ISA(sparse_kernels) = {
    slots_are_in_range, sum_by_pattern, sum_amounts, sum_by_slot, sparse_posterior,
};
