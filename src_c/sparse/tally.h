/* The E-step of sparse rows.
 *
 * Threads first share a block's patterns to find their posteriors, and then share the slots to
 * tally them. Every tally therefore grows in the order of the patterns, and no thread needs tables
 * of its own. */
#ifndef PYLOD_SPARSE_TALLY_H
#define PYLOD_SPARSE_TALLY_H

#include "common/arena.h"
#include "common/slices.h"
#include "sparse/sparse.h"

typedef struct sparse_step sparse_step;

#define open_sparse_step PER_ISA(open_sparse_step)
#define expect_sparse PER_ISA(expect_sparse)

/* Returns NULL if the arena has run out of memory. */
sparse_step *open_sparse_step(const mixture_shape *shape, const entry_table *rows,
                              const double *shares, bool product_posterior, int n_threads,
                              arena *memory, job *run);

/* Fills `statistics` and returns sum_x share(x) log p(x). `n_threads` must not exceed the number
 * that the step was opened for. */
double expect_sparse(sparse_step *self, int n_threads, const vec *parameters, vec *statistics);

#endif
