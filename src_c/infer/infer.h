/* Exact inference in a label model: for given rows, and summed over every state of X. */
#ifndef PYLOD_INFER_H
#define PYLOD_INFER_H

#include "common/isa.h"
#include "common/job.h"
#include "common/mixture.h"

typedef struct scorer scorer;

typedef struct {
    /* The scorer keeps a pointer to the shape. The result is NULL if there is no memory. */
    scorer *(*open_scorer)(const mixture_shape *shape, const double *parameters);
    void (*close_scorer)(scorer *model);
    /* Finds log p(x) for each row, and p(y|x) unless `posterior` is NULL. A row that the model
     * rules out gets -inf and the prior. If `log_likelihood` is NULL, `posterior` gets log
     * p(x, y). */
    status (*posterior)(const scorer *model, const pattern_table *rows, double *log_likelihood,
                        double *posterior, job *run);
    /* Finds sum_x exp(-sum_y p(y|x) values[y]) for values from 0 to 700, or H(X) if `values` is
     * NULL. */
    status (*sum_over_space)(const mixture_shape *shape, const double *parameters,
                             const double *values, double *sum, job *run);
} infer_kernels;

ISA_DECLARE(infer_kernels, infer_kernels);
#define infer_kernels_for(isa) ISA_CHOOSE(infer_kernels, isa)

#ifdef PYLOD_ISA
#define open_scorer_kernel PER_ISA(open_scorer)
#define close_scorer_kernel PER_ISA(close_scorer)
#define sum_over_space_kernel PER_ISA(sum_over_space)
scorer *open_scorer_kernel(const mixture_shape *shape, const double *parameters);
void close_scorer_kernel(scorer *model);
status sum_over_space_kernel(const mixture_shape *shape, const double *parameters,
                             const double *values, double *sum, job *run);
#endif

#endif
