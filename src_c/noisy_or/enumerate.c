/* Sums exactly over the joint states of the causes, a tile of states at a time.
 *
 * A tile holds every state of the last few ("low") causes for one state of the other ("high") ones.
 * Then p_i = p_high + q_high p_low, which is one multiply-add with no cancellation, and the tables
 * grow with the tile and not with the number of states. */
#include "noisy_or/enumerate.h"

#include "common/denormals.h"
#include "common/wait.h"
#include "noisy_or/evidence.h"

enum { TILE_VECTORS = 8, TILE = TILE_VECTORS * LANES, MAX_SHARDS = 64 };
enum { MAX_LOW = LANES == 8 ? 6 : LANES == 4 ? 5 : 4 };

/* A tile this far below the best state adds less than rounding to any sum. */
#define NEGLIGIBLE_LOG (-60.0)

#define FOR_TILE(v) _Pragma("GCC unroll 8") for (int v = 0; v < TILE_VECTORS; v++)

typedef vec tile[TILE_VECTORS];

typedef struct {
    link_tables links;
    const sparse_rows *rows;
    int64_t n_low, n_high, n_tiles, longest;
    tile is_on[MAX_LOW]; /* 1 in the states that have this low cause on */
    tile unused;         /* -1e300 in the lanes past the last state */
    tile *p_low;         /* [finding], without the leak */
    double *log_likelihood, *marginals, *posterior;
} enumeration;

typedef struct {
    evidence row;
    double *activations; /* [high cause][on] */
    double *p_high;      /* [depth][on], with the leak and the first `depth` high causes */
    int64_t high_state;  /* the state of the high causes that p_high is for */
    tile *joint;         /* [high state] */
    double *peaks;       /* [high state] */
    double *blame;       /* [on] */
    tile *low_blame;     /* [finding] */
} workspace;

INLINE bool has_cause(int64_t state, int64_t cause, int64_t n_causes)
{
    return state >> (n_causes - 1 - cause) & 1;
}

INLINE double tile_sum(const tile values)
{
    vec sum = {0};
    FOR_TILE(v) sum += values[v];
    return vec_sum(sum);
}

INLINE double tile_dot(const tile a, const tile b)
{
    vec sum = {0};
    FOR_TILE(v) sum += a[v] * b[v];
    return vec_sum(sum);
}

static void lay_out_low_causes(enumeration *self)
{
    const network *net = self->links.net;
    for (int64_t state = 0; state < TILE; state++) {
        self->unused[state / LANES][state % LANES] = state >> self->n_low ? -1e300 : 0;
        for (int64_t k = 0; k < self->n_low; k++)
            self->is_on[k][state / LANES][state % LANES] = has_cause(state, k, self->n_low);
    }
    for (int64_t i = 0; i < net->n_findings; i++)
        for (int64_t k = 0; k < self->n_low; k++) {
            double a = net->activations[(self->n_high + k) * net->n_findings + i];
            FOR_TILE(v) self->p_low[i][v] += self->is_on[k][v] * a * (1.0 - self->p_low[i][v]);
        }
}

static void begin_row(const enumeration *self, workspace *work, int64_t row)
{
    const network *net = self->links.net;
    read_row(&work->row, &self->links, self->rows, row);
    int64_t n_on = work->row.n_on;
    for (int64_t n = 0; n < n_on; n++) {
        int32_t i = work->row.on[n];
        for (int64_t j = 0; j < self->n_high; j++)
            work->activations[j * n_on + n] = net->activations[j * net->n_findings + i];
        for (int64_t depth = 0; depth <= self->n_high; depth++)
            work->p_high[depth * n_on + n] = self->links.leaks[i];
    }
    work->high_state = 0;
}

/* Moves to this state of the high causes, and returns p_high of each finding that is on. Only the
 * causes from the first that changed are redone. */
INLINE const double *go_to(const enumeration *self, workspace *work, int64_t state)
{
    int64_t n_on = work->row.n_on, changed = state ^ work->high_state;
    int64_t n_redone = changed ? 64 - __builtin_clzll((uint64_t)changed) : 0;
    for (int64_t j = self->n_high - n_redone; j < self->n_high; j++) {
        const double *restrict before = work->p_high + j * n_on;
        const double *restrict a = work->activations + j * n_on;
        double *restrict after = work->p_high + (j + 1) * n_on;
        double y = has_cause(state, j, self->n_high);
        for (int64_t n = 0; n < n_on; n++)
            after[n] = before[n] + y * a[n] * (1 - before[n]);
    }
    work->high_state = state;
    return work->p_high + self->n_high * n_on;
}

INLINE void add_findings(const enumeration *self, const evidence *row, const double *p_high,
                         tile logs)
{
    for (int64_t n = 0; n < row->n_on;) {
        tile product;
        FOR_TILE(v) product[v] = vec_all(1);
        for (int64_t end = smaller(n + FACTORS_PER_LOG, row->n_on); n < end; n++) {
            const vec *p_low = self->p_low[row->on[n]];
            FOR_TILE(v) product[v] *= p_high[n] + (1 - p_high[n]) * p_low[v];
        }
        FOR_TILE(v) logs[v] += vec_log_positive(product[v]);
    }
}

