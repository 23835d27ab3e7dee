/* The objective of training for LOD, and its gradient in the logs of the parameters:
 *
 *     mean log p(x)  -  lod_weight (mean f(x) + log C)  -  gap_weight mean gap(x)
 *
 * The bracket is LOD + H(data), and gap(x) = KL(p(Y|x) || prod_j p(Y_j|x)). */
#ifndef PYLOD_LOD_H
#define PYLOD_LOD_H

#include "common/isa.h"
#include "common/job.h"
#include "common/mixture.h"

typedef struct {
    const mixture_shape *shape;
    const pattern_table *data;
    const double *lod_shares; /* each row's part in the mean of f; zero if it has a gap */
    double lod_weight, gap_weight;
} lod_problem;

typedef struct {
    double log_likelihood, surprise, log_normaliser;
    double gap; /* left at zero if gap_weight is zero */
} lod_terms;

typedef struct {
    /* `logs` and `gradient` have the shape of a table of parameters; every log is finite. */
    status (*evaluate)(const lod_problem *problem, const double *logs, lod_terms *terms,
                       double *gradient, job *run);
} lod_kernels;

ISA_DECLARE(lod_kernels, lod_kernels);
#define lod_kernels_for(isa) ISA_CHOOSE(lod_kernels, isa)

#endif
