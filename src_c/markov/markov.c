/* Finds the equilibria of Markov chains, draws their paths, and runs Gibbs sweeps. */
#include "markov/markov.h"

#include "common/arena.h"
#include "common/random.h"
#include "common/simd.h"
#include "common/wait.h"

INLINE void add_scaled(double *restrict to, const double *restrict from, double scale, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        to[i] += scale * from[i];
}

/* This is the elimination of Grassmann, Taksar and Heyman (1985). It never subtracts, so every
 * entry has a small relative error, however tiny the entry is. */
static status equilibrium(double *transition, int64_t n, double *out, job *run)
{
    /* Remove the last state: the others take over its exits. Its diagonal keeps their sum. */
    for (int64_t k = n - 1; k > 0; k--) {
        if (job_cancelled(run, k * k))
            return STATUS_CANCELLED;
        double *exits = transition + k * n, leaving = 0;
        for (int64_t j = 0; j < k; j++)
            leaving += exits[j];
        for (int64_t j = 0; j < k && leaving > 0; j++)
            exits[j] /= leaving;
        exits[k] = leaving;
#pragma omp parallel for num_threads(job_threads(run, (double)(k * k) / 8, k))
        for (int64_t i = 0; i < k; i++)
            if (transition[i * n + k] > 0)
                add_scaled(transition + i * n, exits, transition[i * n + k], k);
    }
    /* Put the states back. Each one's flow out equals its flow in, and the total stays 1. */
    out[0] = 1;
    for (int64_t k = 1; k < n; k++) {
        double arriving = 0, leaving = transition[k * n + k];
        for (int64_t i = 0; i < k; i++)
            arriving += out[i] * transition[i * n + k];
        out[k] = arriving / (arriving + leaving);
        for (int64_t i = 0; i < k; i++)
            out[i] *= leaving / (arriving + leaving);
    }
    return STATUS_OK;
}

static status walk(const double *cumulative, int64_t n_states, int64_t *paths, int64_t n_paths,
                   int64_t length, uint64_t seed, job *run)
{
    stream random = stream_open(seed, 0);
    for (int64_t *path = paths; path < paths + n_paths * length; path += length)
        for (int64_t t = 1; t < length; t++) {
            if (job_cancelled(run, 50))
                return STATUS_CANCELLED;
            const double *sums = cumulative + path[t - 1] * n_states;
            double point = stream_uniform(&random) * sums[n_states - 1];
            int64_t low = 0, high = n_states - 1;
            while (low < high) {
                int64_t middle = (low + high) / 2;
                if (point < sums[middle])
                    high = middle;
                else
                    low = middle + 1;
            }
            path[t] = low;
        }
    return STATUS_OK;
}

/* Returns which of a variable's units comes on, or n_units if none does. */
static int64_t choose_unit(const double *logits, int64_t n_units, double uniform)
{
    if (n_units == 1)
        return uniform * (1 + exp(-logits[0])) < 1 ? 0 : 1;
    double largest = 0, total = 0;
    for (int64_t k = 0; k < n_units; k++)
        largest = fmax(largest, logits[k]);
    for (int64_t k = 0; k < n_units; k++)
        total += exp(logits[k] - largest);
    double left = uniform * (total + exp(-largest));
    int64_t chosen = 0;
    while (chosen < n_units && (left -= exp(logits[chosen] - largest)) >= 0)
        chosen++;
    return chosen;
}

/* `logits` follows the state, so a variable that keeps its value costs no pass over weights. */
static void sweep_chain(job *run, const pairwise *model, int64_t first_free, uint8_t *state,
                        int64_t n_sweeps, stream random, double *logits)
{
    int64_t n = model->n_units;
    memcpy(logits, model->bias, (size_t)n * sizeof *logits);
    for (int64_t unit = 0; unit < n; unit++)
        if (state[unit])
            add_scaled(logits, model->weights + unit * n, 1, n);
    for (int64_t done = 0; done < n_sweeps && !job_cancelled(run, 10 + n * (20 + n / 8)); done++)
        for (int64_t v = first_free; v < model->n_variables; v++) {
            int64_t first = v ? model->ends[v - 1] : 0, end = model->ends[v];
            int64_t on = first + choose_unit(logits + first, end - first, stream_uniform(&random));
            for (int64_t unit = first; unit < end; unit++)
                if (state[unit] != (unit == on)) {
                    state[unit] = unit == on;
                    add_scaled(logits, model->weights + unit * n, unit == on ? 1 : -1, n);
                }
        }
}

static status sweep(const pairwise *model, int64_t first_free, uint8_t *states, int64_t n_chains,
                    int64_t n_sweeps, uint64_t seed, job *run)
{
    int64_t n = model->n_units, stride = n + 16;
    double work = (double)n_chains * (double)n_sweeps * (double)(n * (20 + n / 8));
    int n_threads = job_threads(run, work, n_chains);
    arena memory = {0};
    double *logits = ARENA_ARRAY(&memory, double, n_threads * stride);
    if (memory.failed)
        return arena_finish(&memory, run);
#pragma omp parallel num_threads(n_threads)
    {
#pragma omp for schedule(static) nowait
        for (int64_t chain = 0; chain < n_chains; chain++) {
            if (job_status(run) == STATUS_OK)
                sweep_chain(run, model, first_free, states + chain * n, n_sweeps,
                            stream_open(seed, (uint64_t)chain), logits + thread_index() * stride);
            job_finish_unit(run);
        }
        job_wait_for_units(run, n_chains);
    }
    return arena_finish(&memory, run);
}

const markov_kernels PER_ISA(markov_kernels) = {equilibrium, walk, sweep};
