/* What a kind of term implements: a few functions, each called once per block or per step.
 *
 * A table map leaves the E-step to the grouped tables, and has only `maximise`.
 * A dense term adds to log p(x, y) from real values, and has all the functions.
 * Every table is in slices (see common/slices.h), whose spare lanes hold zeros. */
#ifndef PYLOD_TERM_H
#define PYLOD_TERM_H

#include "common/isa.h"
#include "common/slices.h"
#include "terms/kinds.h"

/* One M-step, over all slices. */
typedef struct {
    const vec *previous, *statistics;
    vec *next;
    double pseudo_count; /* as a part of the total weight */
    vec *scratch;        /* of factorise_scratch_size */
} m_step;

/* Whole tiles of patterns in one slice. A tile holds TILE values of each real column in turn. */
typedef struct {
    int64_t size;        /* in patterns */
    const double *reals; /* the first tile's first column of this term */
    int64_t tile_stride;
    bool has_gaps;
} real_block;

typedef struct {
    term_sizes sizes;
    /* Writes the term's rows of `next`. A state without cases keeps its `previous` ones. */
    void (*maximise)(const mixture_shape *shape, const model_term *self, const m_step *step);

    /* The rest see one slice, and only the term's own rows of it. */

    /* What `add_log_density` needs of the parameters, in as many rows as there are statistics. */
    void (*prepare)(const model_term *self, const vec *parameters, vec *prepared);
    /* Adds a finite number to logs[p], leaving out what depends on the data alone. */
    void (*add_log_density)(const model_term *self, const vec *prepared, real_block part,
                            vec *logs);
    /* Adds the patterns to the statistics. Pattern p counts joint[p] * weight[p]. */
    void (*tally)(const model_term *self, real_block part, const vec *joint, const double *weight,
                  vec *statistics);
    /* Makes valid parameters of a `leap` that was extrapolated beyond `latest`. */
    void (*confine)(const model_term *self, const vec *latest, vec *leap);
} term_kind;

#define DECLARE_KIND(name) extern const term_kind PER_ISA(name##_term);
TERM_KINDS(DECLARE_KIND)

/* Less weight than this is none. */
#define LEAST_COUNT 0x1p-1000

/* A leap keeps at least this part of whatever must stay positive. */
#define LEAP_FLOOR 0.1

#endif
