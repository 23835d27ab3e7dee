/* Posteriors of given rows, in log space throughout, so that zero stays exactly zero. */
#include "common/arena.h"
#include "common/denormals.h"
#include "common/slices.h"
#include "infer/infer.h"

/* Rows that pass over one slice while it is in the cache. */
enum { BLOCK = 8 * TILE };

typedef struct {
    const mixture_shape *shape;
    const double *prior;
    const pattern_table *rows;
    int64_t n_slices;
    vec *logs; /* per slice: the logs of the parameters, but row 0 is zeros, for a gap */
    vec *log_prior;
    double *log_likelihood, *posterior;
} query;

static void list_offsets(const query *self, int64_t first, int64_t size, uint32_t *offsets)
{
    int64_t n_variables = self->shape->n_variables;
    for (int64_t tile = 0; tile < size; tile += TILE, offsets += TILE * n_variables)
        for (int p = 0; p < TILE; p++) {
            const int16_t *codes = self->rows->codes;
            codes += (first + smaller(tile + p, size - 1)) * n_variables;
            for (int64_t i = 0; i < n_variables; i++) {
                int64_t row = codes[i] < 0 ? 0 : self->shape->first_row[i] + codes[i];
                offsets[i * TILE + p] = (uint32_t)((size_t)row * sizeof(vec));
            }
        }
}

/* joint[p * n_slices + s] is row p's log p(x, y) in slice s. */
static void add_logs(const query *self, int64_t size, const uint32_t *all_offsets, vec *joint)
{
    for (int64_t s = 0; s < self->n_slices; s++) {
        const vec *logs = self->logs + s * self->shape->n_rows;
        const uint32_t *offsets = all_offsets;
        for (int64_t tile = 0; tile < size; tile += TILE) {
            vec sum[TILE];
            for (int p = 0; p < TILE; p++)
                sum[p] = self->log_prior[s];
            for (int64_t i = 0; i < self->shape->n_variables; i++)
                for (int p = 0; p < TILE; p++)
                    sum[p] += *row_at(logs, *offsets++);
            for (int p = 0; p < TILE; p++)
                joint[(tile + p) * self->n_slices + s] = sum[p];
        }
    }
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
    int64_t block_work = BLOCK * n_slices * (shape->n_variables + 16);
    int n_threads = job_threads(run, (double)n_blocks * (double)block_work, n_blocks);
    arena memory = {0};
    query self = {shape, parameters, rows, n_slices,
                  .logs = ARENA_ARRAY(&memory, vec, n_slices * shape->n_rows),
                  .log_prior = ARENA_ARRAY(&memory, vec, n_slices),
                  .log_likelihood = log_likelihood, .posterior = posteriors};
    vec *joints = ARENA_ARRAY(&memory, vec, n_threads * n_slices * BLOCK);
    uint32_t *offsets = ARENA_ARRAY(&memory, uint32_t, n_threads * shape->n_variables * BLOCK);
    if (memory.failed)
        return arena_finish(&memory, run);

    to_slices(shape, parameters, self.logs);
    for (int64_t s = 0; s < n_slices; s++) {
        vec *logs = self.logs + s * shape->n_rows;
        for (int64_t row = 0; row < shape->n_rows; row++)
            logs[row] = vec_log(logs[row]);
        self.log_prior[s] = logs[0];
        logs[0] = vec_all(0);
    }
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
            list_offsets(&self, first, size, own_offsets);
            add_logs(&self, size, own_offsets, joint);
            for (int64_t p = 0; p < size; p++)
                report_row(&self, first + p, joint + p * n_slices);
        }
        set_float_mode(before);
    }
    return arena_finish(&memory, run);
}

const infer_kernels PER_ISA(infer_kernels) = {posterior, sum_over_space_kernel};
