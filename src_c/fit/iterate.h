/* One start, from its first parameters to convergence. */
#ifndef PYLOD_ITERATE_H
#define PYLOD_ITERATE_H

#include "fit/expect.h"

enum { N_BUFFERS = 5 };

/* What a thread needs in order to fit one start after another. */
typedef struct {
    const mixture_shape *shape;
    const fit_plan *plan;
    team crew;
    int64_t size; /* of a set of parameters, in vecs */
    vec *buffers[N_BUFFERS], *statistics, *scratch;
    double *sent, *received; /* for plan->remote_expect */
} solver;

#define make_solver PER_ISA(make_solver)
#define fit_start PER_ISA(fit_start)

solver make_solver(const mixture_shape *shape, const fit_plan *plan, team crew, arena *memory);
void fit_start(const solver *self, start_table *starts, int64_t index);

#endif
