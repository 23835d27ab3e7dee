/* Declares the exact sum over the joint states of the causes, which is `enumerate` in
 * noisy_or.h. */
#ifndef PYLOD_NOISY_OR_ENUMERATE_H
#define PYLOD_NOISY_OR_ENUMERATE_H

#include "noisy_or/noisy_or.h"

status PER_ISA(enumerate_causes)(const network *, const sparse_rows *, double *log_likelihood,
                                 double *marginals, double *posterior, const tallies *sums,
                                 job *run);

#endif
