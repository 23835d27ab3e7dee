/* The single-precision form that a dense term may offer, for the early steps of a fit.
 *
 * Here neighbouring patterns fill the lanes, so no lane is idle whatever the number of states.
 * Every table lists the rows of state 0, then those of state 1, and so on. */
#ifndef PYLOD_ROUGH_FORM_H
#define PYLOD_ROUGH_FORM_H

#include "common/floats.h"
#include "common/mixture.h"

/* A strip is this many vectors of patterns, which is as many as stay in registers. */
enum { STRIP = 8, STRIP_PATTERNS = STRIP * FLANES };

/* No expected count that could be positive falls below this, because EM never raises a probability
 * from zero. */
#define LEAST_ROUGH_COUNT 0x1p-100

/* A sum with less weight than this may have lost some of its parts to underflow. */
#define LEAST_SOUND_COUNT 0x1p-60

/* The tables of one start during one rough step. */
typedef struct {
    const mixture_shape *shape;
    bool has_gaps; /* in any real column */
    double *parameters;
    float *prepared;    /* shaped like the statistics */
    double *constants;  /* per state: the part of log p(x, y) that is the same for every x */
    double *statistics; /* row 0 is the state's total weight */
} rough_start;

/* One strip of patterns, for one start. A column, or a state's values, takes STRIP vectors. */
typedef struct {
    const rough_start *start;
    const fvec *reals, *shares;
    fvec *logs;      /* per state */
    fvec *kept;      /* per state: what the prior keeps from `add_log_density` for `tally` */
    fvec *posterior; /* per state: share(x) p(y | x) */
    fvec *spare;     /* per state: any term may use it during a call */
    fvec *sums;      /* shaped like the statistics; the lanes are added up later */
} strip;

typedef struct {
    /* Fills the term's rows of `prepared`, and adds to `constants`. Returns false if these
     * parameters need double precision. */
    bool (*prepare)(const model_term *self, const rough_start *start);
    /* Adds finite values to `logs`. */
    void (*add_log_density)(const model_term *self, const strip *part);
    /* Adds the strip to the term's `sums`, in whatever form keeps the most digits. */
    void (*tally)(const model_term *self, const strip *part);
    /* Turns the totals of those sums into the term's statistics. Returns what the log-likelihood
     * lost when the parameters were rounded, or NaN if the statistics are not to be trusted. */
    double (*finish)(const model_term *self, const rough_start *start);
} rough_form;

/* Finds where state y's parameters of a term begin. */
INLINE const double *rough_parameters(const model_term *self, const rough_start *start, int64_t y)
{
    return start->parameters + y * start->shape->n_rows + self->first_row;
}

/* Returns the index at which state y's statistics of a term begin, in any table of that shape. */
INLINE int64_t rough_statistics(const model_term *self, const rough_start *start, int64_t y)
{
    return y * start->shape->n_statistics + self->first_statistic;
}

INLINE double weight_of_state(const rough_start *start, int64_t y)
{
    return start->statistics[y * start->shape->n_statistics];
}

/* Tells whether a float resolves values near this mean to about 1e-4 standard deviations. */
INLINE bool is_wide_enough(double mean, double variance)
{
    return variance >= 0x1p-22 * (mean * mean + 1) && variance <= 0x1p60;
}

/* Returns `value` where x is an answer, and zero where it is a gap. */
INLINE fvec where_answered(fvec x, fvec value) { return (fvec)((x == x) & (ivec)value); }

/* Sums a[v] * b[v] over a strip, lane by lane. */
INLINE fvec strip_dot(const fvec *a, const fvec *b)
{
    fvec even = a[0] * b[0], odd = a[1] * b[1];
    for (int v = 2; v < STRIP; v += 2)
        even += a[v] * b[v], odd += a[v + 1] * b[v + 1];
    return even + odd;
}

#endif
