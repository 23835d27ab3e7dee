/* Finds the posteriors of given sparse rows. */
#include "common/denormals.h"
#include "sparse/lookup.h"

typedef struct {
    lookup table;
    vec *scratch; /* a piece's posteriors for each thread */
    double *log_likelihood, *posterior;
} query;

static void report_piece(const void *context, int64_t piece, int thread)
{
    const query *self = context;
    const int64_t first = piece * PIECE_PATTERNS, n_states = self->table.shape->n_states;
    const int64_t size = smaller(PIECE_PATTERNS, self->table.rows->n_patterns - first);
    vec *own = self->scratch + thread * self->table.n_slices * PIECE_PATTERNS;
    find_posteriors(&self->table, first, size, own, self->log_likelihood + first);
    for (int64_t p = 0; self->posterior && p < size; p++)
        for (int64_t y = 0; y < n_states; y++)
            self->posterior[(first + p) * n_states + y] = *cell_of(own, PIECE_PATTERNS, p, y);
}

status sparse_posterior(const mixture_shape *shape, const double *parameters,
                        const entry_table *rows, double *log_likelihood, double *posteriors,
                        job *run)
{
    int64_t n_slices = count_slices(shape), n_pieces = ceil_div(rows->n_patterns, PIECE_PATTERNS);
    int64_t cost = PIECE_PATTERNS * n_slices * work_per_sparse_pattern(rows);
    int n_threads = job_threads(run, (double)n_pieces * (double)cost, n_pieces);
    arena memory = {0};
    query self = {open_lookup(shape, rows, n_threads, &memory, run), NULL, log_likelihood,
                  posteriors};
    self.scratch = ARENA_ARRAY(&memory, vec, n_threads * n_slices * PIECE_PATTERNS);
    vec *sliced = ARENA_ARRAY(&memory, vec, n_slices * shape->n_rows);
    if (!memory.failed) {
        float_mode before = flush_denormals();
        to_slices(shape, parameters, sliced);
        fill_lookup(&self.table, sliced);
        share_pieces(&self.table, n_pieces, cost, report_piece, &self);
        set_float_mode(before);
    }
    return arena_finish(&memory, run);
}