/* Fills `joint` with log p(x, y), less a constant of the row, and returns the largest. */
static double fill_joint(const enumeration *self, workspace *work)
{
    const double *logits = lanes_of(self->links.logits), *cost = lanes_of(work->row.cost);
    tile low;
    FOR_TILE(v) low[v] = self->unused[v];
    for (int64_t k = 0, j = self->n_high; k < self->n_low; k++, j++)
        FOR_TILE(v) low[v] += self->is_on[k][v] * (logits[j] - cost[j]);
    double peak = -INFINITY;
    for (int64_t state = 0; state < self->n_tiles; state++) {
        double high = 0;
        for (int64_t j = 0; j < self->n_high; j++)
            high += has_cause(state, j, self->n_high) * (logits[j] - cost[j]);
        tile logs;
        FOR_TILE(v) logs[v] = low[v] + high;
        add_findings(self, &work->row, go_to(self, work, state), logs);
        vec peaks = logs[0];
        FOR_TILE(v) peaks = vec_max(peaks, work->joint[state][v] = logs[v]);
        work->peaks[state] = vec_largest(peaks);
        peak = work->peaks[state] > peak ? work->peaks[state] : peak;
    }
    return peak;
}

/* Leaves p(x, y) over its peak in the tiles that matter, and returns their sum. */
static double infer_row(const enumeration *self, workspace *work, int64_t row)
{
    int64_t n_causes = self->links.net->n_causes, n_low_states = 1 << self->n_low;
    double peak = fill_joint(self, work), *marginals = self->marginals + row * n_causes;
    tile low_sums = {0};
    for (int64_t state = 0; state < self->n_tiles; state++) {
        if ((work->peaks[state] -= peak) < NEGLIGIBLE_LOG && !self->posterior)
            continue;
        vec *joint = work->joint[state];
        FOR_TILE(v) low_sums[v] += joint[v] = vec_exp(joint[v] - peak);
        double sum = tile_sum(joint);
        for (int64_t j = 0; j < self->n_high; j++)
            marginals[j] += has_cause(state, j, self->n_high) * sum;
    }
    double total = tile_sum(low_sums);
    for (int64_t k = 0; k < self->n_low; k++)
        marginals[self->n_high + k] = tile_dot(low_sums, self->is_on[k]);
    for (int64_t j = 0; j < n_causes; j++)
        marginals[j] = marginals[j] < total ? marginals[j] / total : 1;
    for (int64_t state = 0; self->posterior && state < self->n_tiles; state++)
        for (int64_t low = 0; low < n_low_states; low++)
            self->posterior[(row * self->n_tiles + state) * n_low_states + low] =
                lanes_of(work->joint[state])[low] / total;
    self->log_likelihood[row] =
        self->links.log_prior_of_none - work->row.leak_cost + peak + log(total);
    return total;
}

static void tally_blame(const enumeration *self, workspace *work, double scale, double *blame)
{
    const evidence *row = &work->row;
    for (int64_t state = 0; state < self->n_tiles; state++) {
        if (work->peaks[state] < NEGLIGIBLE_LOG)
            continue;
        const double *p_high = go_to(self, work, state);
        tile mass;
        FOR_TILE(v) mass[v] = work->joint[state][v] * scale;
        for (int64_t n = 0; n < row->n_on; n++) {
            const vec *p_low = self->p_low[row->on[n]];
            vec *low_blame = work->low_blame[row->on[n]];
            tile ratio;
            FOR_TILE(v) ratio[v] = mass[v] / (p_high[n] + (1 - p_high[n]) * p_low[v]);
            FOR_TILE(v) low_blame[v] += ratio[v];
            work->blame[n] = tile_sum(ratio);
        }
        for (int64_t j = 0; j < self->n_high; j++)
            for (int64_t n = 0; has_cause(state, j, self->n_high) && n < row->n_on; n++)
                blame[j * self->links.net->n_findings + row->on[n]] += work->blame[n];
    }
}

static void tally_exposure(const enumeration *self, int64_t row, const tallies *sums)
{
    const network *net = self->links.net;
    const sparse_rows *rows = self->rows;
    for (int64_t j = 0; j <= net->n_causes; j++) {
        double mass = sums->weights[row];
        mass *= j < net->n_causes ? self->marginals[row * net->n_causes + j] : 1;
        sums->presence[j] += mass;
        for (int64_t at = rows->starts[row]; at < rows->starts[row + 1]; at++)
            if (rows->codes[at] != 1)
                sums->exposure[j * net->n_findings + rows->findings[at]] -= mass;
    }
}

