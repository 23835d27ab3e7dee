/* The entry points of fitting. Threads share the starts if there are enough of those, and otherwise
 * the shards of patterns. */
#include "common/denormals.h"
#include "common/wait.h"
#include "fit/solver.h"
#include "sparse/lookup.h"

struct source {
    layout data;
    arena memory;
};

static void close_source(source *self)
{
    arena memory = self->memory; /* which holds `self` too */
    arena_free(&memory);
}

static status open_source(const mixture_shape *shape, const pattern_table *patterns,
                          const chain_table *chain, double log_constant, source **opened, job *run)
{
    arena memory = {0};
    source *self = ARENA_ARRAY(&memory, source, 1);
    if (!self || lay_out(&self->data, shape, patterns, chain, &memory, run) != STATUS_OK)
        return arena_finish(&memory, run);
    self->data.log_constant = log_constant;
    self->memory = memory;
    *opened = self;
    return STATUS_OK;
}

static status open_sparse_source(const mixture_shape *shape, const entry_table *entries,
                                 const double *shares, double log_constant, source **opened,
                                 job *run)
{
    arena memory = {0};
    source *self = ARENA_ARRAY(&memory, source, 1);
    double *kept = ARENA_ARRAY(&memory, double, entries->n_patterns);
    if (memory.failed)
        return arena_finish(&memory, run);
    memcpy(kept, shares, (size_t)entries->n_patterns * sizeof(double));
    self->data = (layout){
        .shape = shape, .n_slices = count_slices(shape), .n_patterns = entries->n_patterns,
        .shares = kept, .log_constant = log_constant, .entries = entries,
        .n_shards = smaller(MAX_SHARDS, ceil_div(entries->n_patterns, PIECE_PATTERNS)),
        .work_per_pattern = work_per_sparse_pattern(entries),
    };
    self->memory = memory;
    *opened = self;
    return STATUS_OK;
}

static void share_starts(const solver *solvers, int n_solvers, int64_t n_starts, job *run)
{
    atomic_llong n_taken = 0;
    if (n_solvers == 1) {
        /* This runs outside any parallel region, so that the solver's team may open one. */
        fit_starts(solvers, &n_taken);
        return;
    }
#pragma omp parallel num_threads(n_solvers)
    {
        fit_starts(solvers + thread_index(), &n_taken);
        job_wait_for_units(run, n_starts);
    }
}

static status fit(const mixture_shape *shape, const source *from, const fit_plan *plan,
                  start_table *starts, job *run)
{
    arena memory = {0};
    layout own = from ? from->data : (layout){.shape = shape}, *data = &own;
    if (from && may_be_rough(plan, data, starts))
        lay_out_strips(data, &memory, run);
    int n_solvers = 1, team_size = 0;
    if (from) {
        double work = work_per_step(data), n_steps = (double)smaller(plan->max_iter + 1, 100);
        n_solvers = job_threads(run, work * n_steps * (double)starts->n_starts, starts->n_starts);
        team_size = job_most_threads(run, work, data->n_shards);
        if (team_size < n_solvers || starts->n_starts >= 4 * n_solvers)
            team_size = 1;
        else
            n_solvers = 1;
    }
    solver *solvers = ARENA_ARRAY(&memory, solver, n_solvers);
    for (int i = 0; i < n_solvers && !memory.failed; i++) {
        team crew = form_team(data, plan->product_posterior, team_size, &memory, run);
        solvers[i] =
            make_solver(plan, starts, ceil_div(starts->n_starts, n_solvers), crew, &memory);
    }
    if (!memory.failed)
        share_starts(solvers, n_solvers, starts->n_starts, run);
    return arena_finish(&memory, run);
}

static status expect_once(const source *from, bool product_posterior, const double *parameters,
                          double *statistics, double *log_likelihood, job *run)
{
    const layout *data = &from->data;
    const mixture_shape *shape = data->shape;
    arena memory = {0};
    int n_threads = job_most_threads(run, work_per_step(data), data->n_shards);
    team crew = form_team(data, product_posterior, n_threads, &memory, run);
    vec *sliced = ARENA_ARRAY(&memory, vec, data->n_slices * shape->n_rows);
    vec *sliced_statistics = ARENA_ARRAY(&memory, vec, data->n_slices * shape->n_statistics);
    if (!memory.failed) {
        float_mode before = flush_denormals();
        to_slices(shape, parameters, sliced);
        *log_likelihood = expect(&crew, sliced, sliced_statistics);
        rows_from_slices(shape, shape->n_statistics, sliced_statistics, statistics);
        set_float_mode(before);
    }
    return arena_finish(&memory, run);
}

const fit_kernels PER_ISA(fit_kernels) = {open_source, open_sparse_source, close_source, fit,
                                          expect_once};
