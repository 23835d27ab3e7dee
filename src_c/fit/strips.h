/* The E-step in single precision where there are dense terms, for early steps.
 *
 * The dense terms take one start at a time, with patterns in the lanes (see terms/rough_form.h).
 * The look-up tables serve several starts at once: state y of the start in place i has lane
 * i * n_states + y of each row. A transposition leads from one order to the other. */
#ifndef PYLOD_STRIPS_H
#define PYLOD_STRIPS_H

#include "fit/team.h"

/* A batch holds the starts that share a pass over the strips, each in its own place. */
typedef struct {
    int n_places;
    rough_start starts[LANES];
    bool is_busy[LANES];
    float *offsets; /* per place and state: its constant less the place's largest */
    vec *packed;    /* the probabilities, with a row of floats in each `vec` */
    vec *totals;    /* per place: its `statistics` */
} strip_batch;

#define lay_out_strips PER_ISA(lay_out_strips)
#define make_strip_batch PER_ISA(make_strip_batch)
#define place_start PER_ISA(place_start)
#define expect_in_strips PER_ISA(expect_in_strips)
#define collect_start PER_ISA(collect_start)

/* Adds the strips to a layout with dense terms, unless it does not suit single precision. */
void lay_out_strips(layout *data, arena *memory, job *run);

strip_batch make_strip_batch(const layout *data, arena *memory);

/* Puts a start in its place for one step. The place stays idle if the parameters need double
 * precision. */
void place_start(const layout *data, strip_batch *batch, int64_t place, const vec *parameters);

/* Returns a score for each place, which `collect_start` completes. */
vec expect_in_strips(const team *crew, const strip_batch *batch);

/* Fills `statistics`, frees the place, and returns the mean log-likelihood. That is NaN if the
 * step must be done again in double precision. */
double collect_start(const layout *data, strip_batch *batch, int64_t place, double score,
                     vec *statistics);

#endif