/* Moves the low causes' and the leaks' blame out of the workspace, and leaves that clean. */
static void collect_low_blame(const enumeration *self, workspace *work, double *blame)
{
    int64_t n_findings = self->links.net->n_findings;
    for (int64_t i = 0; i < n_findings; i++) {
        for (int64_t k = 0; k < self->n_low; k++)
            blame[(self->n_high + k) * n_findings + i] =
                tile_dot(work->low_blame[i], self->is_on[k]);
        blame[self->links.net->n_causes * n_findings + i] = tile_sum(work->low_blame[i]);
        FOR_TILE(v) work->low_blame[i][v] = vec_all(0);
    }
}

static void run_shard(job *run, const enumeration *self, workspace *work, int64_t first,
                      int64_t end, const tallies *sums)
{
    for (int64_t row = first; row < end; row++) {
        begin_row(self, work, row);
        if (job_cancelled(run, self->n_tiles * (work->row.n_on + 16) * 8))
            return;
        double total = infer_row(self, work, row);
        if (sums) {
            tally_blame(self, work, sums->weights[row] / total, sums->blame);
            tally_exposure(self, row, sums);
        }
    }
    if (sums)
        collect_low_blame(self, work, sums->blame);
    job_finish_unit(run);
}

static workspace new_workspace(arena *memory, const enumeration *self, bool with_tallies)
{
    return (workspace){
        .row = new_evidence(memory, &self->links, self->longest),
        .activations = ARENA_ARRAY(memory, double, self->n_high * self->longest),
        .p_high = ARENA_ARRAY(memory, double, (self->n_high + 1) * self->longest),
        .joint = ARENA_ARRAY(memory, tile, self->n_tiles),
        .peaks = ARENA_ARRAY(memory, double, self->n_tiles),
        .blame = ARENA_ARRAY(memory, double, self->longest),
        .low_blame = ARENA_ARRAY(memory, tile, with_tallies * self->links.net->n_findings),
    };
}

static void add_shards(const network *net, const tallies *shards, int64_t n_shards,
                       const tallies *sums)
{
    for (int64_t j = 0; j <= net->n_causes; j++) {
        for (const tallies *shard = shards; shard < shards + n_shards; shard++) {
            sums->presence[j] += shard->presence[j];
            for (int64_t i = j * net->n_findings; i < (j + 1) * net->n_findings; i++) {
                sums->blame[i] += shard->blame[i];
                sums->exposure[i] += shard->exposure[i];
            }
        }
        complete_exposure(sums, j, net->n_findings);
    }
}

status PER_ISA(enumerate_causes)(const network *net, const sparse_rows *rows,
                                 double *log_likelihood, double *marginals, double *posterior,
                                 const tallies *sums, job *run)
{
    arena memory = {0};
    enumeration self = {.links = lay_out_links(&memory, net, false), .rows = rows,
                        .log_likelihood = log_likelihood, .marginals = marginals,
                        .posterior = posterior, .longest = longest_row(rows)};
    self.n_low = smaller(net->n_causes, MAX_LOW);
    self.n_high = net->n_causes - self.n_low;
    self.n_tiles = (int64_t)1 << self.n_high;
    self.p_low = ARENA_ARRAY(&memory, tile, net->n_findings);

    /* A shard has tallies of its own, so it must do much more work than it takes to add them. */
    int64_t n_rows = rows->n_rows, n_cells = (net->n_causes + 1) * net->n_findings;
    int64_t work = self.n_tiles * (rows->starts[n_rows] - rows->starts[0] + 16 * n_rows) * 8;
    int64_t most_shards = sums ? smaller(work / (64 * n_cells), (1 << 24) / n_cells) : MAX_SHARDS;
    int64_t n_shards = larger(smaller(smaller(MAX_SHARDS, n_rows), most_shards), 1);
    int n_threads = job_threads(run, (double)work, n_shards);
    tallies shards[MAX_SHARDS];
    for (int64_t s = 0; sums && s < n_shards; s++)
        shards[s] = (tallies){sums->weights, ARENA_ARRAY(&memory, double, n_cells),
                              ARENA_ARRAY(&memory, double, n_cells),
                              ARENA_ARRAY(&memory, double, net->n_causes + 1)};
    workspace *spaces = ARENA_ARRAY(&memory, workspace, n_threads);
    for (int t = 0; spaces && t < n_threads; t++)
        spaces[t] = new_workspace(&memory, &self, sums != NULL);
    if (memory.failed)
        return arena_finish(&memory, run);

    lay_out_low_causes(&self);
#pragma omp parallel num_threads(n_threads)
    {
        float_mode mode = flush_denormals();
        workspace mine = spaces[thread_index()];
#pragma omp for schedule(dynamic) nowait
        for (int64_t s = 0; s < n_shards; s++)
            run_shard(run, &self, &mine, n_rows * s / n_shards, n_rows * (s + 1) / n_shards,
                      sums ? shards + s : NULL);
        set_float_mode(mode);
        job_wait_for_units(run, n_shards);
    }
    if (sums)
        add_shards(net, shards, n_shards, sums);
    return arena_finish(&memory, run);
}
