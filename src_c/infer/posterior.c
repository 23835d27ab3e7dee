/* Posteriors of given rows, in log space throughout, so that zero stays exactly zero. */
#include "common/denormals.h"
#include "common/log_joint.h"
#include "infer/infer.h"
#include "terms/sum.h"

/* Rows that pass over one slice while it is in the cache. */
enum { BLOCK = 8 * TILE };

typedef struct {
    const mixture_shape *shape;
    const double *prior;
    const pattern_table *rows;
    int64_t n_slices;
    log_table logs;
    double *log_likelihood, *posterior;
    vec *prepared; /* for the dense terms */
} query;

/* joint[p * n_slices + s] is the log p(x, y) of row first + p in slice s. */
static void find_log_joint(const query *self, int64_t first, int64_t size, uint32_t *offsets,
                           vec *joint)
{
    int64_t n_variables = self->shape->n_variables;
    for (int64_t tile = 0; tile < size; tile += TILE)
        list_patterns(self->shape, self->rows, first + tile, TILE, offsets + tile * n_variables);
    for (int64_t s = 0; s < self->n_slices; s++)
        for (int64_t tile = 0; tile < size; tile += TILE) {
            vec sums[TILE], log_prior = vec_load(self->logs.prior + s * LANES);
            sum_logs(&self->logs, s, offsets + tile * n_variables, n_variables, TILE, log_prior,
                     sums);
            for (int p = 0; p < TILE; p++)
                joint[(tile + p) * self->n_slices + s] = sums[p];
        }
}

/* `scratch` holds twice BLOCK vecs for each slice, and then the block's real values. */
static void add_dense_terms(const query *self, int64_t first, int64_t size, vec *scratch,
                            vec *joint)
{
    int64_t n_vecs = self->n_slices * BLOCK;
    double *tiles = (double *)(scratch + 2 * n_vecs);
    real_block part = tile_reals(self->shape, self->rows, first, size, tiles);
    memset(scratch, 0, (size_t)n_vecs * sizeof(vec));
    add_log_densities(&(e_step){self->shape, self->prepared, part, BLOCK, scratch,
                                .kept = scratch + n_vecs});
    for (int64_t p = 0; p < size; p++)
        for (int64_t s = 0; s < self->n_slices; s++)
            joint[p * self->n_slices + s] += scratch[s * BLOCK + p];
}

static void report_row(const query *self, int64_t row, vec *joint)
{
    double peak = leave_log_space(joint, self->n_slices, 1);
    vec sums = {0};
    for (int64_t s = 0; s < self->n_slices; s++)
        sums += joint[s];
    double total = peak > -INFINITY ? vec_sum(sums) : 1;
    self->log_likelihood[row] = peak + log(total);
    if (!self->posterior)
        return;
    for (int64_t s = 0; s < self->n_slices; s++)
        joint[s] /= total;
    memcpy(self->posterior + row * self->shape->n_states,
           peak > -INFINITY ? (const void *)joint : self->prior,
           (size_t)self->shape->n_states * sizeof(double));
}

static status posterior(const mixture_shape *shape, const double *parameters,
                        const pattern_table *rows, double *log_likelihood, double *posteriors,
                        job *run)
{
    int64_t n_slices = count_slices(shape), n_blocks = ceil_div(rows->n_patterns, BLOCK);
    int64_t block_work = BLOCK * n_slices * (shape->n_variables + shape->n_reals + 16);
    int n_threads = job_threads(run, (double)n_blocks * (double)block_work, n_blocks);
    arena memory = {0};
    query self = {shape, parameters, rows, n_slices, open_log_table(shape, &memory),
                  log_likelihood, posteriors, NULL};
    int64_t n_dense = shape->n_reals ? 2 * n_slices * BLOCK + shape->n_reals * BLOCK / LANES : 0;
    vec *dense = ARENA_ARRAY(&memory, vec, n_threads * n_dense);
    self.prepared = ARENA_ARRAY(&memory, vec, n_dense ? n_slices * shape->n_statistics : 0);
    vec *joints = ARENA_ARRAY(&memory, vec, n_threads * n_slices * BLOCK);
    uint32_t *offsets = ARENA_ARRAY(&memory, uint32_t, n_threads * shape->n_variables * BLOCK);
    if (memory.failed)
        return arena_finish(&memory, run);

    if (n_dense) {
        to_slices(shape, parameters, self.logs.slices); /* until the logs take their place */
        prepare_terms(shape, self.logs.slices, self.prepared);
    }
    fill_from_parameters(&self.logs, parameters);
#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        vec *joint = joints + thread_index() * n_slices * BLOCK;
        uint32_t *own_offsets = offsets + thread_index() * shape->n_variables * BLOCK;
#pragma omp for schedule(static, 4)
        for (int64_t first = 0; first < rows->n_patterns; first += BLOCK) {
            if (job_cancelled(run, block_work))
                continue;
            int64_t size = smaller(BLOCK, rows->n_patterns - first);
            find_log_joint(&self, first, size, own_offsets, joint);
            if (n_dense)
                add_dense_terms(&self, first, size, dense + thread_index() * n_dense, joint);
            for (int64_t p = 0; p < size; p++)
                report_row(&self, first + p, joint + p * n_slices);
        }
        set_float_mode(before);
    }
    return arena_finish(&memory, run);
}

const infer_kernels PER_ISA(infer_kernels) = {posterior, sum_over_space_kernel};
