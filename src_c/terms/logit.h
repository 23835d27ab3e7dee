/* The M-step of a multinomial logit over the states, which a prior and a chain's moves share.
 *
 * With n terms z, its statistics are the gradient sum w (p(y | x, z) - p(y | z)) z, and then the
 * lower triangle of sum w p(y | z) z z'. That matrix bounds the curvature and, unlike it, keeps the
 * states apart, so each lane solves its own system. */
#ifndef PYLOD_LOGIT_H
#define PYLOD_LOGIT_H

#include "terms/term.h"
#include "terms/triangles.h"

/* Says where a logit's coefficients and statistics lie. `reaches` holds each term's largest
 * |z_j|. */
typedef struct {
    int64_t n_terms, first_row, first_statistic;
    const double *reaches;
} logit_rows;

/* Takes one damped Newton step from the coefficients in `previous`, and writes the result to
 * `next`. */
#define improve_logit PER_ISA(improve_logit)
void improve_logit(const mixture_shape *shape, logit_rows own, const m_step *step);

#endif
