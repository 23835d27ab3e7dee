/* Tries every partition of the states of X, and keeps the one with the best score.
 *
 * Both scores ignore the names of Y's states, so each item either joins a block that is in use or
 * opens the next one. With P_b the mass and n_b the size of block b,
 *
 *     MI = H(Y) = -sum_b P_b log P_b        LOD = H(Y) + log(sum_b n_b P_b) - H(X).
 */
#include "assign/assign.h"

#include <math.h>
#include <string.h>

#include "common/arena.h"
#include "common/wait.h"

/* There is one task for each way to place the first PREFIX_ITEMS items. Item i has at most i + 1
 * blocks to choose from. */
enum { PREFIX_ITEMS = 7, WORK_PER_PARTITION = 16, PARTITIONS_PER_POLL = 1 << 12 };

typedef struct {
    double mass, entropy;
    int size;
} block;

/* These are sums over the blocks in use. The search passes them down by value, so it never has to
 * undo an addition, and no rounding builds up. */
typedef struct {
    int n_blocks;
    double entropy, normaliser;
} totals;

typedef struct {
    double cost;
    int64_t n_tried;
    uint8_t labels[MAX_ITEMS];
} finding;

typedef struct {
    const assign_problem *problem;
    job *run;
    bool stopped;
    block blocks[MAX_ITEMS];
    uint8_t labels[MAX_ITEMS];
    finding best;
} walk;

static inline int n_choices(const walk *self, totals sums)
{
    return sums.n_blocks + (sums.n_blocks < self->problem->most_blocks);
}

static inline totals place(walk *self, totals sums, int item, int label)
{
    block before = self->blocks[label];
    double mass = before.mass + self->problem->shares[item];
    block after = {mass, mass > 0 ? -mass * log(mass) : 0, before.size + 1};
    self->blocks[label] = after;
    self->labels[item] = (uint8_t)label;
    return (totals){sums.n_blocks + (label == sums.n_blocks),
                    sums.entropy + (after.entropy - before.entropy),
                    sums.normaliser + (after.size * after.mass - before.size * before.mass)};
}

static inline void judge(walk *self, totals sums)
{
    double cost = self->problem->by_lod ? sums.entropy + log(sums.normaliser) : -sums.entropy;
    if (cost < self->best.cost) {
        self->best.cost = cost;
        memcpy(self->best.labels, self->labels, sizeof self->labels);
    }
    if (++self->best.n_tried % PARTITIONS_PER_POLL == 0)
        self->stopped = job_cancelled(self->run, PARTITIONS_PER_POLL * WORK_PER_PARTITION);
}

static void place_the_rest(walk *self, totals sums, int item)
{
    if (item == self->problem->n_items) {
        judge(self, sums);
        return;
    }
    for (int label = 0; label < n_choices(self, sums) && !self->stopped; label++) {
        block before = self->blocks[label];
        place_the_rest(self, place(self, sums, item, label), item + 1);
        self->blocks[label] = before;
    }
}

/* The digits of `task`, in the mixed radix 1, 2, 3 ..., are the labels of the first items. */
static finding search_from(const assign_problem *problem, int task, int n_tasks, job *run)
{
    walk self = {problem, run, .stopped = job_cancelled(run, 0), .best.cost = INFINITY};
    totals sums = {0};
    int item = 0;
    for (int unit = n_tasks; unit > 1; item++) {
        unit /= item + 1;
        int label = task / unit % (item + 1);
        if (label >= n_choices(&self, sums))
            return self.best;
        sums = place(&self, sums, item, label);
    }
    place_the_rest(&self, sums, item);
    return self.best;
}

static status search(const assign_problem *problem, uint8_t *blocks, int64_t *n_tried, job *run)
{
    int n_tasks = 1;
    for (int item = 0; item < problem->n_items && item < PREFIX_ITEMS; item++)
        n_tasks *= item + 1;
    arena memory = {0};
    finding *findings = ARENA_ARRAY(&memory, finding, n_tasks);
    if (memory.failed)
        return arena_finish(&memory, run);

#pragma omp parallel \
    num_threads(job_threads(run, pow(problem->most_blocks, problem->n_items), n_tasks))
    {
#pragma omp for schedule(dynamic) nowait
        for (int task = 0; task < n_tasks; task++) {
            findings[task] = search_from(problem, task, n_tasks, run);
            job_finish_unit(run);
        }
        job_wait_for_units(run, n_tasks);
    }

    const finding *best = findings;
    *n_tried = 0;
    for (const finding *next = findings; next < findings + n_tasks; next++) {
        best = next->cost < best->cost ? next : best;
        *n_tried += next->n_tried;
    }
    memcpy(blocks, best->labels, (size_t)problem->n_items);
    return arena_finish(&memory, run);
}

const assign_kernels PER_ISA(assign_kernels) = {search};
