/* A course takes one start from its first parameters to convergence.
 *
 * It asks for each E-step and does none itself. Several starts can therefore share a pass over the
 * data, or a trip to the workers that hold them. Early steps may be rough, which means that their
 * E-step runs in single precision. A leap is an extrapolation from the latest steps. */
#ifndef PYLOD_COURSE_H
#define PYLOD_COURSE_H

#include "fit/layout.h"

enum { N_BUFFERS = 5 };

/* The purpose of the pending step. SCORING only finds the objective of the current parameters.
 * After a leap, one step settles, and the next judges whether the leap has gained. */
typedef enum { IDLE, SCORING, PLAIN, SETTLING, JUDGING } purpose;

/* A point is a set of parameters that has been through a step, with its scores and the parameters
 * to which that step leads. */
typedef struct {
    vec *parameters, *next;
    double log_likelihood, objective;
} point;

typedef struct {
    /* Unless its stage is IDLE, the course waits for the `statistics` of `pending.parameters`. */
    purpose stage;
    point pending;
    vec *statistics;
    bool is_rough;     /* whether it is still in its early steps */
    bool is_repeating; /* whether single precision has failed for the pending step */

    const mixture_shape *shape;
    const fit_plan *plan;
    int64_t size; /* of a set of parameters, in vecs */
    vec *buffers[N_BUFFERS], *scratch;

    start_table *starts;
    int64_t index, n_iter, n_repeated;
    point now;
    vec *spare[N_BUFFERS - 2]; /* the buffers that `now` does not use */
    double earlier_objective, leap, longest_leap;
    bool converged_roughly;
} course;

/* Tells whether the pending step should be taken in single precision. */
INLINE bool asks_roughly(const course *self) { return self->is_rough && !self->is_repeating; }

#define make_course PER_ISA(make_course)
#define begin_course PER_ISA(begin_course)
#define advance_course PER_ISA(advance_course)

course make_course(const mixture_shape *shape, const fit_plan *plan, start_table *starts,
                   arena *memory);
void begin_course(course *self, int64_t index, bool is_rough);

/* Takes the E-step's result, which is NaN if single precision has failed, and sets up the next
 * step. After the last one it fills in the start's results, and becomes IDLE. */
void advance_course(course *self, double log_likelihood);

#endif
