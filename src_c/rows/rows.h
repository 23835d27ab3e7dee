/* Passes over a table of codes: row-major int16, with -1 for a missing answer. */
#ifndef PYLOD_ROWS_H
#define PYLOD_ROWS_H

#include "common/isa.h"
#include "common/job.h"

typedef struct {
    int64_t n_rows, n_columns;
    int16_t *codes;
} code_table;

/* The distinct rows in order of first appearance. Each array has room for every row. */
typedef struct {
    int64_t n_patterns;
    int32_t *first_row;
    uint64_t *hash;
    double *weight;
    int32_t *pattern_of_row; /* may be NULL */
} distinct_rows;

/* Whole numbers, or NaN for a gap. Cell i should lie in firsts[j] ... firsts[j] + counts[j] - 1,
 * where j = i % period, and its code is then its distance from firsts[j]. */
typedef struct {
    char type; /* NumPy's character for it */
    int64_t n_cells, period;
    const void *cells;
    const int16_t *firsts, *counts;
} number_table;

typedef struct {
    int16_t lowest, highest; /* among the answers */
    bool are_all_valid;
} code_range;

/* In `seen` and `new_code`, column i's entry for a code is at [zero_at[i] + code]. */
typedef struct {
    code_range (*encode)(number_table numbers, int16_t *codes, job *run);
    void (*find_ranges)(code_table table, int16_t *lowest, int16_t *highest);
    status (*mark_seen)(code_table table, const int64_t *zero_at, uint8_t *seen, job *run);
    status (*recode)(code_table table, const int64_t *zero_at, const int16_t *new_code, job *run);
    /* Finds the distinct rows. If `weights` is NULL, every row has a weight of one. */
    status (*collapse)(code_table table, const double *weights, distinct_rows *found, job *run);
} rows_kernels;

ISA_DECLARE(rows_kernels, rows_kernels);
#define rows_kernels_for(isa) ISA_CHOOSE(rows_kernels, isa)

#ifdef PYLOD_ISA
#define encode_numbers PER_ISA(encode_numbers)
code_range encode_numbers(number_table numbers, int16_t *codes, job *run);
#endif

#endif
