/* Finds the probabilities at the ends of the pieces of a long sequence.
 *
 * One walk goes forward through all its steps, and one backward, with the states in the lanes. A
 * walk keeps nothing but its masses at the cuts, so a sequence of any length stays in the cache.
 * The two walks can run on different threads. */
#include "common/denormals.h"
#include "fit/chain.h"
#include "fit/expect.h"

/* The masses are scaled to this sum. A step multiplies their sum by no less than LEAK, so they stay
 * in range for two rounds, which is how far the scaling may lag behind. */
#define FULL_MASS 0x1p900
enum { ROUND = 4 }; /* steps */

enum { MOST_SLICES = 2 }; /* with more slices of states, the masses do not fit the registers */

typedef struct {
    const team *crew;
    const vec *parameters;
    workspace *work;
    bool is_forward, in_logs;
    vec *moves;           /* transposed on the way back */
    vec *masses, *spare;  /* one vec per slice; `spare` is twice as long */
    vec skewed[MOST_SLICES * LANES][MOST_SLICES];
} walker;

/* Copies one lane of a table that has pieces in the lanes into the walker's own `moves`. */
static void take_moves(const walker *self, const vec *table, int lane)
{
    const int64_t n = self->crew->data->shape->n_states, width = self->crew->data->n_slices * LANES;
    double *moves = (double *)self->moves, leak = self->in_logs ? 0 : LEAK;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            moves[self->is_forward ? i * width + j : j * width + i] = table[i * n + j][lane] + leak;
}

static void scale_masses(const walker *self)
{
    vec total = {0};
    for (int64_t s = 0; s < self->crew->data->n_slices; s++)
        total += self->masses[s];
    for (int64_t s = 0; s < self->crew->data->n_slices; s++)
        self->masses[s] = self->masses[s] * (1 / vec_sum(total)) * FULL_MASS;
}

/* Multiplies the masses by the densities of pattern p of the bundle. */
static void observe(const walker *self, int64_t p)
{
    const workspace *work = self->work;
    const int64_t n_slices = self->crew->data->n_slices;
    for (int64_t s = 0; s < n_slices; s++) {
        vec density = work->joint[s * work->stride + p];
        self->masses[s] = self->in_logs ? self->masses[s] + density
                                        : self->masses[s] * (density * work->weight[p]);
    }
    if (self->in_logs)
        take_out_peak(n_slices, self->masses);
    else
        scale_masses(self);
}

static void move(const walker *self)
{
    const int64_t n = self->crew->data->shape->n_states, n_slices = self->crew->data->n_slices;
    if (self->in_logs)
        move_logs(n, n_slices, self->moves, self->masses, self->spare + n_slices, self->spare);
    else
        move_masses(n, n_slices, self->moves, self->masses, self->spare);
    memcpy(self->masses, self->spare, (size_t)n_slices * sizeof(vec));
}

/* Lane l of the result is lane l ^ bit of `a`. */
INLINE vec swap_lanes(vec a, int bit)
{
    vec swapped;
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++)
        swapped[lane] = a[lane ^ bit];
    return swapped;
}

/* Row r of a slice of `skewed` has the moves from state j ^ r into each of its states j. Swaps then
 * bring every origin to every lane, and they take far less time than broadcasts. */
static void skew_moves(walker *self)
{
    const int64_t n = self->crew->data->shape->n_states, width = self->crew->data->n_slices * LANES;
    for (int64_t r = 0; r < width; r++)
        for (int64_t j = 0; j < width; j++)
            self->skewed[r][j / LANES][j % LANES] =
                (j ^ r) < n ? ((const double *)self->moves)[(j ^ r) * width + j] : 0;
}

