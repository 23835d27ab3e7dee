/* Puts the stages of block.h together into the exact E-step. */
#include "fit/expect.h"

#include "common/factorise.h"
#include "fit/chain.h"

/* Above this p(x), a state whose product was flushed to zero had a posterior below 2^-120. */
#define SMALLEST_SAFE_EVIDENCE 0x1p-900

/* Sets each pattern's weight, and returns sum_x share(x) log(the sum of x's joint). */
static double weigh_patterns(const layout *data, block part, const vec *parameters, workspace *work)
{
    const double *shares = data->shares + part.first;
    vec log_likelihood = {0};
    double *weights = work->weight, taken_out = 0;
    for (int64_t first = 0; first < part.size; first += LANES) {
        vec evidence = sum_joint(work->joint + first, data->n_slices, work->stride);
        if (__builtin_expect(vec_any_below(evidence, SMALLEST_SAFE_EVIDENCE), false)) {
            for (int64_t p = first; p < first + LANES && !data->is_wide; p++) {
                double peak = gather_underflowed(data, part, p, parameters, work);
                taken_out += shares[p] > 0 ? shares[p] * peak : 0;
            }
            evidence = sum_joint(work->joint + first, data->n_slices, work->stride);
        }
        vec_store(weights + first, evidence);
    }
    /* The logs get a loop of their own. Each is a long chain of operations, and the processor
     * overlaps those chains only if little other work lies between them. */
    for (int64_t first = 0; first < part.size; first += LANES) {
        vec share = vec_load(shares + first), evidence = vec_load(weights + first);
        vec_store(weights + first, share / evidence);
        log_likelihood += share * vec_log_positive(evidence);
    }
    return vec_sum(log_likelihood) + taken_out;
}

double gather_block(const layout *data, block part, workspace *work)
{
    if (data->is_wide)
        return gather_wide(data, part, work);
    gather_narrow(data, part, work);
    return data->shape->n_reals ? apply_densities(data, part, work) : 0;
}

void gather_logs(const layout *data, block part, const vec *parameters, workspace *work)
{
    if (data->is_wide)
        gather_wide_logs(data, part, work);
    else
        gather_narrow_logs(data, part, parameters, work);
    if (data->shape->n_reals)
        add_densities_in_logs(data, part, work);
}

void scatter_block(const layout *data, block part, workspace *work, vec *statistics)
{
    if (data->is_wide)
        scatter_wide(data, part, work);
    else if (data->shape->n_variables)
        scatter_narrow(data, part, work);
    else
        tally_prior(data, part, work);
    if (data->shape->n_reals) {
        e_step step = dense_step(data, part, work, NULL, statistics);
        tally_terms(&step);
    }
}

static vec tally_block(const team *crew, block part, const void *parameters, workspace *work,
                       vec *statistics)
{
    const layout *data = crew->data;
    double log_likelihood = gather_block(data, part, work);
    log_likelihood += weigh_patterns(data, part, parameters, work);
    for (int64_t p = 0; crew->product_posterior && p < part.size; p += LANES)
        factorise_patterns(data->shape, work->joint + p, work->stride, work->factorising);
    scatter_block(data, part, work, statistics);
    return vec_all(log_likelihood);
}

void sum_shard(const layout *data, workspace *work, vec *statistics)
{
    for (int64_t s = 0; s < data->n_slices; s++) {
        vec *tallies = work->tallies + s * data->n_table_rows;
        if (data->is_wide)
            restore_common_rows(data, work->total[s], tallies);
        work->total[s] = vec_all(0);
        sum_tallies(data, DOUBLE, tallies, statistics + s * data->shape->n_statistics);
    }
}

void fill_tables(const layout *data, const void *input, workspace *work)
{
    const vec *parameters = input;
    prepare_terms(data->shape, parameters, work->prepared);
    for (int64_t s = 0; s < data->n_slices; s++, parameters += data->shape->n_rows) {
        vec *table = work->table + s * data->n_table_rows;
        if (data->is_wide)
            work->common[s] = fill_log_ratios(data, parameters, table);
        else
            fill_products(data, DOUBLE, parameters, table);
    }
}

double expect(const team *crew, const vec *parameters, vec *statistics)
{
    const layout *data = crew->data;
    if (data->chain)
        return expect_chain(crew, parameters, statistics) + data->log_constant;
    pass exact = {DOUBLE, size_of_statistics(data), fill_tables, tally_block, sum_shard};
    if (!crew->sparse)
        return pass_over_shards(crew, &exact, parameters, statistics)[0] + data->log_constant;
    int n_threads = job_threads(crew->run, work_per_step(data), crew->n_threads);
    return expect_sparse(crew->sparse, n_threads, parameters, statistics) + data->log_constant;
}
