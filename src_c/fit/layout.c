/* Chooses the groups, lists each pattern's table rows, and cuts the patterns into blocks and
 * shards. */
#include "fit/layout.h"

/* A typical p(x) is about 1 / (states of X). If the log of that number of states passes this, p(x)
 * is in danger of underflow, and the data count as wide. */
#define WIDE_NATS 300.0

enum {
    MAX_GROUP_ROWS = 1024,
    WIDE_GROUP_ROWS = 16,
    CACHED_TABLE_BYTES = 320 << 10, /* tables and tallies share the level 2 cache */
    MAX_SHARD_COUNT_BYTES = 256 << 20,
    NARROW_BLOCK = 1024, /* patterns */
    WIDE_BLOCK = 2048,
    CHAIN_BLOCK = 128, /* at least */
    MAX_BLOCK_BYTES = 16 << 20,
};

/* Groups variables greedily, up to `most_rows` combinations each. Without any variables, one
 * empty group still carries the prior. */
static void form_groups(layout *self, int64_t most_rows)
{
    int64_t i = 0, n_variables = self->shape->n_variables;
    self->n_groups = self->n_table_rows = 0;
    do {
        group next = {.first_variable = i, .first_row = self->n_table_rows, .n_rows = 1};
        while (i < n_variables &&
               (i == next.first_variable || next.n_rows * self->n_answers[i] <= most_rows))
            next.n_rows *= self->n_answers[i++];
        next.end_variable = i;
        self->groups[self->n_groups++] = next;
        self->n_table_rows += next.n_rows;
    } while (i < n_variables);
}

/* Estimates a slice's cost per step, in look-ups. Larger groups need fewer look-ups, but every
 * shard has to sum their tables, and every block has to fetch them again unless all slices fit the
 * cache. */
static double cost_of_groups(const layout *self)
{
    int64_t slice_bytes = self->n_table_rows * (int64_t)sizeof(vec);
    int64_t per_row = 1 + smaller(ceil_div(self->n_patterns, 2048), 4);
    if (self->n_slices * slice_bytes > CACHED_TABLE_BYTES)
        per_row += 2 * ceil_div(self->n_patterns, NARROW_BLOCK);
    return (double)(self->n_patterns * self->n_groups + per_row * self->n_table_rows);
}

static void choose_groups(layout *self)
{
    int64_t best = 1;
    double least = INFINITY;
    for (int64_t most_rows = 1; most_rows <= MAX_GROUP_ROWS; most_rows *= 2) {
        form_groups(self, most_rows);
        if (cost_of_groups(self) < least)
            least = cost_of_groups(self), best = most_rows;
    }
    form_groups(self, best);
}

INLINE int64_t row_in_group(const layout *self, const group *of, const int16_t *codes)
{
    int64_t row = 0;
    for (int64_t i = of->end_variable - 1; i >= of->first_variable; i--)
        row = row * self->n_answers[i] + (codes[i] < 0 ? self->n_answers[i] - 1 : codes[i]);
    return row;
}

INLINE const int16_t *codes_of(const layout *self, const pattern_table *data, int64_t pattern)
{
    return data->codes + smaller(pattern, data->n_patterns - 1) * self->shape->n_variables;
}

static void index_tile(layout *self, const pattern_table *data, int64_t tile)
{
    const int16_t *codes[TILE];
    for (int p = 0; p < TILE; p++)
        codes[p] = codes_of(self, data, tile * TILE + p);
    for (int64_t p = tile * TILE; p < (tile + 1) * TILE; p++)
        self->rough_shares[p] = (float)self->shares[p];
    for (int64_t g = 0; g < self->n_groups; g++) {
        const group *of = self->groups + g;
        tile_rows rows = {{0}};
        for (int p = 0; p < TILE; p++) {
            uint64_t offset = offset_of_row(of->first_row + row_in_group(self, of, codes[p]));
            rows.pairs[p / 2] |= offset << p % 2 * 32;
        }
        self->tiles[tile * self->n_groups + g] = rows;
    }
}

