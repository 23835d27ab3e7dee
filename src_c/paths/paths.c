/* Filters, smooths, decodes and draws sequences, one to a thread, with the states in the lanes. */
#include "paths/paths.h"

#include "common/arena.h"
#include "common/denormals.h"
#include "common/moves.h"

/* A tracer holds one thread's memory, and the arguments of the call. A row of states has `n_slices`
 * vecs. */
typedef struct {
    const hidden_chain *chain;
    int64_t n_states, n_slices;
    vec *moves, *log_moves;
    int64_t table_held;
    vec *now, *before, *arriving, *spare;
    job *run;

    double *table, *log_likelihood;
    int64_t *states, *n_possible;
    const double *draws;
    bool smooth;
} tracer;

INLINE void load_row(const tracer *self, const double *row, double spare, vec *to)
{
    double *lanes = (double *)to;
    if (self->n_states % LANES)
        to[self->n_slices - 1] = vec_all(spare);
    for (int64_t y = 0; y < self->n_states; y++)
        lanes[y] = row[y];
}

INLINE void store_row(const tracer *self, const vec *from, double *row)
{
    for (int64_t y = 0; y < self->n_states; y++)
        row[y] = ((const double *)from)[y];
}

/* Fills `row` with the probabilities of the moves from one origin, given the covariates `z`. */
static void fill_logit(const tracer *self, const double *coefficients, const double *z, vec *row)
{
    const int64_t n = self->n_states;
    double *logits = (double *)row;
    load_row(self, coefficients, -INFINITY, row);
    for (int64_t k = 1; k < self->chain->n_terms; k++)
        for (int64_t y = 0; y < n; y++)
            logits[y] += coefficients[k * n + y] * z[k];
    take_out_peak(self->n_slices, row);
    vec total = {0};
    for (int64_t s = 0; s < self->n_slices; s++) {
        vec odds = vec_exp_in_range(vec_max(row[s], vec_all(LOWEST_LOGIT)));
        total += row[s] = vec_where(row[s] > -INFINITY, odds, vec_all(0));
    }
    for (int64_t s = 0; s < self->n_slices; s++)
        row[s] /= vec_sum(total);
}

/* Makes ready the moves into step t of the sequence that begins at `first`. */
INLINE void find_moves(tracer *self, int64_t first, int64_t t, bool with_logs)
{
    const hidden_chain *chain = self->chain;
    const int64_t n = self->n_states, table = chain->n_tables > 1 ? t - first - 1 : 0;
    if (!chain->n_terms && table == self->table_held)
        return;
    self->table_held = table;
    for (int64_t i = 0; i < n; i++) {
        const double *own = chain->moves + (table * n + i) * larger(chain->n_terms, 1) * n;
        vec *row = self->moves + i * self->n_slices;
        if (chain->n_terms)
            fill_logit(self, own, chain->terms + t * chain->n_terms, row);
        else
            load_row(self, own, 0, row);
    }
    for (int64_t i = 0; with_logs && i < n * self->n_slices; i++)
        self->log_moves[i] = vec_log(self->moves[i]);
}

static void begin(const tracer *self, int64_t sequence)
{
    load_row(self, self->chain->first + sequence * self->n_states, 0, self->arriving);
    for (int64_t s = 0; s < self->n_slices; s++)
        self->arriving[s] = vec_log(self->arriving[s]);
}

/* Sets `now` to the logs that arrive plus step t's log densities, less their peak, which it
 * returns. If the densities rule every state out, it leaves them out and returns -inf. */
INLINE double observe(const tracer *self, int64_t t)
{
    load_row(self, self->table + t * self->n_states, 0, self->now);
    for (int64_t s = 0; s < self->n_slices; s++)
        self->now[s] += self->arriving[s];
    double peak = take_out_peak(self->n_slices, self->now);
    if (peak == -INFINITY) {
        memcpy(self->now, self->arriving, (size_t)self->n_slices * sizeof(vec));
        take_out_peak(self->n_slices, self->now);
    }
    return peak;
}

INLINE bool is_cancelled(const tracer *self)
{
    return job_cancelled(self->run, self->n_states * self->n_slices + 32);
}

/* Turns a step's `row` from filtered logs into its posterior. The next step's posterior is in
 * `now`, and p(y_t | x) = sum_j p(y_t | y_t+1 = j, x_1 ... x_t) p(y_t+1 = j | x). */
