/* Works on pairs of positions in long tables of codes, at a cost that does not grow with the
 * codebook. */
#ifndef PYLOD_CODES_H
#define PYLOD_CODES_H

#include "common/isa.h"
#include "common/job.h"

typedef struct {
    const int32_t *codes; /* n_positions × n_rows, each from 0 to below n_codes */
    int64_t n_positions, n_rows, n_codes;
} code_table;

/* A sparse matrix, row by row. Within a row the columns ascend. */
typedef struct {
    const int64_t *starts;
    const int32_t *columns;
    const double *values;
} sparse_table;

typedef struct {
    /* For i < j, scores[i, j] = Σ c log c over the counts c of the pairs of codes at i and j, less
     * the same with j's codes in an unrelated order. That is n_rows times their mutual information,
     * without most of its bias. The rows must come in random order. */
    status (*score_pairs)(const code_table *table, double *scores, job *run);
    /* Adds table[rows[k], columns[k]] to totals[k], for each k below n. */
    void (*add_entries)(const sparse_table *table, const int32_t *rows, const int32_t *columns,
                        int64_t n, double *totals);
} codes_kernels;

ISA_DECLARE(codes_kernels, codes_kernels);
#define codes_kernels_for(isa) ISA_CHOOSE(codes_kernels, isa)

#endif
