/* Brings starts and E-steps together. */
#ifndef PYLOD_SOLVER_H
#define PYLOD_SOLVER_H

#include "fit/course.h"
#include "fit/expect.h"

/* What a thread needs in order to fit one start after another, or several abreast. */
typedef struct {
    team crew;
    int64_t n_courses;
    course *courses;
    double *scores;                  /* of the shared E-step, for each course */
    int width;                       /* of a rough start; zero if all is in double precision */
    vec *packed, *packed_statistics; /* for rough steps */
    double *sent, *received;         /* for remote ones */
} solver;

#define make_solver PER_ISA(make_solver)
#define fit_starts PER_ISA(fit_starts)

/* It takes at most `its_share` of the starts at a time. */
solver make_solver(const fit_plan *plan, start_table *starts, int64_t its_share, team crew,
                   arena *memory);

/* Until no start is left. Solvers on other threads count `n_taken` up too. */
void fit_starts(const solver *self, atomic_llong *n_taken);

#endif