static void smooth_step(const tracer *self, double *row)
{
    const int64_t n = self->n_states, n_slices = self->n_slices;
    const double *later = (const double *)self->now, *moves = (const double *)self->moves;
    load_row(self, row, -INFINITY, self->before);
    for (int64_t s = 0; s < n_slices; s++)
        self->spare[s] = vec_exp(self->before[s]);
    vec *ratios = self->arriving;
    move_masses(n, n_slices, self->moves, self->spare, ratios);
    memset(row, 0, (size_t)n * sizeof(double));
    for (int64_t j = 0; j < n; j++) {
        if (((double *)ratios)[j] >= LEAST_SAFE_ARRIVAL || later[j] == 0)
            continue;
        double arrivals = log_of_arrivals(n, n_slices, self->moves, self->before, j);
        for (int64_t i = 0; i < n; i++)
            row[i] += later[j] * exp(((double *)self->before)[i] +
                                     log(moves[i * n_slices * LANES + j]) - arrivals);
    }
    for (int64_t s = 0; s < n_slices; s++)
        ratios[s] =
            vec_where(ratios[s] >= LEAST_SAFE_ARRIVAL, self->now[s] / ratios[s], vec_all(0));
    double total = 0;
    for (int64_t i = 0; i < n; i++) {
        vec sum = {0};
        for (int64_t s = 0; s < n_slices; s++)
            sum += self->moves[i * n_slices + s] * ratios[s];
        total += row[i] += ((double *)self->spare)[i] * vec_sum(sum);
    }
    for (int64_t i = 0; i < n; i++)
        row[i] *= 1 / total;
}

static void filter_sequence(tracer *self, int64_t sequence)
{
    const int64_t n = self->n_states, n_slices = self->n_slices;
    const int64_t first = self->chain->edges[sequence], end = self->chain->edges[sequence + 1];
    double log_likelihood = 0, log_total = 0, rounding = 0;
    self->n_possible[sequence] = end - first;
    begin(self, sequence);
    /* The logs in `now` have a peak of zero. Their sum is needed only for the results. */
    for (int64_t t = first; t < end && !is_cancelled(self); t++) {
        if (t > first) {
            find_moves(self, first, t, false);
            move_logs(n, n_slices, self->moves, self->now, self->spare, self->arriving);
        }
        double peak = observe(self, t), sum = log_likelihood + (peak - rounding);
        if (peak == -INFINITY)
            self->n_possible[sequence] = smaller(self->n_possible[sequence], t - first);
        else /* Kahan's sum keeps the digits of a long sequence. */
            rounding = (sum - log_likelihood) - (peak - rounding), log_likelihood = sum;
        vec total = {0};
        for (int64_t s = 0; s < n_slices; s++)
            total += vec_exp(self->now[s]);
        log_total = log(vec_sum(total));
        for (int64_t y = 0; y < n; y++)
            self->table[t * n + y] = ((double *)self->now)[y] - log_total;
    }
    bool is_possible = self->n_possible[sequence] == end - first;
    self->log_likelihood[sequence] = is_possible ? log_likelihood + log_total : -INFINITY;
    if (!self->smooth)
        return;
    for (int64_t s = 0; s < n_slices; s++)
        self->now[s] = vec_exp(self->now[s] - log_total);
    store_row(self, self->now, self->table + (end - 1) * n);
    for (int64_t t = end - 2; t >= first && !is_cancelled(self); t--) {
        find_moves(self, first, t + 1, false);
        smooth_step(self, self->table + t * n);
        load_row(self, self->table + t * n, 0, self->now);
    }
}

/* This is Viterbi's algorithm. Each row of the table comes to hold, up to a constant, the
 * log-probabilities of the best paths that end in its states. */
