/* Runs chains of an RBM along a schedule of temperatures, and sums their importance weights. */
#include "layers/modes.h"

typedef struct {
    walk walk;
    const schedule *plan;
    span steps;
    double *log_weights; /* of this batch's chains */
} annealing;

static void anneal_rows(void *context, span rows)
{
    const annealing *self = context;
    const schedule *plan = self->plan;
    project(&self->walk.chains, 0, UP, rows);
    for (int64_t step = self->steps.begin; step < self->steps.end; step++) {
        float before = (float)plan->betas[step - 1], beta = (float)plan->betas[step];
        for (int64_t row = rows.begin; row < rows.end && beta != before; row++)
            self->log_weights[row] += log_tempered_ratio(&self->walk, row, before, beta);
        gibbs_step(&self->walk, rows, beta);
        if (plan->jump_period && step % plan->jump_period == 0)
            jump(&self->walk, rows, beta);
    }
}

status anneal_kernel(const network *net, const mixture *base, evidence given, const schedule *plan,
                     uint8_t *visible, int64_t n_chains, double *log_weights, uint64_t seed,
                     job *run)
{
    arena memory = {0};
    int64_t size = rows_per_batch(run, n_chains), n_units = net->layouts->n_units;
    batch all = batch_open(&memory, run, net, size);
    annealing self = {.plan = plan};
    walk_open(&self.walk, &memory, &all, base, given, size);
    int64_t stint = 1 + (int64_t)(WORK_PER_POLL / (BLOCK_ROWS * all.work_per_row));
    for (int64_t first = 0; first < n_chains && !memory.failed; first += size) {
        int64_t n_rows = smaller(size, n_chains - first);
        self.log_weights = log_weights + first;
        seed_rows(&all, (span){0, n_rows}, seed, first);
        for (int64_t row = 0; row < n_rows; row++) {
            read_state(all.layers, row, visible + (first + row) * n_units);
            if (given.cells) {
                self.walk.sources[row] = (first + row) / (n_chains / given.n_rows);
                hold(&self.walk, row);
            }
            if (plan->betas[0] == 0)
                draw_from_base(&self.walk, row);
        }
        for (int64_t step = 1; step < plan->n_betas && job_status(run) == STATUS_OK;
             step += stint) {
            self.steps = (span){step, smaller(step + stint, plan->n_betas)};
            share_out(run, anneal_rows, &self, n_rows, BLOCK_ROWS,
                      all.work_per_row * (double)(self.steps.end - step));
        }
        for (int64_t row = 0; row < n_rows; row++)
            write_state(all.layers, row, visible + (first + row) * n_units);
    }
    return arena_finish(&memory, run);
}
