/* The kernels that run Markov chains. Each row has its own random stream and its own outputs. */
#include "common/denormals.h"
#include "common/wait.h"
#include "noisy_or/enumerate.h"
#include "noisy_or/walker.h"

typedef struct task task;

/* A thread's own memory. `faded` and `ratios` serve `appraise` alone. */
typedef struct {
    walker walk;
    evidence faded;
    vec *ratios; /* [slice] */
} worker;

struct task {
    void (*run_row)(job *, const task *, worker *, int64_t row);
    const sparse_rows *rows;
    const chains *all;
    int64_t n_steps;
    link_tables links, faded_links;
    const double *betas;
    double *log_weights, *marginals, *inverse_p, *losses;
};

INLINE int64_t work_of_step(const walker *walk)
{
    return (walk->links->n_slices + walk->n_active) * (walk->row.n_on + 32) * 2;
}

INLINE uint8_t *state_of(const task *self, int64_t chain)
{
    return self->all->states + chain * self->links.net->n_causes;
}

static void for_each_row(job *run, arena *memory, const task *self)
{
    const sparse_rows *rows = self->rows;
    int64_t n_rows = rows->n_rows, longest = longest_row(rows);
    double work = (double)(rows->starts[n_rows] - rows->starts[0] + 32 * n_rows) *
                  (double)(self->links.n_slices * self->all->n_chains) * (double)self->n_steps;
    int n_threads = job_threads(run, work, n_rows);
    int64_t n_pieces = smaller(n_rows, 16 * n_threads);
    worker *workers = ARENA_ARRAY(memory, worker, n_threads);
    for (int t = 0; workers && t < n_threads; t++)
        workers[t] = (worker){new_walker(memory, &self->links, longest),
                              new_evidence(memory, &self->links, longest),
                              ARENA_ARRAY(memory, vec, self->links.n_slices)};
    if (memory->failed)
        return;
#pragma omp parallel num_threads(n_threads)
    {
        float_mode mode = flush_denormals();
        worker mine = workers[thread_index()];
#pragma omp for schedule(dynamic) nowait
        for (int64_t piece = 0; piece < n_pieces; piece++) {
            int64_t row = n_rows * piece / n_pieces, end = n_rows * (piece + 1) / n_pieces;
            for (; row < end && !job_cancelled(run, work_of_step(&mine.walk)); row++) {
                mine.walk.random = stream_open(self->all->seed, self->all->keys[row]);
                read_row(&mine.walk.row, &self->links, rows, row);
                self->run_row(run, self, &mine, row);
            }
            job_finish_unit(run);
        }
        set_float_mode(mode);
        job_wait_for_units(run, n_pieces);
    }
}

static void anneal_row(job *run, const task *self, worker *mine, int64_t row)
{
    walker *walk = &mine->walk;
    int64_t n_causes = self->links.net->n_causes, n_chains = self->all->n_chains;
    for (int64_t chain = row * n_chains; chain < (row + 1) * n_chains; chain++) {
        double *marginals = self->marginals + chain * n_causes, n_at_one = 0;
        load_state(walk, state_of(self, chain));
        for (int64_t step = 0; step < self->n_steps; step++) {
            if (job_cancelled(run, work_of_step(walk)))
                return;
            double beta = self->betas[step];
            if (step > 0)
                self->log_weights[chain] += (beta - self->betas[step - 1]) * log_evidence(walk);
            swap(walk, beta);
            sweep(walk, beta, beta == 1 ? marginals : NULL);
            n_at_one += beta == 1;
        }
        for (int64_t j = 0; n_at_one > 0 && j < n_causes; j++)
            marginals[j] /= n_at_one;
        store_state(walk, state_of(self, chain));
    }
}

static status anneal(const network *net, const sparse_rows *rows, const chains *all,
                     const double *betas, int64_t n_steps, double *log_weights, double *marginals,
                     job *run)
{
    arena memory = {0};
    task self = {anneal_row, rows, all, n_steps, lay_out_links(&memory, net, false),
                 .betas = betas, .log_weights = log_weights, .marginals = marginals};
    for_each_row(run, &memory, &self);
    return arena_finish(&memory, run);
}

static void draw_row(job *run, const task *self, worker *mine, int64_t row)
{
    (void)run;
    walker *walk = &mine->walk;
    const sparse_rows *rows = self->rows;
    load_state(walk, state_of(self, row));
    swap(walk, 1);
    sweep(walk, 1, NULL);
    store_state(walk, state_of(self, row));
    for (int64_t at = rows->starts[row], n = 0; at < rows->starts[row + 1]; at++)
        if (rows->codes[at] == 1)
            self->inverse_p[at - rows->starts[0]] = 1 / p_of(walk, n++);
}

