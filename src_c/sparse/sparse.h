/* Kernels for sparse rows, in which log p(x, y) is that of the row with no entry set, plus a
 * look-up for each entry. */
#ifndef PYLOD_SPARSE_H
#define PYLOD_SPARSE_H

#include "common/isa.h"
#include "common/job.h"
#include "common/mixture.h"

/* A column has a slot in the look-up table for each thing that an entry can say of it. The first
 * stands for a gap, if the column may have any. The others stand for its levels in order, without
 * the usual one. A word of a multinomial, and a Poisson count, have one level and no usual one. */
typedef struct {
    int32_t first_row; /* of the parameters */
    int32_t n_levels;
    int32_t usual; /* the level of a cell that is not set, or -1 */
    int32_t has_gap_slot;
    int32_t first_slot;
} sparse_column;

/* A span holds a pattern's entries, in the order of their slots. Spans may lie in any order, so
 * that taking some of the patterns copies no entry. */
typedef struct {
    int64_t begin, end;
} entry_span;

typedef struct {
    int64_t n_patterns, n_slots, n_entries; /* the last counts those within the spans */
    const entry_span *spans;
    const int32_t *slots;
    const float *amounts; /* how many times each entry counts; NULL if once */

    /* Only `posterior` and the E-step read these. */
    int64_t n_columns;
    const sparse_column *columns;
    bool is_poisson; /* the columns are then all the items of that term */
} entry_table;

typedef struct {
    bool (*slots_are_in_range)(const entry_table *rows);
    /* Sums values[slot] over each pattern's entries. */
    void (*sum_by_pattern)(const entry_table *rows, const double *values, double *sums);
    /* Sums the amounts x, and log x!, over each pattern's entries. */
    void (*sum_amounts)(const entry_table *rows, double *sums);
    /* Adds the weighted sums of x and of x^2 to each slot's pair of `sums`. */
    void (*sum_by_slot)(const entry_table *rows, const double *weights, double *sums);
    /* Finds log p(x) for each row, and p(y|x) unless `posterior` is NULL. A row that the model
     * rules out gets -inf and the prior. */
    status (*posterior)(const mixture_shape *shape, const double *parameters,
                        const entry_table *rows, double *log_likelihood, double *posterior,
                        job *run);
} sparse_kernels;

ISA_DECLARE(sparse_kernels, sparse_kernels);
#define sparse_kernels_for(isa) ISA_CHOOSE(sparse_kernels, isa)

#endif
