#include "fit/expect.h"

#include "common/denormals.h"
#include "common/factorise.h"
#include "fit/tables.h"

/* Above this p(x), a state whose product was flushed to zero had a posterior below 2^-120. */
#define SMALLEST_SAFE_EVIDENCE 0x1p-900

INLINE int64_t size_of_statistics(const layout *data)
{
    return data->n_slices * data->shape->n_statistics;
}

team form_team(const layout *data, bool product_posterior, int n_threads, arena *memory, job *run)
{
    product_posterior &= data->shape->n_latents > 1;
    if (data->entries)
        return (team){data, product_posterior, n_threads, .run = run,
                      .sparse = open_sparse_step(data->shape, data->entries, data->shares,
                                                 product_posterior, n_threads, memory, run)};
    int64_t n_waiting = smaller(data->n_shards - 1, n_threads > 1 ? MAX_SHARDS : 1);
    team crew = {
        .data = data,
        .product_posterior = product_posterior,
        .n_threads = n_threads,
        .workspaces = ARENA_ARRAY(memory, workspace, n_threads),
        .waiting = ARENA_ARRAY(memory, vec, n_waiting * size_of_statistics(data)),
        .run = run,
    };
    /* One more tile keeps the slices of a pattern from sharing a cache set. */
    int64_t n_slices = data->n_slices, stride = data->block_size + TILE;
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
        };
    return crew;
}

/* The sum over states of the joint, for LANES neighbouring patterns. */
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

/* Sets each pattern's weight, and returns sum_x share(x) log(the sum of x's joint). */
static double weigh_patterns(const layout *data, block part, const vec *parameters, workspace *work)
{
    const double *shares = data->shares + part.first;
    vec log_likelihood = {0};
    double taken_out = 0;
    for (int64_t first = 0; first < part.size; first += LANES) {
        vec evidence = sum_joint(work->joint + first, data->n_slices, work->stride);
        if (__builtin_expect(vec_any_below(evidence, SMALLEST_SAFE_EVIDENCE), false)) {
            for (int64_t p = first; p < first + LANES && !data->is_wide; p++) {
                double peak = gather_underflowed(data, part, p, parameters, work);
                taken_out += shares[p] > 0 ? shares[p] * peak : 0;
            }
            evidence = sum_joint(work->joint + first, data->n_slices, work->stride);
        }
        vec share = vec_load(shares + first);
        vec_store(work->weight + first, share / evidence);
        log_likelihood += share * vec_log_positive(evidence);
    }
    return vec_sum(log_likelihood) + taken_out;
}

static double tally_block(const team *crew, block part, const vec *parameters, workspace *work,
                          vec *statistics)
{
    const layout *data = crew->data;
    bool is_dense = data->shape->n_reals > 0;
    double log_likelihood = 0;
    if (data->is_wide) {
        log_likelihood = gather_wide(data, part, work);
    } else {
        gather_narrow(data, part, work);
        log_likelihood = is_dense ? apply_densities(data, part, work) : 0;
    }
    log_likelihood += weigh_patterns(data, part, parameters, work);
    for (int64_t p = 0; crew->product_posterior && p < part.size; p += LANES)
        factorise_patterns(data->shape, work->joint + p, work->stride, work->factorising);
    if (data->shape->n_variables)
        (data->is_wide ? scatter_wide : scatter_narrow)(data, part, work);
    else
        tally_prior(data, part, work);
    if (is_dense) {
        e_step step = dense_step(data, part, work, NULL, statistics);
        tally_terms(&step);
    }
    return log_likelihood;
}

/* Never inlined, so that the serial and the threaded loop run the very same instructions. */
static __attribute__((noinline)) double count_shard(const team *crew, int64_t shard,
                                                    const vec *parameters, workspace *work,
                                                    vec *statistics)
{
    const layout *data = crew->data;
    int64_t first = shard * data->shard_size;
    int64_t end = smaller(first + data->shard_size, data->n_patterns);
    if (data->shape->n_reals)
        memset(statistics, 0, (size_t)size_of_statistics(data) * sizeof(vec));
    double log_likelihood = 0;
    for (; first < end; first += data->block_size) {
        block part = {first, smaller(data->block_size, end - first)};
        if (job_cancelled(crew->run, part.size * data->n_slices * (data->work_per_pattern + 4)))
            break;
        log_likelihood += tally_block(crew, part, parameters, work, statistics);
    }
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec *tallies = work->tallies + s * data->n_table_rows;
        if (data->is_wide)
            restore_common_rows(data, work->total[s], tallies);
        work->total[s] = vec_all(0);
        sum_tallies(data, tallies, statistics + s * data->shape->n_statistics);
    }
    return log_likelihood;
}

static void fill_tables(const layout *data, const vec *parameters, workspace *work)
{
    prepare_terms(data->shape, parameters, work->prepared);
    for (int64_t s = 0; s < data->n_slices; s++, parameters += data->shape->n_rows) {
        vec *table = work->table + s * data->n_table_rows;
        if (data->is_wide)
            work->common[s] = fill_log_ratios(data, parameters, table);
        else
            fill_products(data, parameters, table);
    }
}

static void add_statistics(const layout *data, const vec *from, vec *to)
{
    for (int64_t i = 0; i < size_of_statistics(data); i++)
        to[i] += from[i];
}

static double expect_in_parallel(const team *crew, int n_threads, const vec *parameters,
                                 vec *statistics)
{
    const layout *data = crew->data;
    int64_t size = size_of_statistics(data);
    double parts[MAX_SHARDS];
#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        workspace *work = crew->workspaces + thread_index();
        fill_tables(data, parameters, work);
#pragma omp for schedule(dynamic) nowait
        for (int64_t shard = 0; shard < data->n_shards; shard++) {
            vec *own = shard ? crew->waiting + (shard - 1) * size : statistics;
            parts[shard] = count_shard(crew, shard, parameters, work, own);
        }
        set_float_mode(before);
    }
    double log_likelihood = parts[0];
    for (int64_t shard = 1; shard < data->n_shards; shard++) {
        log_likelihood += parts[shard];
        add_statistics(data, crew->waiting + (shard - 1) * size, statistics);
    }
    return log_likelihood;
}

static double expect_serially(const team *crew, const vec *parameters, vec *statistics)
{
    workspace *work = crew->workspaces;
    fill_tables(crew->data, parameters, work);
    double log_likelihood = count_shard(crew, 0, parameters, work, statistics);
    for (int64_t shard = 1; shard < crew->data->n_shards; shard++) {
        log_likelihood += count_shard(crew, shard, parameters, work, crew->waiting);
        add_statistics(crew->data, crew->waiting, statistics);
    }
    return log_likelihood;
}

double expect(const team *crew, const vec *parameters, vec *statistics)
{
    int n_threads = job_threads(crew->run, work_per_step(crew->data), crew->n_threads);
    if (crew->sparse)
        return expect_sparse(crew->sparse, n_threads, parameters, statistics) +
               crew->data->log_constant;
    double varying = n_threads > 1 ? expect_in_parallel(crew, n_threads, parameters, statistics)
                                   : expect_serially(crew, parameters, statistics);
    return varying + crew->data->log_constant;
}
