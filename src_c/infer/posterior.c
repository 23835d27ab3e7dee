/* Finds the posteriors of given rows. It works in logs, so that a zero stays exactly zero. */
#include "common/denormals.h"
#include "infer/scorer.h"

enum { BLOCK = 8 * TILE }; /* rows */

typedef int16_t code_vec __attribute__((vector_size(2 * FLANES)));

typedef struct {
    const scorer *model;
    const mixture_shape *shape;
    const pattern_table *rows;
    int64_t n_slices;
    double *log_likelihood, *posterior;
} query;

/* Lists the rows of the table that these codes add to the base, and counts them. */
INLINE int64_t list_unusual(const scorer *model, const int16_t *codes, int32_t *listed)
{
    const int64_t n_variables = model->shape->n_variables;
    int64_t count = 0, i = 0;
    for (; i + FLANES <= n_variables; i += FLANES) {
        code_vec narrow;
        ivec usual, first_row;
        memcpy(&narrow, codes + i, sizeof narrow);
        memcpy(&usual, model->usual + i, sizeof usual);
        memcpy(&first_row, model->first_row + i, sizeof first_row);
        ivec code = __builtin_convertvector(narrow, ivec);
        ivec row = first_row + code + ((code < 0) & (usual + 1));
        count += keep_lanes(listed + count, row, code != usual);
    }
    for (; i < n_variables; i++) {
        listed[count] = model->first_row[i] + (codes[i] < 0 ? model->usual[i] : codes[i]);
        count += codes[i] != model->usual[i];
    }
    return count;
}

INLINE void add_listed(const scorer *model, const int32_t *listed, int64_t n_listed, vec *joint,
                       int64_t first, int count)
{
    const int64_t n_slices = model->n_slices;
    const vec *logs = model->logs + first;
    vec sums[SLICES_PER_PASS];
    for (int s = 0; s < count; s++)
        sums[s] = model->base[first + s];
    for (int64_t at = 0; at < n_listed; at++)
        for (int s = 0; s < count; s++)
            sums[s] += logs[listed[at] * n_slices + s];
    for (int s = 0; s < count; s++)
        joint[first + s] = sums[s];
}

/* Sets joint[p * n_slices + s] to log p(x, y) of row first + p in slice s. */
static void find_log_joint(const query *self, int64_t first, int64_t size, int32_t *listed,
                           vec *joint)
{
    const int16_t *codes = self->rows->codes + first * self->shape->n_variables;
    for (int64_t p = 0; p < size; p++, codes += self->shape->n_variables) {
        int64_t n_listed = list_unusual(self->model, codes, listed);
        OVER_SLICES(self->n_slices, add_listed, self->model, listed, n_listed,
                    joint + p * self->n_slices);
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
    add_log_densities(&(e_step){self->shape, self->model->prepared, part, BLOCK, scratch,
                                .kept = scratch + n_vecs});
    for (int64_t p = 0; p < size; p++)
        for (int64_t s = 0; s < self->n_slices; s++)
            joint[p * self->n_slices + s] += scratch[s * BLOCK + p];
}

static void report_row(const query *self, int64_t row, vec *joint)
{
    if (!self->log_likelihood) {
        memcpy(self->posterior + row * self->shape->n_states, joint,
               (size_t)self->shape->n_states * sizeof(double));
        return;
    }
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
           peak > -INFINITY ? joint : self->model->prior,
           (size_t)self->shape->n_states * sizeof(double));
}

static status posterior(const scorer *model, const pattern_table *rows, double *log_likelihood,
                        double *posteriors, job *run)
{
    const mixture_shape *shape = model->shape;
    int64_t n_slices = model->n_slices, n_blocks = ceil_div(rows->n_patterns, BLOCK);
    int64_t block_work = BLOCK * n_slices * (shape->n_variables + shape->n_reals + 16);
    int n_threads = job_threads(run, (double)n_blocks * (double)block_work, n_blocks);
    arena memory = {0};
    query self = {model, shape, rows, n_slices, log_likelihood, posteriors};
    int64_t n_dense = shape->n_reals ? 2 * n_slices * BLOCK + shape->n_reals * BLOCK / LANES : 0;
    int64_t n_joint = n_slices * smaller(BLOCK, rows->n_patterns);
    int64_t n_listed = shape->n_variables + 2 * FLANES;
    vec *dense = ARENA_ARRAY(&memory, vec, n_threads * n_dense);
    vec *joints = ARENA_ARRAY(&memory, vec, n_threads * n_joint);
    int32_t *lists = ARENA_ARRAY(&memory, int32_t, n_threads * n_listed);
    if (memory.failed)
        return arena_finish(&memory, run);

#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        vec *joint = joints + thread_index() * n_joint;
        int32_t *listed = lists + thread_index() * n_listed;
#pragma omp for schedule(static, 4)
        for (int64_t first = 0; first < rows->n_patterns; first += BLOCK) {
            if (job_cancelled(run, block_work))
                continue;
            int64_t size = smaller(BLOCK, rows->n_patterns - first);
            find_log_joint(&self, first, size, listed, joint);
            if (n_dense)
                add_dense_terms(&self, first, size, dense + thread_index() * n_dense, joint);
            for (int64_t p = 0; p < size; p++)
                report_row(&self, first + p, joint + p * n_slices);
        }
        set_float_mode(before);
    }
    return arena_finish(&memory, run);
}

const infer_kernels PER_ISA(infer_kernels) = {open_scorer_kernel, close_scorer_kernel, posterior,
                                              sum_over_space_kernel};
