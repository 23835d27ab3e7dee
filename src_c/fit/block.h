/* The stages of the E-step on one block of patterns.
 *
 * A gather looks up each pattern's p(x, y) and leaves it in `joint`. A scatter then adds the
 * weighted posterior to the tallies of the same table rows. See layout.h for narrow and wide
 * data. */
#ifndef PYLOD_BLOCK_H
#define PYLOD_BLOCK_H

#include "fit/layout.h"

/* The extra memory that a thread needs for a chain (see chain.h). Each lane holds one piece of a
 * sequence, except in `walking`, where the lanes hold states. */
typedef struct {
    double *rows;  /* the chain's own parameters, as a plain table */
    vec *moves;    /* tables [from][to]: the chain's own or, with covariates, one for each step */
    vec *sums;     /* the chain's statistics, by row and state */
    vec *filtered, *arrivals; /* by step and state */
    vec *evidence; /* by step */
    vec *scratch, *walking;
} chain_space;

/* One thread's memory for the E-step. */
typedef struct {
    vec *table, *tallies;     /* per slice: n_table_rows */
    /* For wide data, these hold one vec per slice (see fill_log_ratios and restore_common_rows). */
    vec *common, *total;
    /* Each slice has `stride` vecs, which are proportional to the patterns' posteriors. */
    vec *joint;
    int64_t stride;
    double *weight;           /* per pattern: its share over the sum of its joint */
    vec *factorising;
    vec *prepared;            /* dense terms: see prepare_terms */
    vec *log_densities;       /* dense terms: like `joint`, less each pattern's largest */
    vec *kept;                /* dense terms: see e_step */
    fvec *strip_states;       /* rough dense terms: the per-state arrays of a `strip` */
    fvec *strip_sums;         /* rough dense terms: the `sums` of each place */
    chain_space chain;
} workspace;

typedef struct {
    int64_t first, size; /* in patterns; both are whole tiles */
} block;

/* Describes the block to the dense terms, which add to `logs` or tally into `statistics`. */
INLINE e_step dense_step(const layout *data, block part, workspace *work, vec *logs,
                         vec *statistics)
{
    real_block reals = data->reals;
    reals.reals += part.first / TILE * reals.tile_stride;
    reals.size = part.size;
    return (e_step){data->shape, work->prepared, reals, work->stride, logs, work->kept,
                    work->joint, work->weight, data->shares + part.first, statistics};
}

/* Sums the joint over the states, for LANES neighbouring patterns. */
INLINE vec sum_joint(const vec *joint, int64_t n_slices, int64_t stride)
{
    vec sums[LANES];
    for (int p = 0; p < LANES; p++)
        sums[p] = joint[p];
    for (int64_t s = 1; s < n_slices; s++)
        for (int p = 0; p < LANES; p++)
            sums[p] += joint[s * stride + p];
    return vec_sum_each(sums);
}

/* This replaces -inf as the peak of a pattern that is ruled out, so that subtracting it gives no
 * NaN. */
#define LOWEST_PEAK -1e300

#define gather_narrow PER_ISA(gather_narrow)
#define gather_underflowed PER_ISA(gather_underflowed)
#define scatter_narrow PER_ISA(scatter_narrow)
#define apply_densities PER_ISA(apply_densities)
#define add_densities_in_logs PER_ISA(add_densities_in_logs)
#define tally_prior PER_ISA(tally_prior)
#define gather_wide PER_ISA(gather_wide)
#define gather_narrow_logs PER_ISA(gather_narrow_logs)
#define gather_wide_logs PER_ISA(gather_wide_logs)
#define scatter_wide PER_ISA(scatter_wide)

void gather_narrow(const layout *data, block part, workspace *work);
void scatter_narrow(const layout *data, block part, workspace *work);

/* Redoes pattern p of the block in log space. Returns the log of the factor taken out of its
 * joint; if that is -inf, the joint is the prior. */
double gather_underflowed(const layout *data, block part, int64_t p, const vec *parameters,
                          workspace *work);

/* These two divide each pattern's joint by a factor that keeps it in range. They return
 * sum_x share(x) log(that factor). */
double apply_densities(const layout *data, block part, workspace *work);
double gather_wide(const layout *data, block part, workspace *work);

/* Replaces the scatter in a model without coded variables. Its table has only one row, so in the
 * usual scatter each addition would have to wait for the last. */
void tally_prior(const layout *data, block part, workspace *work);

/* These leave log p(x, y) in `joint`. The first two give the tables' part, and the third adds the
 * dense terms' part. */
void gather_narrow_logs(const layout *data, block part, const vec *parameters, workspace *work);
void gather_wide_logs(const layout *data, block part, workspace *work);
void add_densities_in_logs(const layout *data, block part, workspace *work);

void scatter_wide(const layout *data, block part, workspace *work);

#endif
