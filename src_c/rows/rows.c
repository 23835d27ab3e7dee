/* Checks and recodes a table of codes, and finds its distinct rows (see rows.h). */
#include "rows/rows.h"

#include <stdlib.h>

#include "common/random.h"
#include "common/simd.h"

enum { ROWS_PER_POLL = 1024 };

static bool cancelled_at(int64_t row, code_table table, job *run)
{
    return row % ROWS_PER_POLL == 0 && job_cancelled(run, ROWS_PER_POLL * (table.n_columns + 16));
}

static void find_ranges(code_table table, int16_t *lowest, int16_t *highest)
{
    /* Narrow rows are read several at a time, so that the loop fills whole vectors. */
    enum { STRIP = 256 };
    int64_t width = table.n_columns, n_cells = table.n_rows * width, cell = 0;
    int64_t strip = width < STRIP ? STRIP / width * width : 0;
    int16_t low[STRIP], high[STRIP];
    for (int64_t i = 0; i < STRIP; i++)
        low[i] = INT16_MAX, high[i] = INT16_MIN;
    for (; strip && cell + strip <= n_cells; cell += strip)
        for (int64_t i = 0; i < strip; i++) {
            int16_t code = table.codes[cell + i];
            low[i] = code < low[i] ? code : low[i];
            high[i] = code > high[i] ? code : high[i];
        }
    for (int64_t i = 0; i < width; i++)
        lowest[i] = INT16_MAX, highest[i] = INT16_MIN;
    for (int64_t i = 0; i < strip; i++) {
        lowest[i % width] = (int16_t)smaller(lowest[i % width], low[i]);
        highest[i % width] = (int16_t)larger(highest[i % width], high[i]);
    }
    for (; cell < n_cells; cell += width)
        for (int64_t i = 0; i < width; i++) {
            int16_t code = table.codes[cell + i];
            lowest[i] = code < lowest[i] ? code : lowest[i];
            highest[i] = code > highest[i] ? code : highest[i];
        }
}

static status mark_seen(code_table table, const int64_t *zero_at, uint8_t *seen, job *run)
{
    for (int64_t row = 0; row < table.n_rows && !cancelled_at(row, table, run); row++)
        for (int64_t i = 0; i < table.n_columns; i++)
            seen[zero_at[i] + table.codes[row * table.n_columns + i]] = 1;
    return job_status(run);
}

static status recode(code_table table, const int64_t *zero_at, const int16_t *new_code, job *run)
{
    for (int64_t row = 0; row < table.n_rows && !cancelled_at(row, table, run); row++) {
        int16_t *codes = table.codes + row * table.n_columns;
        for (int64_t i = 0; i < table.n_columns; i++)
            codes[i] = new_code[zero_at[i] + codes[i]];
    }
    return job_status(run);
}

INLINE uint64_t hash_row(const int16_t *codes, int64_t n_columns)
{
    uint64_t hash = 0, word;
    int64_t i = 0;
    for (; i + 4 <= n_columns; i += 4) {
        memcpy(&word, codes + i, sizeof word);
        hash = (rotate_left(hash, 29) ^ word) * 0x9e3779b97f4a7c15u;
    }
    for (word = 0; i < n_columns; i++)
        word = word << 16 | (uint16_t)codes[i];
    return scramble(rotate_left(hash, 29) ^ word);
}

/* This table uses open addressing. A slot holds a pattern's number plus one, or zero if it is
 * free. */
typedef struct {
    int32_t *slots;
    uint64_t mask;
} hash_table;

static bool resize(hash_table *index, uint64_t n_slots, const distinct_rows *found)
{
    free(index->slots);
    *index = (hash_table){calloc(n_slots, sizeof *index->slots), n_slots - 1};
    for (int32_t pattern = 0; index->slots && pattern < found->n_patterns; pattern++) {
        uint64_t at = found->hash[pattern] & index->mask;
        while (index->slots[at])
            at = (at + 1) & index->mask;
        index->slots[at] = pattern + 1;
    }
    return index->slots != NULL;
}

/* Returns the number of the pattern that equals `row`, after adding it if it is new. */
INLINE int32_t find_or_add(code_table table, int64_t row, uint64_t hash, hash_table index,
                           distinct_rows *found)
{
    const int16_t *codes = table.codes + row * table.n_columns;
    uint64_t at = hash & index.mask;
    for (; index.slots[at]; at = (at + 1) & index.mask) {
        int32_t pattern = index.slots[at] - 1;
        if (found->hash[pattern] == hash &&
            !memcmp(codes, table.codes + found->first_row[pattern] * table.n_columns,
                    (size_t)table.n_columns * sizeof *codes))
            return pattern;
    }
    int32_t pattern = (int32_t)found->n_patterns++;
    index.slots[at] = pattern + 1;
    found->first_row[pattern] = (int32_t)row;
    found->hash[pattern] = hash;
    found->weight[pattern] = 0;
    return pattern;
}

static status collapse(code_table table, const double *weights, distinct_rows *found, job *run)
{
    enum { BATCH = 32 }; /* rows whose slots are fetched from memory together */
    hash_table index = {NULL, 127};
    found->n_patterns = 0;
    for (int64_t first = 0; first < table.n_rows && !cancelled_at(first, table, run);
         first += BATCH) {
        bool crowded = !index.slots || (uint64_t)found->n_patterns > index.mask / 3;
        if (crowded && !resize(&index, (index.mask >> 20 ? 2 : 8) * (index.mask + 1), found))
            return STATUS_NO_MEMORY;
        int64_t size = smaller(BATCH, table.n_rows - first);
        uint64_t hashes[BATCH];
        for (int64_t i = 0; i < size; i++) {
            hashes[i] = hash_row(table.codes + (first + i) * table.n_columns, table.n_columns);
            __builtin_prefetch(index.slots + (hashes[i] & index.mask));
        }
        for (int64_t row = first; row < first + size; row++) {
            int32_t pattern = find_or_add(table, row, hashes[row - first], index, found);
            found->weight[pattern] += weights ? weights[row] : 1;
            if (found->pattern_of_row)
                found->pattern_of_row[row] = pattern;
        }
    }
    free(index.slots);
    return job_status(run);
}

const rows_kernels PER_ISA(rows_kernels) = {
    encode_numbers, find_ranges, mark_seen, recode, collapse,
};
