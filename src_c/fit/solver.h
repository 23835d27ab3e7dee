/* A solver runs the E-steps that its courses ask for, and gives each idle course a new start. */
#ifndef PYLOD_SOLVER_H
#define PYLOD_SOLVER_H

#include "fit/course.h"
#include "fit/expect.h"
#include "fit/strips.h"

/* A solver holds what a thread needs to fit one start after another, or several side by side. */
typedef struct {
    team crew;
    int64_t n_courses;
    course *courses;
    double *scores;                  /* of the shared E-step, for each course */
    bool begins_roughly;
    vec *packed, *packed_statistics; /* for rough steps of tables alone */
    strip_batch *batch;              /* for rough steps with dense terms */
    double *sent, *received;         /* for remote steps */
} solver;

#define make_solver PER_ISA(make_solver)
#define fit_starts PER_ISA(fit_starts)

/* Tells whether the plan allows early steps in single precision. The data must suit them too. */
INLINE bool may_be_rough(const fit_plan *plan, const layout *data, const start_table *starts)
{
    bool is_wake_sleep = plan->product_posterior && data->shape->n_latents > 1;
    return plan->tol > 0 && starts->n_starts > 1 && !is_wake_sleep && !data->chain;
}

/* The solver will work on at most `its_share` starts at a time. */
solver make_solver(const fit_plan *plan, start_table *starts, int64_t its_share, team crew,
                   arena *memory);

/* Fits starts until none is left. It claims each by raising `n_taken`, which it shares with the
 * solvers on other threads. */
void fit_starts(const solver *self, atomic_llong *n_taken);

#endif