static void index_narrow(layout *self, const pattern_table *data, arena *memory, job *run)
{
    int64_t n_variables = self->shape->n_variables, n_tiles = self->n_patterns / TILE;
    self->work_per_pattern = self->n_groups;
    /* A scatter reads one entry past the last. */
    self->tiles = ARENA_ARRAY(memory, tile_rows, n_tiles * self->n_groups + 1);
    self->rough_shares = ARENA_ARRAY(memory, float, self->n_patterns + STRIP_PATTERNS);
    if (memory->failed)
        return;
#pragma omp parallel for num_threads(job_threads(run, 1.0 * TILE * n_tiles * n_variables, n_tiles))
    for (int64_t tile = 0; tile < n_tiles; tile++) {
        if (job_cancelled(run, TILE * n_variables))
            continue;
        index_tile(self, data, tile);
    }
}

/* Finds each group's most frequent row in an even sample of the patterns. A wrong guess only costs
 * time. */
static void find_common_rows(layout *self, const pattern_table *data, arena *memory)
{
    int64_t *uses = ARENA_ARRAY(memory, int64_t, self->n_table_rows);
    int64_t stride = ceil_div(data->n_patterns, 256);
    for (int64_t p = 0; uses && p < data->n_patterns; p += stride)
        for (group *g = self->groups; g < self->groups + self->n_groups; g++) {
            int64_t row = row_in_group(self, g, codes_of(self, data, p));
            if (++uses[g->first_row + row] > uses[g->first_row + g->common_row])
                g->common_row = row;
        }
}

/* Counts a pattern's uncommon rows, and lists them unless `offsets` is NULL. */
INLINE int64_t list_uncommon(const layout *self, const int16_t *codes, uint32_t *offsets)
{
    int64_t count = 0;
    for (const group *g = self->groups; g < self->groups + self->n_groups; g++) {
        int64_t row = row_in_group(self, g, codes);
        if (offsets && row != g->common_row)
            offsets[count] = offset_of_row(g->first_row + row);
        count += row != g->common_row;
    }
    return count;
}

static void index_wide(layout *self, const pattern_table *data, arena *memory, job *run)
{
    int64_t n = self->n_patterns, n_variables = self->shape->n_variables;
    int64_t *first = self->first_offset = ARENA_ARRAY(memory, int64_t, n + 1);
    find_common_rows(self, data, memory);
    if (memory->failed)
        return;
#pragma omp parallel for num_threads(job_threads(run, (double)n * n_variables, n))
    for (int64_t p = 0; p < n; p++)
        if (!job_cancelled(run, n_variables))
            first[p + 1] = list_uncommon(self, codes_of(self, data, p), NULL);
    for (int64_t p = 0; p < n; p++)
        first[p + 1] += first[p];
    self->work_per_pattern = first[n] / n + 8;
    self->offsets = ARENA_ARRAY(memory, uint32_t, first[n]);
    if (memory->failed)
        return;
#pragma omp parallel for num_threads(job_threads(run, (double)n * n_variables, n))
    for (int64_t p = 0; p < n; p++)
        if (!job_cancelled(run, n_variables))
            list_uncommon(self, codes_of(self, data, p), self->offsets + first[p]);
}

/* The number of shards depends on the data alone, so the thread count changes no sum. Every shard
 * pays to sum whole tables, and the data are cut only as far as that cost stays small. */
static int64_t count_shards(const layout *self)
{
    int64_t overhead = self->n_table_rows / self->work_per_pattern; /* in patterns */
    int64_t count_bytes = self->n_slices * self->shape->n_statistics * (int64_t)sizeof(vec);
    int64_t most = smaller(MAX_SHARDS, MAX_SHARD_COUNT_BYTES / count_bytes), n_shards = 1;
    for (int64_t n = 2; n <= most && self->n_patterns / n >= larger(1024, 4 * n * overhead); n *= 2)
        n_shards = n;
    return n_shards;
}

