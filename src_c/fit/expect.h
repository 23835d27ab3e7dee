/* The E-step: statistics under the posterior, or under the product of its marginals. */
#ifndef PYLOD_EXPECT_H
#define PYLOD_EXPECT_H

#include "fit/block.h"
#include "sparse/tally.h"

/* The threads that share one start's E-step. */
typedef struct {
    const layout *data;
    bool product_posterior;
    int n_threads;
    workspace *workspaces;
    vec *waiting; /* where statistics wait to be added in shard order */
    job *run;
    sparse_step *sparse; /* for sparse rows, in place of the workspaces */
} team;

#define form_team PER_ISA(form_team)
#define expect PER_ISA(expect)

team form_team(const layout *data, bool product_posterior, int n_threads, arena *memory, job *run);

/* Fills `statistics` and returns the mean log-likelihood; neither means anything once cancelled. */
double expect(const team *crew, const vec *parameters, vec *statistics);

INLINE double work_per_step(const layout *data)
{
    return (double)data->n_patterns * (double)(data->work_per_pattern * data->n_slices);
}

#endif
