/* Exact sums over the joint states of the causes: `enumerate` in noisy_or.h. */
#ifndef PYLOD_NOISY_OR_ENUMERATE_H
#define PYLOD_NOISY_OR_ENUMERATE_H

#include "noisy_or/noisy_or.h"

status PER_ISA(enumerate_causes)(job *, const network *, const sparse_rows *,
                                 double *log_likelihood, double *marginals, double *posterior,
                                 const tallies *sums);

#endif
