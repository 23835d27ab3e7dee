/* From parameters to the look-up table of sparse rows, and from that to their posteriors. */
#ifndef PYLOD_LOOKUP_H
#define PYLOD_LOOKUP_H

#include "common/arena.h"
#include "common/slices.h"
#include "sparse/sparse.h"

enum {
    PIECE_COLUMNS = 512, /* what a thread takes at a time */
    PIECE_PATTERNS = 8 * TILE,
};

/* A value for the empty row, and what each slot adds. A slot's slices lie side by side. */
typedef struct {
    vec *empty, *slots;
} linear_form;

typedef struct {
    const mixture_shape *shape;
    const entry_table *rows;
    int64_t n_slices;
    int n_threads;
    job *run;

    const vec *parameters;
    linear_form logs;
    /* log 0 cannot be taken out again. So a usual level of probability 0 counts as 1 in `logs`,
     * and `vetoes` counts those that a row leaves in place. */
    linear_form vetoes;
    bool has_vetoes;
    vec *parts; /* of both forms' `empty`, from each piece of columns */
} lookup;

#define open_lookup PER_ISA(open_lookup)
#define fill_lookup PER_ISA(fill_lookup)
#define find_posteriors PER_ISA(find_posteriors)
#define sparse_posterior PER_ISA(sparse_posterior)
#define share_pieces PER_ISA(share_pieces)

lookup open_lookup(const mixture_shape *shape, const entry_table *rows, int n_threads,
                   arena *memory, job *run);

/* `parameters` must last for as long as the table is read. */
void fill_lookup(lookup *self, const vec *parameters);

/* For at most PIECE_PATTERNS: p(y|x), whose slices lie PIECE_PATTERNS apart, and log p(x).
 * A pattern that is ruled out gets the prior and -inf. */
void find_posteriors(const lookup *self, int64_t first, int64_t size, vec *posteriors,
                     double *log_likelihoods);

status sparse_posterior(const mixture_shape *shape, const double *parameters,
                        const entry_table *rows, double *log_likelihood, double *posteriors,
                        job *run);

/* Calls `work` for each piece, until the job is cancelled. `cost` is that of one. `member` tells
 * the threads apart. */
typedef void piece_work(const void *context, int64_t piece, int member);
void share_pieces(const lookup *self, int64_t n_pieces, int64_t cost, piece_work *work,
                  const void *context);

INLINE int64_t count_pieces(const entry_table *rows)
{
    return ceil_div(rows->n_columns, PIECE_COLUMNS);
}

INLINE int64_t work_per_sparse_pattern(const entry_table *rows)
{
    return rows->n_entries / rows->n_patterns + 8;
}

#endif
