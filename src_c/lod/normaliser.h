/* Computes the normaliser C = sum_x exp(-f(x)) and its gradient, over every state of X. */
#ifndef PYLOD_NORMALISER_H
#define PYLOD_NORMALISER_H

#include "common/isa.h"
#include "common/space.h"
#include "lod/tally.h"

/* This is the space together with the table rows of each strip of tails, which is where the strip's
 * derivatives go. */
typedef struct {
    space all;
    uint32_t *tail_offsets;
} listed_space;

/* One thread's memory for a strip of heads. */
typedef struct {
    head_strip heads;
    vec *joint;                /* of one head with one strip of tails */
    vec *one_head_derivatives; /* with lanes still to be added */
    vec *head_derivatives, *tail_derivatives;
} space_scratch;

#define open_listed_space PER_ISA(open_listed_space)
#define open_space_scratch PER_ISA(open_space_scratch)
#define list_tails PER_ISA(list_tails)
#define add_heads PER_ISA(add_heads)
#define settle_tails PER_ISA(settle_tails)

listed_space open_listed_space(const log_table *table, arena *memory);
space_scratch open_space_scratch(const space *all, arena *memory);

/* Fills in every tail, once the log table is filled. */
void list_tails(const listed_space *self);

/* Adds the heads first ... first + LANES - 1, as far as they exist, with every tail. */
void add_heads(const space *all, int64_t first, const space_scratch *own, tally *total);

/* Ends a unit of heads: moves what the tails have collected into its tally. */
void settle_tails(const listed_space *self, const space_scratch *own, tally *total);

#endif