static void trace_sequence(tracer *self, int64_t sequence)
{
    const int64_t n = self->n_states, n_slices = self->n_slices;
    const int64_t first = self->chain->edges[sequence], end = self->chain->edges[sequence + 1];
    self->n_possible[sequence] = end - first;
    begin(self, sequence);
    for (int64_t t = first; t < end && !is_cancelled(self); t++) {
        if (t > first)
            find_moves(self, first, t, true);
        for (int64_t s = 0; t > first && s < n_slices; s++) {
            vec best = vec_all(-INFINITY);
            for (int64_t i = 0; i < n; i++)
                best = vec_max(best, ((double *)self->now)[i] + self->log_moves[i * n_slices + s]);
            self->arriving[s] = best;
        }
        if (observe(self, t) == -INFINITY)
            self->n_possible[sequence] = smaller(self->n_possible[sequence], t - first);
        store_row(self, self->now, self->table + t * n);
    }
    for (int64_t t = end - 1; t >= first && !is_cancelled(self); t--) {
        const double *onward = NULL;
        if (t + 1 < end) {
            find_moves(self, first, t + 1, true);
            onward = (const double *)self->log_moves + self->states[t + 1];
        }
        double best = -INFINITY;
        self->states[t] = 0;
        for (int64_t i = 0; i < n; i++) {
            double path = self->table[t * n + i] + (onward ? onward[i * n_slices * LANES] : 0);
            if (path > best)
                best = path, self->states[t] = i;
        }
    }
}

static void draw_sequence(tracer *self, int64_t sequence)
{
    const int64_t first = self->chain->edges[sequence], end = self->chain->edges[sequence + 1];
    const double *row = self->chain->first + sequence * self->n_states;
    for (int64_t t = first; t < end && !is_cancelled(self); t++) {
        if (t > first) {
            find_moves(self, first, t, false);
            row = (const double *)(self->moves + self->states[t - 1] * self->n_slices);
        }
        double left = self->draws[t];
        self->states[t] = 0;
        for (int64_t y = 0; y < self->n_states && left >= 0; left -= row[y++])
            if (row[y] > 0)
                self->states[t] = y;
    }
}

static status over_sequences(tracer model, void (*treat)(tracer *, int64_t))
{
    const hidden_chain *chain = model.chain;
    const int64_t n = chain->n_states, n_slices = ceil_div(n, LANES), size = (2 * n + 4) * n_slices;
    double work = (double)chain->edges[chain->n_sequences] * (double)(n * n_slices + 32);
    int n_threads = job_threads(model.run, work, chain->n_sequences);
    arena memory = {0};
    vec *room = ARENA_ARRAY(&memory, vec, n_threads * size);
    if (memory.failed)
        return arena_finish(&memory, model.run);
#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        tracer self = model;
        self.n_states = n, self.n_slices = n_slices, self.table_held = -1;
        self.now = room + thread_index() * size, self.before = self.now + n_slices;
        self.arriving = self.before + n_slices, self.spare = self.arriving + n_slices;
        self.moves = self.spare + n_slices, self.log_moves = self.moves + n * n_slices;
#pragma omp for schedule(dynamic, 1 + chain->n_sequences / 256)
        for (int64_t sequence = 0; sequence < chain->n_sequences; sequence++)
            if (!is_cancelled(&self))
                treat(&self, sequence);
        set_float_mode(before);
    }
    return arena_finish(&memory, model.run);
}

static status filter(const hidden_chain *chain, double *table, bool smooth, double *log_likelihood,
                     int64_t *n_possible, job *run)
{
    tracer model = {chain, .run = run, .table = table, .log_likelihood = log_likelihood,
                    .n_possible = n_possible, .smooth = smooth};
    return over_sequences(model, filter_sequence);
}

static status best_paths(const hidden_chain *chain, double *table, int64_t *states,
                         int64_t *n_possible, job *run)
{
    tracer model = {chain, .run = run, .table = table, .states = states, .n_possible = n_possible};
    return over_sequences(model, trace_sequence);
}

static status draw_paths(const hidden_chain *chain, const double *draws, int64_t *states, job *run)
{
    tracer model = {chain, .run = run, .states = states, .draws = draws};
    return over_sequences(model, draw_sequence);
}

static status carry(int64_t n_steps, int64_t n, int64_t width, const double *origins, double *sums,
                    job *run)
{
    float_mode before = flush_denormals();
    for (int64_t t = 1; t < n_steps && !job_cancelled(run, n * n * width); t++)
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = 0; i < n; i++) {
                const double *restrict from = sums + ((t - 1) * n + i) * width;
                double *restrict to = sums + (t * n + j) * width;
                const double part = origins[(t * n + i) * n + j];
                for (int64_t k = 0; part > 0 && k < width; k++)
                    to[k] += part * from[k];
            }
    set_float_mode(before);
    return job_status(run);
}

const paths_kernels PER_ISA(paths_kernels) = {filter, best_paths, draw_paths, carry};
