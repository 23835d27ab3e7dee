/* Sampling a fixed net: upward passes and annealed chains, and their importance weights. */
#ifndef PYLOD_LAYERS_SAMPLE_H
#define PYLOD_LAYERS_SAMPLE_H

#include "layers/batch.h"

/* Rows are taken a batch at a time, so that memory does not grow with their number. */
static inline int64_t rows_per_batch(const job *run, int64_t n_rows)
{
    return smaller(n_rows, (int64_t)run->n_threads * BLOCK_ROWS);
}

/* Upward passes, n_samples for each row of data. A task fills one of the two outputs. */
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

static status run_passes(job *run, const network *net, void (*task)(void *, span), passes self,
                         int64_t n_rows)
{
    arena memory = {0};
    int64_t total = n_rows * self.n_samples, size = rows_per_batch(run, total);
    self.batch = batch_open(&memory, run, net, size);
    for (; self.first < total && !memory.failed && job_status(run) == STATUS_OK; self.first += size)
        share(run, task, &self, smaller(size, total - self.first), BLOCK_ROWS,
              self.batch.work_per_row);
    arena_free(&memory);
    return memory.failed ? STATUS_NO_MEMORY : job_status(run);
}

static status ascend(job *run, const network *net, uint8_t *const *states, int64_t n_rows,
                     uint64_t seed)
{
    passes self = {.data = states[0], .n_samples = 1, .seed = seed, .states = states};
    return run_passes(run, net, ascend_rows, self, n_rows);
}

static status weigh(job *run, const network *net, const uint8_t *data, int64_t n_rows,
                    int64_t n_samples, double *log_weights, uint64_t seed)
{
    passes self = {.data = data, .n_samples = n_samples, .seed = seed, .log_weights = log_weights};
    return run_passes(run, net, weigh_rows, self, n_rows);
}

typedef struct {
    batch batch;
    const float *base;
    const double *betas;
    span steps;
    double *log_weights; /* of this batch's chains */
} annealing;

/* The change in log p*_beta(x), the hidden layer summed out, as beta goes from one to another. */
static double log_ratio(const annealing *self, int64_t row, float before, float after)
{
    const layer *visible = self->batch.layers, *hidden = visible + 1;
    const float *logits = logits_of(hidden, UP, row);
    double excess = sum_where_on(visible, row, self->batch.net->down->bias.value) -
                    sum_where_on(visible, row, self->base);
    return ((double)after - before) * excess + log_normaliser(hidden, logits, after) -
           log_normaliser(hidden, logits, before);
}

static void anneal_rows(void *context, span rows)
{
    const annealing *self = context;
    const batch *all = &self->batch;
    const layer *visible = all->layers, *hidden = visible + 1;
    for (int64_t step = self->steps.begin; step < self->steps.end; step++) {
        float before = (float)self->betas[step - 1], beta = (float)self->betas[step];
        project(all, 0, UP, rows);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            float *logits = logits_of(hidden, UP, row);
            if (beta != before)
                self->log_weights[row] += log_ratio(self, row, before, beta);
            for (int32_t unit = 0; unit < hidden->shape.n_units; unit += FLANES)
                fvec_store(logits + unit, beta * fvec_load(logits + unit));
            draw(hidden, row, logits, &all->streams[row]);
        }
        project(all, 0, DOWN, rows);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            float *logits = logits_of(visible, DOWN, row);
            for (int32_t unit = 0; unit < visible->shape.n_units; unit += FLANES)
                fvec_store(logits + unit, beta * fvec_load(logits + unit) +
                                              (1 - beta) * fvec_load(self->base + unit));
            draw(visible, row, logits, &all->streams[row]);
        }
    }
}

static status anneal(job *run, const network *net, const float *base, const double *betas,
                     int64_t n_betas, uint8_t *visible, int64_t n_chains, double *log_weights,
                     uint64_t seed)
{
    arena memory = {0};
    int64_t size = rows_per_batch(run, n_chains), n_units = net->layouts->n_units;
    annealing self = {.batch = batch_open(&memory, run, net, size), .base = base, .betas = betas};
    int64_t stint = 1 + (int64_t)(WORK_PER_POLL / (BLOCK_ROWS * self.batch.work_per_row));
    for (int64_t first = 0; first < n_chains && !memory.failed; first += size) {
        int64_t n_rows = smaller(size, n_chains - first);
        self.log_weights = log_weights + first;
        seed_rows(&self.batch, (span){0, n_rows}, seed, first);
        for (int64_t row = 0; row < n_rows; row++)
            read_state(self.batch.layers, row, visible + (first + row) * n_units);
        for (int64_t step = 1; step < n_betas && job_status(run) == STATUS_OK; step += stint) {
            self.steps = (span){step, smaller(step + stint, n_betas)};
            share(run, anneal_rows, &self, n_rows, BLOCK_ROWS,
                  self.batch.work_per_row * (double)(self.steps.end - step));
        }
        for (int64_t row = 0; row < n_rows; row++)
            write_state(self.batch.layers, row, visible + (first + row) * n_units);
    }
    arena_free(&memory);
    return memory.failed ? STATUS_NO_MEMORY : job_status(run);
}

#endif
