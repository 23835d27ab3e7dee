/* Allocates a team's memory, and runs a pass over the shards. Their sums are added in the order of
 * the shards, whichever threads made them. */
#include "fit/team.h"

#include "common/denormals.h"
#include "common/factorise.h"
#include "terms/chain.h"

static void equip_for_chain(team *crew, arena *memory)
{
    const layout *data = crew->data;
    const model_term *term = data->shape->terms;
    const int64_t n = data->shape->n_states, longest = data->block_size / TILE;
    const int64_t n_tables = data->chain->move_terms ? longest : count_move_tables(term);
    crew->entries = ARENA_ARRAY(memory, double, data->chain->cuts[data->chain->n_cut] * n * TILE);
    crew->exits = ARENA_ARRAY(memory, double, data->chain->cuts[data->chain->n_cut] * n * TILE);
    for (int t = 0; t < crew->n_threads && !memory->failed; t++)
        crew->workspaces[t].chain = (chain_space){
            .rows = ARENA_ARRAY(memory, double, term->n_rows * n),
            .moves = ARENA_ARRAY(memory, vec, n_tables * n * n),
            .sums = ARENA_ARRAY(memory, vec, term->n_statistics * n),
            .filtered = ARENA_ARRAY(memory, vec, (longest + 1) * n),
            .arrivals = ARENA_ARRAY(memory, vec, longest * n),
            .evidence = ARENA_ARRAY(memory, vec, longest),
            .scratch = ARENA_ARRAY(memory, vec, (n + 4) * n),
            .walking = ARENA_ARRAY(memory, vec, (n + 3) * data->n_slices),
        };
}

team form_team(const layout *data, bool product_posterior, int n_threads, arena *memory, job *run)
{
    product_posterior &= data->shape->n_latents > 1;
    if (data->entries)
        return (team){data, product_posterior, n_threads, .run = run,
                      .sparse = open_sparse_step(data->shape, data->entries, data->shares,
                                                 product_posterior, n_threads, memory, run)};
    int64_t n_waiting = smaller(data->n_shards - 1, n_threads > 1 ? MAX_SHARDS : 1);
    int64_t largest_size = larger(1, data->n_places) * size_of_statistics(data);
    team crew = {
        .data = data,
        .product_posterior = product_posterior,
        .n_threads = n_threads,
        .workspaces = ARENA_ARRAY(memory, workspace, n_threads),
        .waiting = ARENA_ARRAY(memory, vec, n_waiting * largest_size),
        .run = run,
    };
    /* One more tile keeps the slices of a pattern from sharing a cache set. */
    int64_t n_slices = data->n_slices, stride = data->block_size + TILE;
    int64_t n_rough_states = data->n_places * data->shape->n_states;
    bool is_dense = data->shape->n_reals > 0;
    for (int t = 0; t < n_threads && !memory->failed; t++)
        crew.workspaces[t] = (workspace){
            .table = ARENA_ARRAY(memory, vec, n_slices * data->n_table_rows),
            .tallies = ARENA_ARRAY(memory, vec, n_slices * data->n_table_rows),
            .common = ARENA_ARRAY(memory, vec, n_slices),
            .total = ARENA_ARRAY(memory, vec, n_slices),
            .joint = ARENA_ARRAY(memory, vec, n_slices * stride),
            .stride = stride,
            .weight = ARENA_ARRAY(memory, double, stride),
            .factorising = ARENA_ARRAY(memory, vec, factorise_scratch_size(data->shape)),
            .prepared = ARENA_ARRAY(memory, vec, is_dense ? size_of_statistics(data) : 0),
            .log_densities = ARENA_ARRAY(memory, vec, is_dense ? n_slices * stride : 0),
            .kept = ARENA_ARRAY(memory, vec, is_dense ? n_slices * stride : 0),
            .strip_states = ARENA_ARRAY(memory, fvec, 4 * STRIP * n_rough_states),
            .strip_sums = ARENA_ARRAY(memory, fvec, n_rough_states * data->shape->n_statistics),
        };
    if (data->chain)
        equip_for_chain(&crew, memory);
    return crew;
}

/* This is never inlined, so that the serial and the threaded loop run the same instructions and
 * round alike. */
static __attribute__((noinline)) vec count_shard(const team *crew, const pass *way, int64_t shard,
                                                 const void *parameters, workspace *work,
                                                 vec *statistics)
{
    const layout *data = crew->data;
    if (data->shape->n_statistics > data->shape->n_probabilities)
        memset(statistics, 0, (size_t)way->size * sizeof(vec));
    vec score = {0};
    for (int64_t b = data->shard_edges[shard]; b < data->shard_edges[shard + 1]; b++) {
        block part = {data->block_edges[b], data->block_edges[b + 1] - data->block_edges[b]};
        if (job_cancelled(crew->run, part.size * data->n_slices * (data->work_per_pattern + 4)))
            break;
        score += way->tally_block(crew, part, parameters, work, statistics);
    }
    way->sum_shard(data, work, statistics);
    return score;
}

static void add_statistics(const pass *way, const vec *from, vec *to)
{
    for (int64_t i = 0; i < way->size; i++)
        to[i] = plus(way->lanes, to[i], from[i]);
}

static vec pass_in_parallel(const team *crew, const pass *way, int n_threads,
                            const void *parameters, vec *statistics)
{
    const layout *data = crew->data;
    int64_t size = way->size;
    vec scores[MAX_SHARDS];
    (void)n_threads; /* which is unused without OpenMP */
#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        workspace *work = crew->workspaces + thread_index();
        way->fill_tables(data, parameters, work);
#pragma omp for schedule(dynamic) nowait
        for (int64_t shard = 0; shard < data->n_shards; shard++) {
            vec *own = shard ? crew->waiting + (shard - 1) * size : statistics;
            scores[shard] = count_shard(crew, way, shard, parameters, work, own);
        }
        set_float_mode(before);
    }
    vec score = scores[0];
    for (int64_t shard = 1; shard < data->n_shards; shard++) {
        score += scores[shard];
        add_statistics(way, crew->waiting + (shard - 1) * size, statistics);
    }
    return score;
}

vec pass_over_shards(const team *crew, const pass *way, const void *parameters, vec *statistics)
{
    int n_threads = job_threads(crew->run, work_per_step(crew->data), crew->n_threads);
    if (n_threads > 1)
        return pass_in_parallel(crew, way, n_threads, parameters, statistics);
    workspace *work = crew->workspaces;
    way->fill_tables(crew->data, parameters, work);
    vec score = count_shard(crew, way, 0, parameters, work, statistics);
    for (int64_t shard = 1; shard < crew->data->n_shards; shard++) {
        score += count_shard(crew, way, shard, parameters, work, crew->waiting);
        add_statistics(way, crew->waiting, statistics);
    }
    return score;
}