/* Takes the step of pattern p, whose densities it multiplies by `factor`. */
INLINE void step_in_registers(const walker *self, int64_t p, double factor, bool is_forward,
                              int n_slices, vec *masses)
{
    const workspace *work = self->work;
    vec densities[MOST_SLICES], sums[MOST_SLICES][4];
#pragma GCC unroll 2
    for (int s = 0; s < n_slices; s++)
        densities[s] = work->joint[s * work->stride + p] * work->weight[p] * factor;
#pragma GCC unroll 2
    for (int from = 0; from < n_slices; from++) {
        vec origins[LANES] = {is_forward ? masses[from] : masses[from] * densities[from]};
#pragma GCC unroll 8
        for (int r = 0; r < LANES; r++) {
            if (r)
                origins[r] = swap_lanes(origins[r & (r - 1)], r & -r);
#pragma GCC unroll 2
            for (int s = 0; s < n_slices; s++) {
                vec term = origins[r] * self->skewed[(from ^ s) * LANES + r][s];
                sums[s][r % 4] = from || r >= 4 ? sums[s][r % 4] + term : term;
            }
        }
    }
#pragma GCC unroll 2
    for (int s = 0; s < n_slices; s++) {
        vec moved = sums[s][0] + sums[s][1];
        moved = LANES > 2 ? moved + (sums[s][2] + sums[s][3]) : moved;
        masses[s] = is_forward ? moved * densities[s] : moved;
    }
}

/* Takes the steps `from` ... `to` - 1 of a piece, all of which have the same moves. A round ends by
 * scaling the masses by the sum that it began with, so that no step waits for the division. */
INLINE void walk_in_registers(const walker *self, int64_t lane, int64_t from, int64_t to,
                              bool is_forward, int n_slices)
{
    vec masses[MOST_SLICES] = {self->masses[0], self->masses[n_slices - 1]};
    const int64_t next = is_forward ? TILE : -TILE;
    int64_t p = (is_forward ? from : to - 1) * TILE + lane, left = to - from;
    for (; left >= ROUND; left -= ROUND) {
        double factor = FULL_MASS / vec_sum(n_slices > 1 ? masses[0] + masses[1] : masses[0]);
#pragma GCC unroll 4
        for (int step = 1; step <= ROUND; step++, p += next)
            step_in_registers(self, p, step < ROUND ? 1 : factor, is_forward, n_slices, masses);
    }
    for (; left > 0; left--, p += next)
        step_in_registers(self, p, 1, is_forward, n_slices, masses);
    self->masses[0] = masses[0], self->masses[n_slices - 1] = masses[n_slices - 1];
}

INLINE bool fits_registers(const walker *self)
{
    const layout *data = self->crew->data;
    return !data->chain->move_terms && !self->in_logs && data->n_slices <= MOST_SLICES;
}

static void walk_steps(const walker *self, int64_t lane, int64_t from, int64_t to)
{
    const layout *data = self->crew->data;
    const int64_t n = data->shape->n_states;
    const bool has_terms = data->chain->move_terms;
    if (fits_registers(self)) {
        /* Each call has constant arguments, so the compiler makes a loop of its own for it. */
        if (data->n_slices == 1 && self->is_forward)
            walk_in_registers(self, lane, from, to, true, 1);
        else if (data->n_slices == 1)
            walk_in_registers(self, lane, from, to, false, 1);
        else if (self->is_forward)
            walk_in_registers(self, lane, from, to, true, 2);
        else
            walk_in_registers(self, lane, from, to, false, 2);
        return;
    }
    for (int64_t count = 0; count < to - from; count++) {
        int64_t t = self->is_forward ? from + count : to - 1 - count;
        if (has_terms)
            take_moves(self, self->work->chain.moves + t * n * n, (int)(lane % LANES));
        if (self->is_forward)
            move(self), observe(self, t * TILE + lane);
        else
            observe(self, t * TILE + lane), move(self);
    }
}

/* Gives state y this mass or, in logs, the log of it. */
static void set_mass(const walker *self, int64_t y, double mass)
{
    ((double *)self->masses)[y] = self->in_logs ? log(mass) : mass;
}

/* Writes the masses to a cut, scaled to a sum of one. */
static void record_masses(const walker *self, double *cut)
{
    const layout *data = self->crew->data;
    double total = 0, *masses = (double *)self->masses;
    for (int64_t y = 0; y < data->shape->n_states; y++)
        total += self->in_logs ? exp(masses[y]) : masses[y];
    double log_total = self->in_logs && total > 0 ? log(total) : 0;
    for (int64_t y = 0; y < data->shape->n_states; y++)
        cut[y * TILE] = self->in_logs ? masses[y] - log_total : masses[y] / total;
    if (!self->in_logs)
        scale_masses(self);
}

