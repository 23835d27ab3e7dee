/* A team is the threads that share one E-step, shard by shard, and their memory. */
#ifndef PYLOD_TEAM_H
#define PYLOD_TEAM_H

#include "fit/block.h"
#include "fit/tables.h"
#include "sparse/tally.h"

typedef struct {
    const layout *data;
    bool product_posterior;
    int n_threads;
    workspace *workspaces;
    vec *waiting; /* where statistics wait to be added in shard order */
    job *run;
    sparse_step *sparse; /* for sparse rows, in place of the workspaces */
    /* For each piece of a long sequence, `entries` holds the filtered states before it, and `exits`
     * the evidence of all the steps after it. Both go by bundle, state and piece. */
    double *entries, *exits;
} team;

/* A pass is one kind of E-step. Its functions say what a thread does before its first shard, for
 * each block, and at the end of each shard. */
typedef struct {
    precision lanes; /* of the statistics */
    int64_t size;    /* of the statistics, in vecs */
    void (*fill_tables)(const layout *data, const void *parameters, workspace *work);
    vec (*tally_block)(const team *crew, block part, const void *parameters, workspace *work,
                       vec *statistics);
    void (*sum_shard)(const layout *data, workspace *work, vec *statistics);
} pass;

#define form_team PER_ISA(form_team)
#define pass_over_shards PER_ISA(pass_over_shards)

team form_team(const layout *data, bool product_posterior, int n_threads, arena *memory, job *run);

/* Fills `statistics`, and returns the sum of the results of `tally_block`. The `parameters` are in
 * whatever form the pass reads. */
vec pass_over_shards(const team *crew, const pass *way, const void *parameters, vec *statistics);

INLINE int64_t size_of_statistics(const layout *data)
{
    return data->n_slices * data->shape->n_statistics;
}

INLINE double work_per_step(const layout *data)
{
    return (double)data->n_patterns * (double)(data->work_per_pattern * data->n_slices);
}

#endif
