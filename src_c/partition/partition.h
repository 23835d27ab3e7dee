/* Summing one layer out of an RBM, for every state of the other.
 *
 * A state of the enumerated layer is a pair of half states, so the other layer's logits are
 * high[i] + low[j]. Their exponential is a product of two table entries, and the logs of the
 * variables' normalisers add up to the log of their product: the inner loop has no exp or log. */
#ifndef PYLOD_PARTITION_H
#define PYLOD_PARTITION_H

#include "common/isa.h"
#include "common/job.h"

/* No entry of either table may be larger, or one variable's normaliser could overflow. */
enum { LARGEST_HALF_LOGIT = 300 };

typedef struct {
    const double *high, *low; /* [half state][unit] */
    int64_t n_high, n_low, n_units;
    const int32_t *ends; /* one past each variable's last unit */
    int64_t n_variables;
} half_tables;

typedef struct {
    /* Sets out[i][j] to the sum over variables of
     * log(1 + the sum over their units of exp(high[i] + low[j])). */
    status (*log_normalisers)(const half_tables *, double *out, job *run);
} partition_kernels;

ISA_DECLARE(partition_kernels, partition_kernels);
#define partition_kernels_for(isa) ISA_CHOOSE(partition_kernels, isa)

#endif
