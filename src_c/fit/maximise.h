/* The M-step, and the prior that smoothing puts on the parameters. */
#ifndef PYLOD_MAXIMISE_H
#define PYLOD_MAXIMISE_H

#include "common/slices.h"
#include "fit/fit.h"

#define maximise PER_ISA(maximise)
#define smoothing_penalty PER_ISA(smoothing_penalty)

/* Turns counts into parameters, in place. A state with no counts keeps its `previous` table. */
void maximise(const mixture_shape *shape, const fit_plan *plan, const vec *previous, vec *counts,
              vec *factorising);

/* pseudo_count * the sum of the logs of all parameters. */
double smoothing_penalty(const mixture_shape *shape, double pseudo_count, const vec *parameters);

#endif
