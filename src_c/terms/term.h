/* What a kind of term implements: a few functions, each called once per block or per step.
 *
 * A table map leaves the E-step to the grouped tables, and has only `measure` and `maximise`.
 * A dense term adds to log p(x, y) from real values.
 * Every table is in slices (see common/slices.h), whose spare lanes hold zeros. */
#ifndef PYLOD_TERM_H
#define PYLOD_TERM_H

#include "common/isa.h"
#include "common/slices.h"
#include "terms/kinds.h"
#include "terms/rough_form.h"

/* One M-step, over all slices. */
typedef struct {
    const vec *previous, *statistics;
    vec *next;
    double pseudo_count; /* as a part of the total weight */
    vec *scratch;        /* of m_step_scratch_size */
} m_step;

/* Whole tiles of patterns. A tile holds TILE values of each real column in turn. */
typedef struct {
    int64_t size;        /* in patterns */
    const double *reals; /* the first tile's first column */
    int64_t tile_stride;
    bool has_gaps;
} real_block;

/* A block of the E-step. The slices of `logs`, `kept` and `joint` lie `stride` apart. */
typedef struct {
    const mixture_shape *shape;
    const vec *prepared; /* shaped like the statistics */
    real_block part;
    int64_t stride;
    vec *logs;
    vec *kept; /* what the prior keeps from `add_log_density` for `tally` */

    /* For `tally`: pattern p counts joint[p] * weight[p], which sums to shares[p]. */
    const vec *joint;
    const double *weight, *shares;
    vec *statistics;
} e_step;

typedef struct {
    const char *name;
    /* See measure_term_portable in kinds.h. */
    bool (*measure)(const mixture_shape *shape, model_term *self);
    /* Writes the term's rows of `next`. A state without cases keeps its `previous` ones. */
    void (*maximise)(const mixture_shape *shape, const model_term *self, const m_step *step);

    /* Computes from a slice of the parameters what `add_log_density` needs, and writes it to
     * `own`. */
    void (*prepare)(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *own);
    /* Adds to `logs`, leaving out what depends on the data alone. It may add -inf, never NaN. */
    void (*add_log_density)(const model_term *self, const e_step *step);
    /* Adds the block to the term's statistics. */
    void (*tally)(const model_term *self, const e_step *step);
    /* Makes the term's rows valid in a slice of a `leap`, which was extrapolated beyond `latest`.
     * It may be NULL. */
    void (*confine)(const model_term *self, const vec *latest, vec *leap);
    /* This may be NULL. A model takes every step in double precision unless all its dense terms
     * have a rough form. */
    const rough_form *rough;
} term_kind;

/* Returns the index at which a term's statistics, or what it prepared, begin in slice s. */
INLINE int64_t own_statistics(const mixture_shape *shape, const model_term *self, int64_t s)
{
    return s * shape->n_statistics + self->first_statistic;
}

/* Finds the term's first column in the tile that holds pattern `first`. */
INLINE const double *own_reals(const model_term *self, const e_step *step, int64_t first)
{
    return step->part.reals + first / TILE * step->part.tile_stride + self->first_real * TILE;
}

/* Long data come from main memory, which the processor does not read far enough ahead by itself. */
INLINE void prefetch_reals(const double *reals)
{
    enum { BYTES_AHEAD = 4096 };
    __builtin_prefetch((const void *)((uintptr_t)reals + BYTES_AHEAD));
}

/* Returns `value` where x is an answer, and zero where it is a gap. */
INLINE vec unless_gap(vec x, vec value) { return (vec)((x == x) & (vec_mask)value); }

/* Returns the part of a Newton step on a softmax that is sure to gain, if the whole step would move
 * no two logits more than `reach` apart. The curvature then changes by at most e^reach (Bach
 * 2010). */
INLINE double safe_fraction(double reach) { return reach > 0 ? log1p(reach) / reach : 1; }

#define DECLARE_KIND(name) extern const term_kind PER_ISA(name##_term);
TERM_KINDS(DECLARE_KIND)

#define LOG_TWO_PI 1.8378770664093454836

/* A state with less weight than this counts as empty. */
#define LEAST_COUNT 0x1p-1000

/* A leap keeps at least this part of whatever must stay positive. */
#define LEAP_FLOOR 0.1

#endif