static void cut_evenly(layout *self, int64_t n_shards, arena *memory)
{
    int64_t unit = self->shape->n_reals ? STRIP_PATTERNS : TILE;
    int64_t shard_size = ceil_div(self->n_patterns, n_shards * unit) * unit;
    int64_t room = MAX_BLOCK_BYTES / (self->n_slices * TILE * (int64_t)sizeof(vec));
    int64_t n_tiles = smaller((self->is_wide ? WIDE_BLOCK : NARROW_BLOCK) / TILE, larger(room, 1));
    self->block_size = smaller(n_tiles * TILE, shard_size);
    int64_t *edges = self->block_edges =
        ARENA_ARRAY(memory, int64_t, n_shards * ceil_div(shard_size, self->block_size) + 1);
    for (int64_t n = 0; edges && edges[n] < self->n_patterns;) {
        for (int64_t end = smaller(edges[n] + shard_size, self->n_patterns); edges[n] < end; n++)
            edges[n + 1] = smaller(edges[n] + self->block_size, end);
        self->shard_edges[++self->n_shards] = n;
    }
}

/* Cuts a chain's patterns so that every block consists of whole bundles. */
static void cut_between_bundles(layout *self, int64_t n_shards, arena *memory)
{
    const chain_table *chain = self->chain;
    int64_t *edges = self->block_edges = ARENA_ARRAY(memory, int64_t, chain->n_bundles + 1);
    for (int64_t b = 1, n = 0; edges && b <= chain->n_bundles; b++) {
        int64_t end = chain->edges[b] * TILE;
        if (end - edges[n] < CHAIN_BLOCK && b < chain->n_bundles)
            continue;
        self->block_size = larger(self->block_size, end - edges[n]);
        edges[++n] = end;
        if (end * n_shards >= (self->n_shards + 1) * self->n_patterns)
            self->shard_edges[++self->n_shards] = n;
    }
}

status lay_out(layout *self, const mixture_shape *shape, const pattern_table *data,
               const chain_table *chain, arena *memory, job *run)
{
    *self = (layout){.shape = shape, .n_slices = count_slices(shape), .chain = chain};
    self->n_patterns = ceil_div(data->n_patterns, TILE) * TILE;
    self->n_answers = ARENA_ARRAY(memory, int64_t, shape->n_variables);
    self->groups = ARENA_ARRAY(memory, group, shape->n_variables + 1);
    self->shares = ARENA_ARRAY(memory, double, self->n_patterns + STRIP_PATTERNS);
    double *tiles = ARENA_ARRAY(memory, double, self->n_patterns * shape->n_reals);
    if (memory->failed)
        return STATUS_NO_MEMORY;
    memcpy(self->shares, data->shares, (size_t)data->n_patterns * sizeof(double));
    for (int64_t p = 0; p < data->n_patterns; p++)
        self->total_share += data->shares[p];
    if (shape->n_reals)
        self->reals = tile_reals(shape, data, 0, data->n_patterns, tiles);

    for (int64_t i = 0; i < shape->n_variables; i++) {
        self->n_answers[i] = shape->n_levels[i] + data->has_gaps[i];
        self->nats += log((double)shape->n_levels[i]);
    }
    self->is_wide = self->nats > WIDE_NATS;
    if (self->is_wide) {
        form_groups(self, WIDE_GROUP_ROWS);
        self->n_table_rows |= 1; /* keeps a row's slices from sharing a cache set */
        index_wide(self, data, memory, run);
    } else {
        choose_groups(self);
        index_narrow(self, data, memory, run);
    }
    if (memory->failed)
        return STATUS_NO_MEMORY;
    if (shape->n_reals)
        self->work_per_pattern += shape->n_statistics - shape->n_probabilities + 4;
    if (chain) {
        self->work_per_pattern += shape->n_states * (chain->move_terms ? 8 : 1);
        cut_between_bundles(self, count_shards(self), memory);
    } else {
        cut_evenly(self, count_shards(self), memory);
    }
    return memory->failed ? STATUS_NO_MEMORY : job_status(run);
}