/* Fills `joint` with the bundle's densities and, outside logs, `weight` with 1 / their sums. */
static void gather_bundle(const walker *self, block bundle)
{
    const layout *data = self->crew->data;
    workspace *work = self->work;
    if (self->in_logs) {
        gather_logs(data, bundle, self->parameters, work);
        return;
    }
    gather_block(data, bundle, work);
    for (int64_t p = 0; p < bundle.size; p += LANES)
        vec_store(work->weight + p, 1.0 / sum_joint(work->joint + p, data->n_slices, work->stride));
}

static void walk_bundle(const walker *self, int64_t b)
{
    const layout *data = self->crew->data;
    const chain_table *chain = data->chain;
    const int64_t n = data->shape->n_states;
    block bundle = bundle_of(chain, b);
    gather_bundle(self, bundle);
    for (int64_t count = 0; count < TILE; count++) {
        int64_t lane = self->is_forward ? count : TILE - 1 - count;
        for (int64_t t = 0; chain->move_terms && count % LANES == 0 && t < bundle.size / TILE; t++)
            fill_step_moves(data, self->work, 0, bundle.first + t * TILE + lane / LANES * LANES,
                            self->work->chain.moves + t * n * n);
        double *cuts = self->is_forward ? self->crew->entries : self->crew->exits;
        double *cut = cuts + b * n * TILE + lane;
        bool is_start = chain->is_start[b * TILE + lane];
        if (is_start && self->is_forward) {
            for (int64_t y = 0; y < n; y++)
                cut[y * TILE] = self->in_logs ? -INFINITY : 0;
            observe(self, lane);
        } else {
            record_masses(self, cut);
        }
        walk_steps(self, lane, is_start, (int64_t)chain->lengths[b * TILE + lane]);
    }
}

/* Task 2 i walks backward through long sequence i, and task 2 i + 1 forward. This is never inlined,
 * so that the serial and the threaded loop run the same instructions and round alike. */
static __attribute__((noinline)) void walk(const team *crew, const vec *parameters, bool in_logs,
                                           int64_t task, workspace *work)
{
    const layout *data = crew->data;
    const int64_t n = data->shape->n_states, n_slices = data->n_slices;
    const int64_t first = data->chain->cuts[task / 2], end = data->chain->cuts[task / 2 + 1];
    vec *room = work->chain.walking, *first_states = work->chain.scratch;
    walker self = {crew, parameters, work, task % 2, in_logs,
                   .moves = room + 3 * n_slices, .masses = room, .spare = room + n_slices};
    fill_chain_tables(data, parameters, work);
    if (!data->chain->move_terms)
        take_moves(&self, work->chain.moves, 0);
    if (fits_registers(&self))
        skew_moves(&self);
    fill_first_states(data, work, first, 0, first_states);
    for (int64_t y = 0; y < n; y++)
        set_mass(&self, y, self.is_forward ? first_states[y][0] + (in_logs ? 0 : LEAK) : 1);
    for (int64_t y = n; y < n_slices * LANES; y++)
        set_mass(&self, y, 0);
    for (int64_t count = 0; count < end - first; count++) {
        int64_t b = self.is_forward ? first + count : end - 1 - count;
        if (job_cancelled(crew->run, bundle_of(data->chain, b).size * data->work_per_pattern))
            return;
        walk_bundle(&self, b);
    }
}

void walk_long_sequences(const team *crew, const vec *parameters, bool in_logs)
{
    const int64_t n_tasks = 2 * crew->data->chain->n_cut;
    if (!n_tasks)
        return;
    const int64_t most_threads = smaller(n_tasks, crew->n_threads);
    int n_threads = job_threads(crew->run, work_per_step(crew->data), most_threads);
    if (n_threads == 1) {
        for (int64_t task = 0; task < n_tasks; task++)
            walk(crew, parameters, in_logs, task, crew->workspaces);
        return;
    }
#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
#pragma omp for schedule(dynamic)
        for (int64_t task = 0; task < n_tasks; task++)
            walk(crew, parameters, in_logs, task, crew->workspaces + thread_index());
        set_float_mode(before);
    }
}
