/* Runs the E-step of sparse rows, a block of patterns at a time (see tally.h). */
#include "sparse/tally.h"

#include <float.h>

#include "common/factorise.h"
#include "sparse/lookup.h"

enum { BLOCK_BYTES = 4 << 20, N_SAMPLED_ENTRIES = 1024 };

struct sparse_step {
    lookup table;
    const double *shares;
    bool product_posterior;
    int32_t *cuts; /* thread t tallies slots cuts[t] ... cuts[t + 1] - 1 */
    vec *factorising;

    int64_t block_size, first, size; /* in patterns; the last two are the block at hand */
    vec *posteriors;                 /* piece by piece, times the shares */
    double *log_likelihoods;

    vec *tallies, *total; /* laid out like a linear form */
    vec *statistics;
};

static int compare_slots(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* Cuts the slots into runs with about equally many entries, judging by an even sample. A wrong
 * guess only costs time. */
static void cut_slots(const entry_table *rows, int n_runs, int32_t *cuts)
{
    int32_t sample[N_SAMPLED_ENTRIES] = {0};
    cuts[n_runs] = (int32_t)rows->n_slots;
    if (n_runs == 1)
        return;
    for (int64_t i = 0; i < N_SAMPLED_ENTRIES; i++) {
        entry_span span = rows->spans[i * rows->n_patterns / N_SAMPLED_ENTRIES];
        if (span.begin < span.end)
            sample[i] = rows->slots[span.begin + i * (span.end - span.begin) / N_SAMPLED_ENTRIES];
    }
    qsort(sample, N_SAMPLED_ENTRIES, sizeof *sample, compare_slots);
    for (int t = 1; t < n_runs; t++)
        cuts[t] = sample[t * N_SAMPLED_ENTRIES / n_runs];
}

sparse_step *open_sparse_step(const mixture_shape *shape, const entry_table *rows,
                              const double *shares, bool product_posterior, int n_threads,
                              arena *memory, job *run)
{
    int64_t n_slices = count_slices(shape), piece_size = n_slices * PIECE_PATTERNS;
    int64_t n_pieces = smaller(ceil_div(BLOCK_BYTES, piece_size * (int64_t)sizeof(vec)),
                               ceil_div(rows->n_patterns, PIECE_PATTERNS));
    sparse_step *self = ARENA_ARRAY(memory, sparse_step, 1), step = {
        open_lookup(shape, rows, n_threads, memory, run), shares, product_posterior,
        .cuts = ARENA_ARRAY(memory, int32_t, n_threads + 1),
        .factorising = ARENA_ARRAY(memory, vec, n_threads * factorise_scratch_size(shape)),
        .block_size = n_pieces * PIECE_PATTERNS,
        .posteriors = ARENA_ARRAY(memory, vec, n_pieces * piece_size),
        .log_likelihoods = ARENA_ARRAY(memory, double, n_pieces * PIECE_PATTERNS),
        .tallies = ARENA_ARRAY(memory, vec, n_slices * rows->n_slots),
        .total = ARENA_ARRAY(memory, vec, n_slices),
    };
    if (memory->failed)
        return NULL;
    cut_slots(rows, n_threads, step.cuts);
    *self = step;
    return self;
}

/* Finds the posterior of the block's pattern p. Its slices lie PIECE_PATTERNS apart. */
INLINE vec *posterior_of(const sparse_step *self, int64_t p)
{
    int64_t within = p % PIECE_PATTERNS;
    return self->posteriors + (p - within) * self->table.n_slices + within;
}

static void weigh_piece(const void *context, int64_t piece, int thread)
{
    const sparse_step *self = context;
    const mixture_shape *shape = self->table.shape;
    int64_t first = piece * PIECE_PATTERNS, size = smaller(PIECE_PATTERNS, self->size - first);
    vec *posteriors = posterior_of(self, first);
    find_posteriors(&self->table, self->first + first, size, posteriors,
                    self->log_likelihoods + first);
    for (int64_t p = 0; self->product_posterior && p < size; p += LANES)
        factorise_patterns(shape, posteriors + p, PIECE_PATTERNS,
                           self->factorising + thread * factorise_scratch_size(shape));
    for (int64_t s = 0; s < self->table.n_slices; s++)
        for (int64_t p = 0; p < size; p++)
            posteriors[s * PIECE_PATTERNS + p] *= self->shares[self->first + first + p];
}

/* Finds the first of a pattern's entries whose slot is at least `slot`, by a bisection without
 * branches. */
INLINE int64_t first_from(const entry_table *rows, int64_t pattern, int32_t slot)
{
    int64_t at = rows->spans[pattern].begin, n = rows->spans[pattern].end - at;
    if (slot == 0 || slot == rows->n_slots || n == 0)
        return slot ? at + n : at;
    for (; n > 1; n -= n / 2)
        at += rows->slots[at + n / 2 - 1] < slot ? n / 2 : 0;
    return at + (rows->slots[at] < slot);
}

INLINE void scatter_slices(const sparse_step *self, const vec *posterior, int64_t at, int64_t end,
                           int64_t first, int count)
{
    const int32_t *slots = self->table.rows->slots;
    const float *amounts = self->table.rows->amounts;
    const int64_t n_slices = self->table.n_slices;
    vec own[SLICES_PER_PASS], *tallies = self->tallies + first;
    for (int s = 0; s < count; s++)
        own[s] = posterior[(first + s) * PIECE_PATTERNS];
    for (; at < end; at++) {
        vec *slot = tallies + slots[at] * n_slices, amount = vec_all(amounts ? amounts[at] : 1);
        for (int s = 0; s < count; s++)
            slot[s] += amount * own[s];
    }
}

static void tally_run(const void *context, int64_t run, int thread)
{
    (void)thread;
    const sparse_step *self = context;
    for (int64_t p = 0; p < self->size; p++) {
        int64_t at = first_from(self->table.rows, self->first + p, self->cuts[run]);
        int64_t end = first_from(self->table.rows, self->first + p, self->cuts[run + 1]);
        OVER_SLICES(self->table.n_slices, scatter_slices, self, posterior_of(self, p), at, end);
    }
}

static double tally_block(sparse_step *self)
{
    const lookup *table = &self->table;
    int64_t cost = table->n_slices * work_per_sparse_pattern(table->rows);
    share_pieces(table, ceil_div(self->size, PIECE_PATTERNS), PIECE_PATTERNS * cost, weigh_piece,
                 self);
    share_pieces(table, table->n_threads, self->size * cost, tally_run, self);
    double log_likelihood = 0;
    for (int64_t p = 0; p < self->size; p++) {
        double share = self->shares[self->first + p];
        log_likelihood += share > 0 ? share * self->log_likelihoods[p] : 0;
        for (int64_t s = 0; s < table->n_slices; s++)
            self->total[s] += posterior_of(self, p)[s * PIECE_PATTERNS];
    }
    return log_likelihood;
}

/* Returns a slot's tally, clears it for the next step, and moves on to the next slot. */
INLINE vec take(vec **slot, int64_t stride)
{
    vec tally = **slot;
    **slot = vec_all(0), *slot += stride;
    return tally;
}

INLINE void count_levels(const sparse_column *column, vec total, vec *slot, int64_t stride,
                         vec *counts)
{
    vec gaps = column->has_gap_slot ? take(&slot, stride) : vec_all(0), others = {0};
    for (int32_t k = 0; k < column->n_levels; k++)
        if (k != column->usual)
            others += counts[k] = take(&slot, stride);
    /* Below its rounding error the difference cannot be told from zero. It is held above that,
     * because EM never raises a probability from zero. */
    vec least = vec_where(others > 0, total * DBL_EPSILON, vec_all(0));
    if (column->usual >= 0)
        counts[column->usual] = vec_max(total - gaps - others, least);
}

/* Finds a count item's sums of 1 and of x. The first becomes zero if it is lost in the rounding of
 * `total`. */
INLINE void count_rate(const sparse_column *column, vec total, vec *slot, int64_t stride, vec *sums)
{
    vec answered = column->has_gap_slot ? total - take(&slot, stride) : total;
    sums[0] = vec_where(answered > total * (1024 * DBL_EPSILON), answered, vec_all(0));
    sums[1] = take(&slot, stride);
}

static void count_piece(const void *context, int64_t piece, int thread)
{
    (void)thread;
    const sparse_step *self = context;
    const entry_table *rows = self->table.rows;
    const int64_t n_slices = self->table.n_slices, first = piece * PIECE_COLUMNS;
    for (int64_t s = 0; s < n_slices; s++) {
        vec *counts = self->statistics + s * self->table.shape->n_statistics;
        for (int64_t i = first; i < smaller(first + PIECE_COLUMNS, rows->n_columns); i++) {
            const sparse_column *column = rows->columns + i;
            vec *slot = self->tallies + column->first_slot * n_slices + s;
            if (rows->is_poisson)
                count_rate(column, self->total[s], slot, n_slices, counts + 1 + 2 * i);
            else
                count_levels(column, self->total[s], slot, n_slices, counts + column->first_row);
        }
    }
}

double expect_sparse(sparse_step *self, int n_threads, const vec *parameters, vec *statistics)
{
    const entry_table *rows = self->table.rows;
    const int64_t n_slices = self->table.n_slices, n_pieces = count_pieces(rows);
    job *run = self->table.run;
    if (n_threads != self->table.n_threads)
        cut_slots(rows, self->table.n_threads = n_threads, self->cuts);
    fill_lookup(&self->table, parameters);
    memset(self->total, 0, (size_t)n_slices * sizeof(vec));
    double log_likelihood = 0;
    for (self->first = 0; self->first < rows->n_patterns && job_status(run) == STATUS_OK;
         self->first += self->size) {
        self->size = smaller(self->block_size, rows->n_patterns - self->first);
        log_likelihood += tally_block(self);
    }
    self->statistics = statistics;
    share_pieces(&self->table, n_pieces, n_slices * rows->n_slots / n_pieces, count_piece, self);
    for (int64_t s = 0; s < n_slices; s++)
        statistics[s * self->table.shape->n_statistics] = self->total[s];
    return log_likelihood;
}