/* Sums one cause's tallies, in the order of the rows. Cause n_causes stands for the leaks. */
static void tally_cause(job *run, const task *self, int64_t j, const tallies *sums)
{
    const network *net = self->links.net;
    const sparse_rows *rows = self->rows;
    double *blame = sums->blame + j * net->n_findings, presence = 0;
    double *exposure = sums->exposure + j * net->n_findings;
    if (job_cancelled(run, rows->n_rows + net->n_findings))
        return;
    for (int64_t row = 0; row < rows->n_rows; row++) {
        if (j < net->n_causes && !state_of(self, row)[j])
            continue;
        double weight = sums->weights[row];
        presence += weight;
        for (int64_t at = rows->starts[row]; at < rows->starts[row + 1]; at++)
            if (rows->codes[at] == 1)
                blame[rows->findings[at]] += weight * self->inverse_p[at - rows->starts[0]];
            else
                exposure[rows->findings[at]] -= weight;
    }
    sums->presence[j] = presence;
    complete_exposure(sums, j, net->n_findings);
}

static status draw_tallies(const network *net, const sparse_rows *rows, const chains *all,
                           const tallies *sums, job *run)
{
    arena memory = {0};
    int64_t n_listed = rows->starts[rows->n_rows] - rows->starts[0];
    task self = {draw_row, rows, all, 1, lay_out_links(&memory, net, false),
                 .inverse_p = ARENA_ARRAY(&memory, double, n_listed)};
    for_each_row(run, &memory, &self);
    if (!memory.failed) {
#pragma omp parallel for schedule(dynamic) \
    num_threads(job_threads(run, 4.0 * (double)n_listed, net->n_causes))
        for (int64_t j = net->n_causes; j >= 0; j--)
            tally_cause(run, &self, j, sums);
    }
    return arena_finish(&memory, run);
}

/* For each cause of a slice, returns p(x | the other causes) with that cause faded (see
 * lay_out_links), over the same with it summed out. The posterior mean of this is the ratio of the
 * two networks' p(x). */
INLINE vec faded_ratio(const task *self, const worker *mine, int64_t slice)
{
    const walker *walk = &mine->walk;
    vec y = walk->state[slice], logits = self->links.logits[slice];
    vec faded = change_of_log_on(walk, EACH_FADES, &self->faded_links, slice) +
                y * walk->row.cost[slice] - mine->faded.cost[slice];
    vec prior_of_state = logistic((2.0 * y - 1.0) * logits);
    vec log_odds = flip_log_odds(walk, EACH_FLIPS, slice, 1);
    vec softplus = vec_max(log_odds, vec_all(0)) - vec_log_positive(logistic(vec_abs(log_odds)));
    return vec_exp(vec_min(vec_max(faded - softplus, vec_all(-600)), vec_all(600))) /
           prior_of_state;
}

static void appraise_row(job *run, const task *self, worker *mine, int64_t row)
{
    walker *walk = &mine->walk;
    int64_t n_causes = self->links.net->n_causes, n_slices = self->links.n_slices;
    read_row(&mine->faded, &self->faded_links, self->rows, row);
    load_state(walk, state_of(self, row));
    memset(mine->ratios, 0, (size_t)n_slices * sizeof *mine->ratios);
    for (int64_t step = 0; step < self->n_steps; step++) {
        /* A cause with a twin looks needed until the two have changed places. */
        for (int64_t k = 0; k < walk->n_active && !job_cancelled(run, work_of_step(walk)); k++)
            swap(walk, 1);
        sweep(walk, 1, NULL);
        for (int64_t s = 0; s < n_slices; s++)
            mine->ratios[s] += faded_ratio(self, mine, s);
    }
    for (int64_t j = 0; j < n_causes; j++)
        self->losses[row * n_causes + j] = log((double)self->n_steps / lanes_of(mine->ratios)[j]);
    store_state(walk, state_of(self, row));
}

static status appraise(const network *net, const sparse_rows *rows, const chains *all,
                       int64_t n_steps, double *losses, job *run)
{
    arena memory = {0};
    task self = {appraise_row, rows, all, n_steps, .losses = losses};
    self.links = lay_out_links(&memory, net, false);
    self.faded_links = lay_out_links(&memory, net, true);
    for_each_row(run, &memory, &self);
    return arena_finish(&memory, run);
}

const noisy_or_kernels PER_ISA(noisy_or_kernels) = {
    .enumerate = PER_ISA(enumerate_causes),
    .anneal = anneal,
    .draw_tallies = draw_tallies,
    .appraise = appraise,
};
