/* The look-up table of sparse rows, which leads from the parameters to the rows' posteriors. */
#ifndef PYLOD_LOOKUP_H
#define PYLOD_LOOKUP_H

#include "common/arena.h"
#include "common/slices.h"
#include "sparse/sparse.h"

enum {
    PIECE_COLUMNS = 512, /* what a thread takes at a time */
    PIECE_PATTERNS = 8 * TILE,
};

/* A linear form has a value for the empty row, and what each slot adds to that. A slot's slices lie
 * side by side. */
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
    /* An entry subtracts the log of its column's usual level, which it cannot do with log 0. So a
     * usual level of probability 0 counts as 1 in `logs`, and as a veto here. A state is ruled out
     * for a row that leaves any of its vetoes in place. */
    linear_form vetoes;
    bool has_vetoes;
    vec *parts; /* each piece of columns' part of both forms' `empty` */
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

/* Finds p(y|x) and log p(x) for at most PIECE_PATTERNS patterns. The slices of `posteriors` lie
 * PIECE_PATTERNS apart. A pattern that is ruled out gets the prior and -inf. */
void find_posteriors(const lookup *self, int64_t first, int64_t size, vec *posteriors,
                     double *log_likelihoods);

status sparse_posterior(const mixture_shape *shape, const double *parameters,
                        const entry_table *rows, double *log_likelihood, double *posteriors,
                        job *run);

/* Calls `work` for each piece, until the job is cancelled. `cost` is the work in one piece, and
 * `thread` tells the threads apart. */
typedef void piece_work(const void *context, int64_t piece, int thread);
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
