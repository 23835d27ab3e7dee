/* Scores the dependence between positions of a code, and looks up pairs of codes (see codes.h). */
#include "codes/codes.h"

#include <math.h>
#include <string.h>

#include "common/arena.h"
#include "common/wait.h"

/* A count that belongs to one group of rows, so that the next group need not clear it. */
typedef struct {
    int32_t group, count;
} tally;

typedef struct {
    int32_t *order;  /* the rows, sorted by their code at one position */
    int32_t *groups; /* that code, for each of them */
    int32_t *places; /* for the counting sort */
    tally *tallies;
} scratch;

static void sort_rows(const code_table *table, const int32_t *codes, scratch *own)
{
    memset(own->places, 0, (size_t)(table->n_codes + 1) * sizeof *own->places);
    for (int64_t row = 0; row < table->n_rows; row++)
        own->places[codes[row] + 1]++;
    for (int64_t code = 0; code < table->n_codes; code++)
        own->places[code + 1] += own->places[code];
    for (int32_t row = 0; row < table->n_rows; row++) {
        int32_t place = own->places[codes[row]]++;
        own->order[place] = row;
        own->groups[place] = codes[row];
    }
}

/* Raises the tally's count within `group`, and returns the count from before. */
static inline int32_t count_in(tally *self, int32_t group)
{
    int32_t before = self->count & -(int32_t)(self->group == group);
    *self = (tally){group, before + 1};
    return before;
}

/* Scores one position's `codes` against the sorted rows in `own`. One more in a count c adds
 * rises[c] = (c + 1) log(c + 1) - c log c. */
static double score_pair(int64_t n_rows, const int32_t *codes, const double *rises, scratch *own)
{
    double score = 0;
    for (int64_t k = 0; k < n_rows; k++) {
        int32_t paired = count_in(&own->tallies[2 * codes[own->order[k]]], own->groups[k]);
        int32_t unrelated = count_in(&own->tallies[2 * codes[n_rows - 1 - k] + 1], own->groups[k]);
        score += rises[paired] - rises[unrelated];
    }
    for (int64_t k = 0; k < n_rows; k++)
        own->tallies[2 * codes[k]].count = own->tallies[2 * codes[k] + 1].count = 0;
    return score;
}

static status score_pairs(const code_table *table, double *scores, job *run)
{
    const int64_t n_rows = table->n_rows, n_positions = table->n_positions;
    int n_threads = job_threads(run, (double)n_rows * n_positions * n_positions, n_positions);
    arena memory = {0};
    double *rises = ARENA_ARRAY(&memory, double, n_rows);
    scratch *scratches = ARENA_ARRAY(&memory, scratch, n_threads);
    for (int thread = 0; thread < n_threads && !memory.failed; thread++)
        scratches[thread] = (scratch){
            ARENA_ARRAY(&memory, int32_t, n_rows),
            ARENA_ARRAY(&memory, int32_t, n_rows),
            ARENA_ARRAY(&memory, int32_t, table->n_codes + 1),
            ARENA_ARRAY(&memory, tally, 2 * table->n_codes),
        };
    if (memory.failed)
        return arena_finish(&memory, run);
    for (int64_t c = 1; c < n_rows; c++)
        rises[c] = log(c + 1.0) + c * log1p(1.0 / c);

#pragma omp parallel num_threads(n_threads)
    {
        scratch *own = &scratches[thread_index()];
#pragma omp for schedule(dynamic) nowait
        for (int64_t i = 0; i < n_positions; i++) {
            if (!job_cancelled(run, n_rows))
                sort_rows(table, table->codes + i * n_rows, own);
            for (int64_t j = i + 1; j < n_positions && !job_cancelled(run, 4 * n_rows); j++)
                scores[i * n_positions + j] =
                    score_pair(n_rows, table->codes + j * n_rows, rises, own);
            job_finish_unit(run);
        }
        job_wait_for_units(run, n_positions);
    }
    return arena_finish(&memory, run);
}

static void add_entries(const sparse_table *table, const int32_t *rows, const int32_t *columns,
                        int64_t n, double *totals)
{
    for (int64_t k = 0; k < n; k++) {
        int64_t at = table->starts[rows[k]], n_left = table->starts[rows[k] + 1] - at;
        for (; n_left > 1; n_left -= n_left / 2)
            at += table->columns[at + n_left / 2] <= columns[k] ? n_left / 2 : 0;
        if (n_left && table->columns[at] == columns[k])
            totals[k] += table->values[at];
    }
}

const codes_kernels PER_ISA(codes_kernels) = {score_pairs, add_entries};
