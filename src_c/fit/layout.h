/* A layout is the patterns, rewritten once as positions in look-up tables.
 *
 * Neighbouring variables form a group, whose table has a row for every combination of their answers
 * (a gap is one more answer). A pattern then costs one look-up per group. */
#ifndef PYLOD_LAYOUT_H
#define PYLOD_LAYOUT_H

#include "common/arena.h"
#include "fit/fit.h"
#include "terms/sum.h"

enum { MAX_SHARDS = 64 };

typedef struct {
    int64_t first_variable, end_variable;
    int64_t first_row, n_rows; /* within a slice of the look-up table */
    int64_t common_row;        /* wide data: the most frequent row, counted from first_row */
} group;

/* One group's table rows for a tile of patterns, as byte offsets, two to a word. */
typedef struct {
    uint64_t pairs[TILE / 2];
} tile_rows;

typedef struct {
    const mixture_shape *shape;
    int64_t n_slices, n_groups, n_table_rows;
    int64_t *n_answers; /* per variable: its levels, and one more if it has gaps */
    group *groups;

    int64_t n_patterns; /* rounded up to whole tiles by patterns of no weight */
    double *shares;      /* followed by zeros, to the end of a strip and beyond */
    float *rough_shares; /* the same, in single precision */
    double total_share;
    double nats;         /* the log of the number of states of the coded variables */
    real_block reals;    /* of all patterns, for the dense terms */
    double log_constant; /* see open_source */

    /* These are set for a fit whose dense terms take rough steps (see strips.h). */
    const fvec *strips;
    int n_places; /* the starts that share a pass */

    /* Narrow data multiply probabilities, and list their rows by tile, then group.
     * Wide data, where products would underflow, add logarithms. Pattern p then owns offsets
     * first_offset[p] ... first_offset[p + 1] - 1, and its common rows are left out. */
    bool is_wide;
    tile_rows *tiles;
    uint32_t *offsets;
    int64_t *first_offset;
    const entry_table *entries; /* sparse rows have no groups, and their own E-step */
    const chain_table *chain;   /* NULL for independent rows */

    /* A shard is a run of blocks that one thread sums alone. A block is a run of patterns whose
     * posteriors the thread holds at one time. */
    int64_t n_shards, block_size; /* `block_size` is that of the largest block */
    int64_t *block_edges;         /* in patterns */
    int64_t shard_edges[MAX_SHARDS + 1]; /* in blocks */
    int64_t work_per_pattern;
} layout;

INLINE uint32_t offset_in(const tile_rows *rows, int p)
{
    return (uint32_t)(rows->pairs[p / 2] >> p % 2 * 32);
}

INLINE vec *row_of(const vec *table, const tile_rows *rows, int p)
{
    return row_at(table, offset_in(rows, p));
}

INLINE const tile_rows *rows_from(const layout *data, int64_t pattern)
{
    return data->tiles + pattern / TILE * data->n_groups;
}

#define lay_out PER_ISA(lay_out)
status lay_out(layout *self, const mixture_shape *shape, const pattern_table *data,
               const chain_table *chain, arena *memory, job *run);

#endif
