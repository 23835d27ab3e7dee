/* Trains each start by sampled wake-sleep, on one thread and with its own random stream. */
#include "sampled/sampled.h"

#include <math.h>
#include <string.h>

#include "common/arena.h"
#include "common/denormals.h"
#include "common/random.h"
#include "common/wait.h"
#include "terms/sum.h"

enum { BATCH = 256 }; /* samples per phase and step */

typedef struct {
    const mixture_shape *shape;
    const pattern_table *data;
    const sampled_plan *plan;
    const double *running_shares;
    double *logits;
    vec *parameters, *spare, *factorising;
    vec *counts; /* a moving average of the wake samples, shaped like the parameters */
    double *running_prior, *scratch;
    stream random;
} learner;

/* Draws an index in proportion to weights that lie `stride` apart and sum to `total`. */
static int64_t draw(stream *random, const double *weights, int64_t n, int64_t stride, double total)
{
    double left = stream_uniform(random) * total;
    int64_t index = 0;
    for (int64_t k = 0; k < n - 1; k++)
        index += (left -= weights[k * stride]) >= 0;
    return index;
}

/* Draws an index by bisection from the running sums of weights. */
static int64_t draw_from_sums(stream *random, const double *sums, int64_t n)
{
    double target = stream_uniform(random) * sums[n - 1];
    int64_t low = 0;
    for (; n > 1; n -= n / 2)
        low += sums[low + n / 2 - 1] <= target ? n / 2 : 0;
    return low;
}

/* Fills `odds` in proportion to softmax(logits), and returns their sum. */
static double odds_of(const double *logits, int64_t n, double *odds)
{
    double peak = logits[0], total = 0;
    for (int64_t k = 1; k < n; k++)
        peak = logits[k] > peak ? logits[k] : peak;
    for (int64_t k = 0; k < n; k++)
        total += odds[k] = logits[k] == peak ? 1 : exp(logits[k] - peak);
    return total;
}

/* Draws x from the data and y from the recognition model, and counts the pair. */
static void wake(learner *self, double weight)
{
    const mixture_shape *shape = self->shape;
    int64_t pattern = draw_from_sums(&self->random, self->running_shares, self->data->n_patterns);
    const int16_t *codes = self->data->codes + pattern * shape->n_variables;
    int64_t x = 0, y = 0;
    for (int64_t i = 0; i < shape->n_variables; i++)
        x = x * shape->n_levels[i] + codes[i];
    const double *logits = self->logits + x * self->plan->n_logits;
    for (int64_t j = 0; j < shape->n_latents; logits += shape->latent_sizes[j++]) {
        int64_t size = shape->latent_sizes[j];
        double total = odds_of(logits, size, self->scratch);
        y = y * size + draw(&self->random, self->scratch, size, 1, total);
    }
    double *counts = cell_of(self->counts, shape->n_rows, 0, y);
    counts[0] += weight;
    for (int64_t i = 0; i < shape->n_variables; i++)
        counts[(shape->first_row[i] + codes[i]) * LANES] += weight;
}

/* Draws (y, x) from the generative model, and moves the logits up the gradient of log r(y|x). */
static void dream(learner *self, double rate)
{
    const mixture_shape *shape = self->shape;
    int64_t y = draw_from_sums(&self->random, self->running_prior, shape->n_states), x = 0;
    for (int64_t i = 0; i < shape->n_variables; i++) {
        const double *emission = cell_of(self->parameters, shape->n_rows, shape->first_row[i], y);
        x = x * shape->n_levels[i] + draw(&self->random, emission, shape->n_levels[i], LANES, 1);
    }
    double *logits = self->logits + (x + 1) * self->plan->n_logits;
    for (int64_t j = shape->n_latents - 1; j >= 0; y /= shape->latent_sizes[j--]) {
        int64_t size = shape->latent_sizes[j];
        logits -= size;
        double scale = rate / odds_of(logits, size, self->scratch);
        for (int64_t k = 0; k < size; k++)
            logits[k] -= scale * self->scratch[k];
        logits[y % size] += rate;
    }
}

