/* Annealed importance sampling of an RBM. */
#include "layers/batch.h"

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

status anneal_kernel(job *run, const network *net, const float *base, const double *betas,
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
    return arena_finish(&memory, run);
}
