/* Upward passes through a fixed net, and their importance weights. */
#include "layers/batch.h"

/* There are n_samples passes for each row of data. A task fills either `states` or
 * `log_weights`. */
typedef struct {
    const uint8_t *data;
    int64_t n_samples;
    uint64_t seed;
    uint8_t *const *states;
    double *log_weights;
    batch batch;
    int64_t first; /* the number of the pass in the batch's first row */
} passes;

static void begin_passes(const passes *self, span rows)
{
    const layer *bottom = self->batch.layers;
    seed_rows(&self->batch, rows, self->seed, self->first + rows.begin);
    for (int64_t row = rows.begin; row < rows.end; row++)
        read_state(bottom, row,
                   self->data + (self->first + row) / self->n_samples * bottom->shape.n_units);
}

static void ascend_rows(void *context, span rows)
{
    const passes *self = context;
    begin_passes(self, rows);
    for (int k = 1; k <= self->batch.net->depth + 1; k++) {
        const layer *drawn = &self->batch.layers[k];
        propagate(&self->batch, k - 1, UP, rows);
        for (int64_t row = rows.begin; row < rows.end; row++)
            write_state(drawn, row, self->states[k] + (self->first + row) * drawn->shape.n_units);
    }
}

static void weigh_rows(void *context, span rows)
{
    const passes *self = context;
    begin_passes(self, rows);
    recognise(&self->batch, rows);
    predict(&self->batch, DOWN, rows);
    for (int64_t row = rows.begin; row < rows.end; row++)
        self->log_weights[self->first + row] = log_weight(&self->batch, row);
}

static status run_passes(const network *net, void (*task)(void *, span), passes self,
                         int64_t n_rows, job *run)
{
    arena memory = {0};
    int64_t total = n_rows * self.n_samples, size = rows_per_batch(run, total);
    self.batch = batch_open(&memory, run, net, size);
    for (; self.first < total && !memory.failed && job_status(run) == STATUS_OK; self.first += size)
        share_out(run, task, &self, smaller(size, total - self.first), BLOCK_ROWS,
                  self.batch.work_per_row);
    return arena_finish(&memory, run);
}

status ascend_kernel(const network *net, uint8_t *const *states, int64_t n_rows, uint64_t seed,
                     job *run)
{
    passes self = {.data = states[0], .n_samples = 1, .seed = seed, .states = states};
    return run_passes(net, ascend_rows, self, n_rows, run);
}

status weigh_kernel(const network *net, const uint8_t *data, int64_t n_rows, int64_t n_samples,
                    double *log_weights, uint64_t seed, job *run)
{
    passes self = {.data = data, .n_samples = n_samples, .seed = seed, .log_weights = log_weights};
    return run_passes(net, weigh_rows, self, n_rows, run);
}