static void refit_generative_model(learner *self)
{
    const mixture_shape *shape = self->shape;
    vec *previous = self->parameters;
    double pseudo_count = self->plan->pseudo_count;
    m_step step = {previous, self->counts, self->spare, pseudo_count, self->factorising};
    maximise_terms(shape, &step);
    self->parameters = self->spare, self->spare = previous;
    double sum = 0;
    for (int64_t y = 0; y < shape->n_states; y++)
        self->running_prior[y] = sum += *cell_of(self->parameters, shape->n_rows, 0, y);
}

static void learn(learner *self, job *run)
{
    int64_t n_rows = self->shape->n_rows, size = count_slices(self->shape) * n_rows;
    int64_t work = size + 32 * BATCH * (self->plan->n_logits + self->shape->n_variables);
    for (int64_t i = 0; i < size; i++) {
        vec prior = self->parameters[i - i % n_rows];
        self->counts[i] = i % n_rows ? self->parameters[i] * prior : prior;
    }
    for (int64_t t = 0; t < self->plan->n_steps && !job_cancelled(run, work); t++) {
        /* The steps sum to infinity and their squares do not, as Robbins and Monro ask. */
        double decay = pow(1 + (double)t / 200, -0.7), wake_rate = 0.2 * decay;
        for (int64_t i = 0; i < size; i++)
            self->counts[i] *= 1 - wake_rate;
        for (int sample = 0; sample < BATCH; sample++)
            wake(self, wake_rate / BATCH);
        refit_generative_model(self);
        for (int sample = 0; sample < BATCH; sample++)
            dream(self, 0.3 * decay);
    }
}

static status wake_sleep(const mixture_shape *shape, const pattern_table *data,
                         const sampled_plan *plan, job *run)
{
    int n_threads = job_threads(run, INFINITY, plan->n_starts);
    int64_t size = count_slices(shape) * shape->n_rows, n_scratch = m_step_scratch_size(shape);
    arena memory = {0};
    double *running_shares = ARENA_ARRAY(&memory, double, data->n_patterns);
    learner *learners = ARENA_ARRAY(&memory, learner, n_threads);
    for (int t = 0; t < n_threads && !memory.failed; t++)
        learners[t] = (learner){shape, data, plan, running_shares,
                                .parameters = ARENA_ARRAY(&memory, vec, size),
                                .spare = ARENA_ARRAY(&memory, vec, size),
                                .factorising = ARENA_ARRAY(&memory, vec, n_scratch),
                                .counts = ARENA_ARRAY(&memory, vec, size),
                                .running_prior = ARENA_ARRAY(&memory, double, shape->n_states),
                                .scratch = ARENA_ARRAY(&memory, double, shape->n_states)};
    if (memory.failed)
        return arena_finish(&memory, run);
    for (int64_t p = 0; p < data->n_patterns; p++)
        running_shares[p] = data->shares[p] + (p ? running_shares[p - 1] : 0);

#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        learner self = learners[thread_index()];
#pragma omp for schedule(dynamic) nowait
        for (int64_t start = 0; start < plan->n_starts; start++) {
            double *table = plan->parameters + start * shape->n_rows * shape->n_states;
            to_slices(shape, table, self.parameters);
            self.logits = plan->logits + start * plan->n_observed_states * plan->n_logits;
            self.random = stream_open(plan->seed, (uint64_t)start);
            learn(&self, run);
            from_slices(shape, self.parameters, table);
            job_finish_unit(run);
        }
        set_float_mode(before);
        job_wait_for_units(run, plan->n_starts);
    }
    return arena_finish(&memory, run);
}

const sampled_kernels PER_ISA(sampled_kernels) = {wake_sleep};
