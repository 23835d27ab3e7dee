/* A model's logarithms, made ready once for the posteriors of any number of rows.
 *
 * With many variables, log p(x, y) is that of the usual answers, plus a row of the table for each
 * variable in which x differs. A usual answer's own row then holds what a gap adds. */
#ifndef PYLOD_SCORER_H
#define PYLOD_SCORER_H

#include "common/arena.h"
#include "common/floats.h"
#include "infer/infer.h"
#include "terms/sum.h"

struct scorer {
    const mixture_shape *shape;
    int64_t n_slices;
    vec *prior, *base; /* p(y), and log p(y) with the usual answers */
    vec *logs;         /* a row's slices lie side by side */
    vec *prepared;     /* for the dense terms */
    /* These have an entry for each variable, and a vector's room to spare. A variable without a
     * usual answer has -1 in `usual`, so that a gap is what adds nothing. */
    int32_t *usual, *first_row;
    arena memory;
};

#endif
